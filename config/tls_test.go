package config

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"math/big"
	"net"
	"strings"
	"testing"
	"time"
)

// writeCertificates makes NAME.pem, each self-signed, and the key.pem that they share.
func writeCertificates(t *testing.T, dir string, templates map[string]x509.Certificate) {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	write(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	for name, template := range templates {
		template.SerialNumber, template.Subject = big.NewInt(1), pkix.Name{CommonName: name}
		if template.NotAfter.IsZero() {
			template.NotAfter = time.Now().Add(time.Hour)
		}
		der, err := x509.CreateCertificate(rand.Reader, &template, &template, &key.PublicKey, key)
		if err != nil {
			t.Fatal(err)
		}
		write(t, dir, name+".pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	}
}

func handshake(t *testing.T, client, server *tls.Config) error {
	t.Helper()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	accepted := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if secure, ok := conn.(*tls.Conn); ok {
			err = errors.Join(secure.HandshakeContext(t.Context()), secure.NetConn().Close())
		}
		accepted <- err
	}()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	return errors.Join(tls.Client(conn, client).HandshakeContext(t.Context()), <-accepted)
}

// The two sides of one config are made to talk to each other.
func TestTLS(t *testing.T) {
	dir := t.TempDir()
	writeCertificates(t, dir, map[string]x509.Certificate{
		"named": {DNSNames: []string{"db1"}}, "bare": {}, "expired": {DNSNames: []string{"db1"}, NotAfter: time.Now().Add(-time.Hour)},
	})
	for _, c := range []struct {
		name, client, server, want string
		old                        bool // the server has only what yaSSL has
	}{
		{name: "verified", client: "ca: named.pem", server: "cert: named.pem"},
		{name: "another authority", client: "ca: bare.pem", server: "cert: named.pem", want: "unknown authority (SERVER.tls.ca must hold the authority that signed the SERVER's"},
		{name: "the system's authorities", client: "", server: "cert: named.pem", want: "unknown authority (SERVER.tls.ca must hold the authority that signed the SERVER's"},
		{name: "expired", client: "ca: expired.pem", server: "cert: expired.pem", want: "expired"},
		{name: "another host", client: "ca: named.pem, server_name: db2", server: "cert: named.pem", want: "set SERVER.tls.server_name"},
		{name: "common name beside others", client: "ca: named.pem, server_name: named", server: "cert: named.pem", want: "set SERVER.tls.server_name"},
		{name: "common name alone", client: "ca: bare.pem, server_name: bare", server: "cert: bare.pem"},
		{name: "another common name", client: "ca: bare.pem", server: "cert: bare.pem", want: `the SERVER's certificate is for "bare", not "db1" (set SERVER.tls`},
		{name: "client certificate", client: "ca: named.pem, cert: bare.pem, key: key.pem", server: "cert: named.pem, client_ca: bare.pem"},
		{name: "no client certificate", client: "ca: named.pem", server: "cert: named.pem, client_ca: bare.pem", want: "provide a certificate"},
		{name: "legacy", client: "ca: named.pem, legacy: true", server: "cert: named.pem, legacy: true", old: true},
		{name: "legacy not chosen", client: "ca: named.pem", server: "cert: named.pem, legacy: true", old: true, want: "version"},
	} {
		t.Run(c.name, func(t *testing.T) {
			cfg, err := Load(write(t, dir, "my.yaml", minimal+"  tls: {"+c.client+"}\ntls: {key: key.pem, "+c.server+"}\n"+
				"data_dir: data\nwitness: {address: 'db1:3310', user: w, password: x, tls: {"+c.client+"}}"))
			if err != nil {
				t.Fatal(err)
			}
			if cfg.RequireTLS != strings.Contains(c.server, "client_ca") {
				t.Errorf("RequireTLS is %v", cfg.RequireTLS)
			}
			if c.old {
				cfg.TLS.MaxVersion, cfg.TLS.CipherSuites = tls.VersionTLS10, []uint16{tls.TLS_RSA_WITH_AES_256_CBC_SHA}
			}
			for server, client := range map[string]*tls.Config{"primary": cfg.Primary.TLS, "witness": cfg.Witness.TLS} {
				err, want := handshake(t, client, cfg.TLS), strings.ReplaceAll(c.want, "SERVER", server)
				if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
					t.Errorf("the %s: got %v, want %q", server, err, want)
				}
			}
		})
	}
	_, err := Load(write(t, dir, "my.yaml", minimal+"tls: {cert: named.pem, key: key.pem, client_ca: bare.pem, required: false}"))
	if err == nil || !strings.Contains(err.Error(), "tls.required: contradicts client_ca") {
		t.Errorf("client certificates that are optional gave %v", err)
	}
}
