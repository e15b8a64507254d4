package check

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/stream"
)

const (
	renewalTime     = 30 * 24 * time.Hour
	examplePassword = "change me too"
)

func (c checker) accounts() {
	var users []string
	for _, account := range c.config.Accounts {
		users = append(users, account.User)
		if len(account.Hash) == 0 {
			c.say(Warning, "accounts", account.User+" can read the whole binlog with no password", "give it one")
		} else if bytes.Equal(account.Hash, mysql.NativePasswordHash([]byte(examplePassword))) {
			c.say(Warning, "accounts", account.User+" has the example's password, which anyone can look up", "give it one of its own")
		}
	}
	if len(users) == 0 {
		c.say(Failed, "accounts", "there is none, so no replica could log in", "add accounts, with a user and a password")
		return
	}
	c.say(Passed, "accounts", "replicas may log in as "+strings.Join(users, ", "), "")
}

func (c checker) listener(ctx context.Context, key, address string) {
	if address == "" {
		return
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	switch {
	case err == nil:
		_ = listener.Close()
		c.say(Passed, key, address+" is free", "")
	case errors.Is(err, syscall.EADDRINUSE):
		c.say(Warning, key, address+" is in use", "unless that is this proxy, set "+key+" to another port")
	default:
		c.say(Failed, key, err.Error(), "set "+key+" to an address of this machine, or 0.0.0.0, with a port above 1023")
	}
}

func (c checker) spill() {
	storage := stream.Storage{Dir: c.config.SpillDir}
	if err := storage.Check(); err != nil {
		c.say(Failed, "spill_dir", "no file can be made there: "+innermost(err).Error()+": "+storage.Dir,
			"make that folder and let this user write to it, or set spill_dir; a read-only container needs a volume there")
		return
	}
	c.say(Passed, "spill_dir", storage.Dir+" is writable", "")
}

func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

func (c checker) certificates(key string, side *tls.Config) {
	if side == nil || len(side.Certificates) == 0 {
		return
	}
	for _, der := range side.Certificates[0].Certificate {
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			c.say(Failed, "certificate", key+": "+err.Error(), "remove the damaged certificate from the chain")
			continue
		}
		c.report(judgeCertificate(key, certificate, time.Now()))
	}
}

func judgeCertificate(key string, certificate *x509.Certificate, now time.Time) Result {
	const renew = "renew it, then send SIGHUP to a running proxy"
	name, end := fmt.Sprintf("%q of %s", certificate.Subject.CommonName, key), certificate.NotAfter.Format(time.DateOnly)
	switch {
	case now.Before(certificate.NotBefore):
		return Result{Failed, "certificate", name + " is not valid before " + certificate.NotBefore.Format(time.RFC3339), "check this machine's clock"}
	case now.After(certificate.NotAfter):
		return Result{Failed, "certificate", name + " expired on " + end, renew}
	case now.Add(renewalTime).After(certificate.NotAfter):
		return Result{Warning, "certificate", name + " expires on " + end, renew}
	}
	return Result{Passed, "certificate", name + " is valid until " + end, ""}
}
