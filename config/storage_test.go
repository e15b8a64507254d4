package config

import (
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestTheArchiveComesWithDataDir(t *testing.T) {
	const week, day = 168 * time.Hour, 24 * time.Hour
	for text, want := range map[string]*Archive{
		minimal:                                      nil,
		minimal + "archive: false":                   nil,
		stored + "archive: off":                      nil,
		stored:                                       {week, 10 << 30},
		stored + "archive:":                          {week, 10 << 30},
		stored + "archive: true":                     {week, 10 << 30},
		stored + "archive: {max_size: 2G}":           {week, 2 << 30},
		stored + "archive: {keep: 3d}":               {3 * day, 10 << 30},
		stored + "archive: {keep: 14 days}":          {14 * day, 10 << 30},
		stored + "archive: {keep: 1d12h}":            {36 * time.Hour, 10 << 30},
		stored + "archive: {keep: 1h, max_size: 1M}": {time.Hour, 1 << 20},
	} {
		if got := mustParse(t, text).Archive; !reflect.DeepEqual(got, want) {
			t.Errorf("%s\ngave %+v, want %+v", text, got, want)
		}
	}
}

func TestWitness(t *testing.T) {
	t.Setenv("WITNESS_PASSWORD", "0123")
	for text, want := range map[string]*Witness{
		"witness:":       nil,
		"witness: false": nil,
		"witness: {address: db2, user: w, password_env: WITNESS_PASSWORD}": {Address: "db2:3306", User: "w", Password: "0123", Wait: 5 * time.Minute},
		"witness: {address: 'db1:3310', user: w, password: '', wait: 30s}": {Address: "db1:3310", User: "w", Wait: 30 * time.Second},
	} {
		if got := mustParse(t, stored+text).Witness; !reflect.DeepEqual(got, want) {
			t.Errorf("%s\ngave %+v, want %+v", text, got, want)
		}
	}
}

func TestOnlyAnAccountWithQueriesKeepsItsPassword(t *testing.T) {
	accounts := mustParse(t, minimal+"accounts: [{user: a, password: one}, {user: b, password: two, queries: true}]").Accounts
	if password, allowed := accounts[0].Queries(); password != "" || allowed {
		t.Errorf("without queries: %q, %v", password, allowed)
	}
	if password, allowed := accounts[1].Queries(); password != "two" || !allowed {
		t.Errorf("with queries: %q, %v", password, allowed)
	}
}

func TestACopyOfTheExampleStoresBesideItself(t *testing.T) {
	dir := t.TempDir()
	c, err := Load(write(t, dir, "config.yaml", example(t)))
	if err != nil {
		t.Fatal(err)
	}
	if c.DataDir != filepath.Join(dir, "binlogmend-data") || !reflect.DeepEqual(c.Archive, mustParse(t, stored).Archive) {
		t.Errorf("got the folder %s and the archive %+v", c.DataDir, c.Archive)
	}
	t.Chdir(dir)
	if c, err := Load("config.yaml"); err != nil || c.Path != filepath.Join(dir, "config.yaml") {
		t.Errorf("a relative name gave %+v, %v", c, err)
	}
}

func TestTheExamplesWitnessAndQueriesLoadOnceUncommented(t *testing.T) {
	witness := regexp.MustCompile(`(?m)^# witness:.*\n(# .*\n)+`).FindString(example(t))
	text := strings.Replace(example(t), "# queries:", "queries:", 1) + regexp.MustCompile(`(?m)^# `).ReplaceAllString(witness, "")
	c := mustParse(t, text)
	if _, allowed := c.Accounts[0].Queries(); !allowed || c.Witness == nil || c.Witness.Address != "db2:3306" {
		t.Errorf("got queries %v and the witness %+v", allowed, c.Witness)
	}
}
