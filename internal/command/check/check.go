// Package check tries a configuration against this machine and the primary
// before any replica depends on it. It changes nothing on the primary.
package check

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"binlogmend/config"
)

// Verdict is how much a Result matters.
type Verdict string

// Only Failed means that the proxy cannot work as configured.
const (
	Passed  Verdict = "ok"
	Remark  Verdict = "note"
	Warning Verdict = "warn"
	Failed  Verdict = "FAIL"
)

// Result is the outcome of one test.
type Result struct {
	Verdict Verdict
	Subject string
	Finding string
	Fix     string // for a warning or a failure
}

func (r Result) String() string {
	text := fmt.Sprintf("%-4s  %-11s  %s", r.Verdict, r.Subject, oneLine(r.Finding))
	if r.Fix != "" {
		text += fmt.Sprintf("\n%19sFix: %s", "", oneLine(r.Fix))
	}
	return text
}

// oneLine keeps a server's text from breaking the layout, or steering the terminal.
func oneLine(s string) string { return strings.Join(strings.FieldsFunc(s, unicode.IsControl), " ") }

// Run tests the config at path, reports each result as it comes, and gives the number that failed.
// With configOnly, it tests only the file and the secrets and certificates that it names.
func Run(ctx context.Context, path string, configOnly bool, report func(Result)) (failures int) {
	c := checker{report: func(r Result) {
		if r.Verdict == Failed {
			failures++
		}
		report(r)
	}}
	var err error
	c.config, err = config.Load(path)
	if err != nil {
		c.say(Failed, "config", err.Error(), "")
		return failures
	}
	c.say(Passed, "config", path+" is valid", "")
	c.accounts()
	c.certificates("tls.cert", c.config.TLS)
	c.certificates("primary.tls.cert", c.config.Primary.TLS)
	if !configOnly {
		c.listener(ctx, "listen", c.config.Listen)
		c.listener(ctx, "http.listen", c.config.HTTPListen)
		c.spill()
		c.dataDir(ctx)
		c.primary(ctx)
		c.witness(ctx)
	}
	return failures
}

type checker struct {
	config *config.Config
	report func(Result)
}

func (c checker) say(verdict Verdict, subject, finding, fix string) {
	c.report(Result{verdict, subject, finding, fix})
}
