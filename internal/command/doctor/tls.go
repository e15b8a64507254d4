package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"binlogmend/internal/mysql/wire"
)

var errNoCertificate = errors.New("the replica has no MASTER_SSL_CERT")

// certificate is the one that the replica shows. One file may hold it and its key.
func (ex *examination) certificate() (tls.Certificate, error) {
	cert, key := ex.status.get("Master_SSL_Cert"), ex.status.get("Master_SSL_Key")
	if cert == "" && key == "" {
		return tls.Certificate{}, errNoCertificate
	}
	return tls.LoadX509KeyPair(ex.local(cmp.Or(cert, key)), ex.local(cmp.Or(key, cert)))
}

// tlsConfig leaves the proxy's certificate for the replica to judge, by files that may be out of reach.
func (ex *examination) tlsConfig() *tls.Config {
	own, _ := ex.certificate() // none is shown then, and failedTLS says why if the proxy wants one
	return &tls.Config{
		InsecureSkipVerify:   true,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &own, nil },
	}
}

func (ex *examination) needsTLS(ctx context.Context) *obstacle {
	return &obstacle{
		text: fmt.Sprintf("The proxy at %s requires TLS, and the replica has MASTER_SSL=0.", ex.Proxy),
		byHand: func() {
			ex.say("All else holds, but doctor changes no TLS setting. Repair it by hand, adding any other MASTER_SSL options that you need:")
			ex.printRepair(ctx, ex.status.executed, ", MASTER_SSL=1")
		},
	}
}

// failedTLS explains a login that broke off in the TLS handshake, and gives nil for any other error.
func (ex *examination) failedTLS(ctx context.Context, proxy wire.Target, err error) *obstacle {
	has := func(part string) bool { return strings.Contains(err.Error(), part) }
	if proxy.TLS == nil || wire.Code(err) != 0 || !has("log in to ") {
		return nil
	}
	if wire.OffersNoTLS(err) {
		return &obstacle{text: fmt.Sprintf("The replica has MASTER_SSL=1, and the proxy at %s offers no TLS. Give it tls.cert and tls.key.", ex.Proxy)}
	}
	// The proxy hangs up on a client that it will not have, which can cut off the alert that says why.
	if !has("certificate") && !has("reset by peer") && !has("broken pipe") {
		return nil
	}
	why, options := "it refuses the replica's, which an authority in its tls.client_ca must have signed", ", MASTER_SSL=1, MASTER_SSL_CERT='CERT_FILE', MASTER_SSL_KEY='KEY_FILE'"
	if _, unread := ex.certificate(); errors.Is(unread, errNoCertificate) {
		why = unread.Error()
	} else if unread != nil {
		why, options = fmt.Sprintf("the replica's cannot be read from here (%v). Run doctor on its machine, as a user who can read it", unread), ", MASTER_SSL=1"
	}
	return &obstacle{
		text: fmt.Sprintf("The proxy at %s wants a client certificate, and %s.", ex.Proxy, why),
		byHand: func() {
			ex.say("So doctor could NOT check that the primary still has the events from %s to %s. To repair it by hand, "+
				"see that SHOW BINARY LOGS on the primary covers them, and copy the relay logs after STOP SLAVE, for CHANGE MASTER deletes them:", ex.status.executed, ex.status.trueRead())
			ex.printRepair(ctx, ex.status.executed, options)
		},
	}
}
