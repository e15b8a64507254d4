package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"binlogmend/test/testbed"
)

// tlsKey is in every certificate, since making one takes long. The old servers know only RSA.
var tlsKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

// tlsAuthority names the files of an authority, and of the certificates that it has signed.
type tlsAuthority struct{ ca, server, client, key string }

func newTLSAuthority(t *testing.T, name string) tlsAuthority {
	t.Helper()
	return newTLSAuthorityWith(t, name, x509.SHA256WithRSA)
}

func newTLSAuthorityWith(t *testing.T, name string, signature x509.SignatureAlgorithm) tlsAuthority {
	t.Helper()
	key, err := tlsKey()
	testbed.Must(t, err)
	dir := t.TempDir()
	write := func(name, kind string, der []byte) string {
		path := filepath.Join(dir, name+".pem")
		testbed.Must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	root := &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true}
	issue := func(name string, c *x509.Certificate) string {
		c.SignatureAlgorithm, c.NotBefore, c.NotAfter = signature, time.Now().Add(-48*time.Hour), time.Now().Add(48*time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, c, root, &key.PublicKey, key)
		testbed.Must(t, err)
		return write(name, "CERTIFICATE", der)
	}
	return tlsAuthority{
		ca:     issue("ca", root),
		server: issue("server", &x509.Certificate{Subject: pkix.Name{CommonName: "127.0.0.1"}, IPAddresses: []net.IP{{127, 0, 0, 1}}}),
		client: issue("client", &x509.Certificate{Subject: pkix.Name{CommonName: "client"}}),
		key:    write("key", "RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)),
	}
}

// servePrimary starts a primary with splits in its past. Its account "secure" needs TLS, and "certified" a certificate too.
func (a tlsAuthority) servePrimary(t *testing.T, f testbed.Flavor) (*testbed.Server, *ledger) {
	t.Helper()
	past := newLedger(false).splits(3).rotate()
	primary := testbed.Start(t, f, testbed.Options{ServerID: 1, History: past.files,
		Args: []string{"--loose-ssl-ca=" + a.ca, "--loose-ssl-cert=" + a.server, "--loose-ssl-key=" + a.key}}) // an old build may have no TLS
	const grant = "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %s@'%%' IDENTIFIED BY '" + testbed.Password + "' REQUIRE %s;\n"
	testbed.Must(t, primary.Script("SET sql_log_bin = 0;\n"+fmt.Sprintf(grant, "secure", "SSL")+fmt.Sprintf(grant, "certified", "X509")))
	return primary, past
}

// tlsConfig is a proxy's configuration. An empty side has no TLS.
func tlsConfig(primary, user, towardsPrimary, towardsReplicas string) string {
	section := func(keys string) string {
		if keys == "" {
			return "false"
		}
		return "{" + keys + "}"
	}
	return fmt.Sprintf("primary: {address: '%s', user: %s, password: %s, tls: %s}\naccounts: [{user: %s, password: %[3]s}]\ntls: %[6]s\nschema_evidence: false\n",
		primary, user, testbed.Password, section(towardsPrimary), testbed.User, section(towardsReplicas))
}

func (a tlsAuthority) offer() string { return "cert: " + a.server + ", key: " + a.key }

// verifying are the options of a replica that trusts only this authority.
func (a tlsAuthority) verifying() []string {
	return []string{"MASTER_SSL=1", "MASTER_SSL_CA='" + a.ca + "'", "MASTER_SSL_VERIFY_SERVER_CERT=1"}
}

func (a tlsAuthority) certified() []string {
	return []string{"MASTER_SSL_CERT='" + a.client + "'", "MASTER_SSL_KEY='" + a.key + "'"}
}

func tlsAwaitLog(t *testing.T, proxy *testbed.Proxy, words ...string) {
	t.Helper()
	for _, word := range words {
		testbed.Eventually(t, "the proxy to log "+word, func() bool { return strings.Contains(proxy.Log(), word) })
	}
}

func tlsReload(t *testing.T, proxy *testbed.Proxy, config string) {
	t.Helper()
	testbed.Must(t, proxy.WriteConfig(config))
	testbed.Must(t, proxy.Signal(syscall.SIGHUP))
	tlsAwaitLog(t, proxy, "reloaded the config")
}

func tlsFollow(t *testing.T, f testbed.Flavor, proxy *testbed.Proxy, options []string) *testbed.Server {
	t.Helper()
	replica := testbed.Borrow(t, f)
	t.Cleanup(func() { // these outlast RESET SLAVE, and would meet the next test that borrows it
		testbed.Must(t, replica.ChangeMaster(proxy.Addr, testbed.Origin, "MASTER_SSL=0", "MASTER_SSL_VERIFY_SERVER_CERT=0",
			"MASTER_SSL_CA=''", "MASTER_SSL_CERT=''", "MASTER_SSL_KEY=''", "MASTER_SSL_CIPHER=''"))
	})
	testbed.Must(t, replica.Follow(proxy.Addr, testbed.Origin, options...))
	return replica
}

// tlsMustReplicate sees a new replica get a primary's past, and gives that replica.
func tlsMustReplicate(t *testing.T, f testbed.Flavor, proxy *testbed.Proxy, past *ledger, options ...string) *testbed.Server {
	t.Helper()
	replica := tlsFollow(t, f, proxy, options)
	testbed.Must(t, replica.WaitFor(past.ends[len(past.ends)-1]))
	replica.MustHold(t, past.all())
	return replica
}

// tlsMustRefuse sees a new replica get nothing, and gives its error.
func tlsMustRefuse(t *testing.T, f testbed.Flavor, proxy *testbed.Proxy, options ...string) string {
	t.Helper()
	replica := tlsFollow(t, f, proxy, options)
	status := awaitStatus(t, replica, "an error", func(s testbed.Status) bool { return s.IOErrno != 0 })
	if status.Read != testbed.Origin {
		t.Fatalf("the replica was served: %s", status)
	}
	replica.MustExec(t, "STOP SLAVE")
	return status.IOError
}

func TestTLSTowardsThePrimary(t *testing.T) {
	t.Parallel()
	own, other := newTLSAuthority(t, "own"), newTLSAuthority(t, "other")
	primary, past := own.servePrimary(t, testbed.MariaDB)
	trust := "ca: " + own.ca
	for _, c := range []struct {
		name, user, tls string
		logs            []string // nil if it works
	}{
		{"verified", "secure", trust, nil},
		{"client certificate", "certified", trust + ", cert: " + own.client + ", key: " + own.key, nil},
		{"another authority", "secure", "ca: " + other.ca, []string{"unknown authority", "primary.tls.ca"}},
		{"another name", "secure", trust + ", server_name: db2", []string{"db2", "primary.tls.server_name"}},
		{"no TLS", "secure", "", []string{"Access denied"}},
		{"no client certificate", "certified", trust, []string{"Access denied"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			proxy := testbed.StartProxy(t, testbed.ProxyOptions{YAML: tlsConfig(primary.Addr, c.user, c.tls, "")})
			if c.logs == nil {
				tlsMustReplicate(t, testbed.MariaDB, proxy, past)
				return
			}
			mustMention(t, tlsMustRefuse(t, testbed.MariaDB, proxy), "cannot reach its primary")
			tlsAwaitLog(t, proxy, c.logs...)
		})
	}
	t.Run("reload", func(t *testing.T) {
		proxy := testbed.StartProxy(t, testbed.ProxyOptions{YAML: tlsConfig(primary.Addr, "secure", "ca: "+other.ca, "")})
		tlsMustRefuse(t, testbed.MariaDB, proxy)
		tlsReload(t, proxy, tlsConfig(primary.Addr, "secure", trust, ""))
		tlsMustReplicate(t, testbed.MariaDB, proxy, past)
	})
	t.Run("a primary without TLS", func(t *testing.T) {
		testbed.Must(t, primary.Restart("--skip-ssl"))
		proxy := testbed.StartProxy(t, testbed.ProxyOptions{YAML: tlsConfig(primary.Addr, testbed.User, trust, "")})
		tlsMustRefuse(t, testbed.MariaDB, proxy)
		tlsAwaitLog(t, proxy, "does not support TLS")
	})
}

func TestTLSTowardsReplicas(t *testing.T) {
	eachFlavorOf(t, []testbed.Flavor{testbed.MariaDB, testbed.MySQL80}, func(t *testing.T, f testbed.Flavor) {
		own, other := newTLSAuthority(t, "own"), newTLSAuthority(t, "other")
		past := newLedger(false).splits(3)
		primary := past.serve(t, testbed.MariaDB)
		demand := own.offer() + ", client_ca: " + own.ca
		for _, c := range []struct {
			name, tls  string
			options    []string
			sees, logs string // if it is refused
		}{
			{name: "offered and not taken", tls: own.offer()},
			{name: "required", tls: own.offer() + ", required: true", options: own.verifying()},
			{name: "client certificate", tls: demand, options: append(own.verifying(), own.certified()...)},
			{name: "required and not taken", tls: own.offer() + ", required: true", sees: "requires TLS: connect with MASTER_SSL=1", logs: "requires TLS"},
			{name: "another authority", tls: other.offer(), options: own.verifying(), sees: "SSL connection error", logs: "MASTER_SSL_CA"},
			{name: "no client certificate", tls: demand, options: own.verifying(), logs: "didn't provide a certificate"},
			{name: "another authority's client", tls: demand, options: append(own.verifying(), other.certified()...), logs: "unknown authority"},
		} {
			t.Run(c.name, func(t *testing.T) {
				proxy := testbed.StartProxy(t, testbed.ProxyOptions{YAML: tlsConfig(primary.Addr, testbed.User, "", c.tls)})
				if c.logs == "" {
					tlsMustReplicate(t, f, proxy, past, c.options...)
					return
				}
				mustMention(t, tlsMustRefuse(t, f, proxy, c.options...), c.sees)
				tlsAwaitLog(t, proxy, c.logs)
			})
		}
	})
}

func TestNewCertificateDropsNoReplica(t *testing.T) {
	t.Parallel()
	old, renewed := newTLSAuthority(t, "old"), newTLSAuthority(t, "renewed")
	primary, past := old.servePrimary(t, testbed.MariaDB)
	config := tlsConfig(primary.Addr, "secure", "ca: "+old.ca, old.offer()+", required: true")
	proxy := testbed.StartProxy(t, testbed.ProxyOptions{YAML: config})
	replica := tlsMustReplicate(t, testbed.MariaDB, proxy, past, old.verifying()...)

	testbed.Must(t, os.Rename(renewed.server, old.server)) // as a renewal does: the same path, a new file
	tlsReload(t, proxy, config)
	tlsMustReplicate(t, testbed.MariaDB, proxy, past, renewed.verifying()...)

	// The first replica does not trust the new certificate, so only its old connection can bring it this row.
	newLiveTable(t, primary).mustReach(t, past.all(), replica)
	testbed.Must(t, replica.Reset())
	tlsMustRefuse(t, testbed.MariaDB, proxy, old.verifying()...)
}

func TestLegacyTLSIsAChoice(t *testing.T) {
	eachFlavorOf(t, []testbed.Flavor{testbed.MySQL57, testbed.Legacy}, func(t *testing.T, f testbed.Flavor) {
		own := newTLSAuthority(t, "own")
		primary, past := own.servePrimary(t, f)
		variable := func(name string) string {
			return primary.MustQuery(t, "SHOW VARIABLES LIKE '"+name+"'").Get(0, "Value")
		}
		if variable("have_ssl") == "NO" || strings.Contains(variable("tls_version"), "TLSv1.2") {
			t.Skip("this server was not built with the old TLS library")
		}
		proxies := own
		if f == testbed.Legacy { // it can verify no newer signature
			proxies = newTLSAuthorityWith(t, "proxies", x509.SHA1WithRSA)
		}
		trust, offer, legacy := "ca: "+own.ca, proxies.offer()+", required: true", ", legacy: true"
		options := append(proxies.verifying(), "MASTER_SSL_CIPHER='AES256-SHA'")
		start := func(t *testing.T, towardsPrimary, towardsReplicas string) *testbed.Proxy {
			return testbed.StartProxy(t, testbed.ProxyOptions{YAML: tlsConfig(primary.Addr, "secure", towardsPrimary, towardsReplicas)})
		}
		t.Run("chosen", func(t *testing.T) { tlsMustReplicate(t, f, start(t, trust+legacy, offer+legacy), past, options...) })
		t.Run("not towards the primary", func(t *testing.T) {
			proxy := start(t, trust, offer+legacy)
			tlsMustRefuse(t, f, proxy, options...)
			tlsAwaitLog(t, proxy, "primary.tls.legacy")
		})
		t.Run("not towards replicas", func(t *testing.T) {
			proxy := start(t, trust+legacy, offer)
			tlsMustRefuse(t, f, proxy, options...)
			tlsAwaitLog(t, proxy, "unsupported versions", "tls.legacy")
		})
	})
}
