package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"strings"

	"gopkg.in/yaml.v3"
)

func parseReplicaTLS(v value) (c *tls.Config, required bool) {
	if !v.present() || v.switchedOff() {
		return nil, false
	}
	s := v.section()
	s.need("cert", "name the proxy's certificate, or remove tls")
	c = s.baseTLS()
	clientCA, require := s.get("client_ca"), s.get("required")
	required = require.boolean(clientCA.present())
	if clientCA.present() {
		c.ClientCAs, c.ClientAuth = clientCA.authorities(), tls.RequireAndVerifyClientCert
		if !required {
			require.fail("contradicts client_ca, since a replica without TLS shows no certificate: remove one of them")
		}
	}
	return c, required
}

// parseServerTLS reads the key tls of a server that the proxy logs in to: the primary or the witness.
func parseServerTLS(server section, address string) *tls.Config {
	v := server.get("tls")
	if !v.present() || v.switchedOff() {
		return nil
	}
	if v.empty() {
		v.fail("is empty: add ca, or write tls: true to trust the system's authorities, or remove the key")
	}
	s := section{value: v}
	if v.node.Kind != yaml.ScalarNode || !v.boolean(false) {
		s = v.section()
	}
	c := s.baseTLS()
	if ca := s.get("ca"); ca.present() {
		c.RootCAs = ca.authorities()
	}
	c.ServerName, _, _ = net.SplitHostPort(address)
	if name := s.get("server_name"); name.present() {
		c.ServerName = name.text()
	} else if c.ServerName == "" {
		name.fail("is missing: a socket has no host name, so give the name in the " + server.key + "'s certificate")
	}
	// verifyServer replaces the built-in check, and is as strict about the chain.
	c.InsecureSkipVerify = true
	c.VerifyConnection = func(state tls.ConnectionState) error {
		return verifyServer(server.key, state.PeerCertificates, c.RootCAs, c.ServerName)
	}
	return c
}

// verifyServer accepts the common name of a certificate that has no other
// name. Go does not, but the certificates that MySQL makes are all of that kind.
func verifyServer(server string, chain []*x509.Certificate, roots *x509.CertPool, name string) error {
	if len(chain) == 0 {
		return fmt.Errorf("the %s showed no certificate", server)
	}
	leaf, options := chain[0], x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := leaf.Verify(options); err != nil {
		return fmt.Errorf("%w (%s.tls.ca must hold the authority that signed the %[2]s's certificate, and both must be in date)", err, server)
	}
	if len(leaf.DNSNames)+len(leaf.IPAddresses) == 0 {
		if strings.EqualFold(leaf.Subject.CommonName, name) {
			return nil
		}
		return fmt.Errorf("the %s's certificate is for %q, not %q (set %[1]s.tls.server_name)", server, leaf.Subject.CommonName, name)
	}
	if err := leaf.VerifyHostname(name); err != nil {
		return fmt.Errorf("%w (set %s.tls.server_name)", err, server)
	}
	return nil
}

func (v value) switchedOff() bool {
	on, known := booleans[strings.ToLower(v.node.Value)]
	return known && !on
}

// baseTLS reads the keys that both sides have.
func (s section) baseTLS() *tls.Config {
	c := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.get("legacy").boolean(false) {
		c.MinVersion = tls.VersionTLS10
		for _, suite := range tls.CipherSuites() {
			c.CipherSuites = append(c.CipherSuites, suite.ID)
		}
		c.CipherSuites = append(c.CipherSuites, tls.TLS_RSA_WITH_AES_256_CBC_SHA) // all that yaSSL and Go share
	}
	if !s.get("cert").present() && !s.get("key").present() {
		return c
	}
	cert, key := s.need("cert", "name the certificate that goes with key"), s.need("key", "name the private key that goes with cert")
	certPEM, keyPEM := cert.pem(), key.pem()
	if strings.Contains(string(keyPEM), "ENCRYPTED") {
		key.fail("has a passphrase: remove it with `openssl pkey -in OLD -out NEW`")
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		cert.fail(fmt.Sprintf("cannot be used with %s (%v): name a certificate and its own private key, both in PEM form", key.key, err))
	}
	c.Certificates = []tls.Certificate{pair}
	return c
}

func (v value) authorities() *x509.CertPool {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(v.pem()) {
		v.fail("the file holds no certificate in PEM form: it needs a line -----BEGIN CERTIFICATE-----")
	}
	return pool
}

func (v value) pem() []byte {
	if v.present() && strings.Contains(v.node.Value, "-----BEGIN") {
		v.fail("must name a file: put the PEM text into one")
	}
	raw, err := readFile(v.path())
	if err != nil {
		v.fail(err.Error() + ": name a file that this user may read; a relative path starts at the config's folder")
	}
	return []byte(strings.Join(linesOf(raw), "\n"))
}
