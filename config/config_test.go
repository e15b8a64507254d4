package config

import (
	"encoding/hex"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const (
	head    = "primary:\n  address: db1\n  user: repl\n" // three lines
	minimal = head + "  password: s3cret\n"              // four lines
	stored  = minimal + "data_dir: /data\n"              // five lines

	// What MySQL's PASSWORD('secret') gives.
	secretHash = "14E65567ABDB5135D0CFD9A70B3032C179A49EE7"
)

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse("my.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func example(tb testing.TB) string {
	tb.Helper()
	text, err := os.ReadFile("../config.example.yaml")
	if err != nil {
		tb.Fatal(err)
	}
	return string(text)
}

func TestExampleLoads(t *testing.T) {
	c, err := Load("../config.example.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if c.Primary.Password != "change me" || len(c.Accounts) != 1 || c.HTTPListen != "127.0.0.1:9307" {
		t.Errorf("got %+v", c)
	}
}

func TestExampleShowsTheDefaultLimits(t *testing.T) {
	limits := regexp.MustCompile(`(?m)^# limits:\n(# .*\n)+`).FindString(example(t))
	if got := mustParse(t, minimal+strings.ReplaceAll(limits, "# ", "")); got.Limits != Default().Limits || got.DumpLimit != 4 {
		t.Errorf("the example has %+v and %d dumps, the defaults are %+v and 4", got.Limits, got.DumpLimit, Default().Limits)
	}
}

func TestManualNamesEveryKey(t *testing.T) {
	manual, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for section, keys := range keysOf {
		for _, key := range keys {
			if !regexp.MustCompile("`([a-z.]+\\.)?" + key + "[`.]").Match(manual) {
				t.Errorf("the manual lacks %s of section %q", key, section)
			}
		}
	}
}

func TestDefaults(t *testing.T) {
	got, want := mustParse(t, minimal), Default()
	if got.ServerID == 0 || got.ServerID == want.ServerID {
		t.Errorf("server ids %d and %d are not random", got.ServerID, want.ServerID)
	}
	want.ServerID, want.Primary = got.ServerID, Primary{Address: "db1:3306", User: "repl", Password: "s3cret"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestEveryPlainKey(t *testing.T) {
	got := mustParse(t, minimal+`
listen: 10.0.0.1
server_id: 010
http: {listen: 9400}
schema_evidence: No
heal: on
spill_dir: /var/spool
log: {format: JSON, level: warning}
limits: {connections: 5, login_time: 2 s, login_packet: 4k, stall_time: 1h30m, event: 64MB, memory: 64MiB, feed: 2048, spill: 1.5 GiB}
rules:
  - at: mysql-bin.000042:5000000000
    rows: [shop.outbox, 'shop.`+"`a.b``c`"+`']
  - between: [shop.orders, shop.history]
    rows: shop.orders
  - {at: "mysql-bin.000042:4", skip: true}
`)
	orders, history := Table{"shop", "orders"}, Table{"shop", "history"}
	want := &Config{
		Listen: "10.0.0.1:3307", ServerID: 10, Primary: got.Primary, HTTPListen: ":9400", SchemaDistrusted: true, Heal: true, SpillDir: "/var/spool",
		Log:    Log{JSON: true, Level: slog.LevelWarn},
		Limits: Limits{5, 2 * time.Second, 4096, 90 * time.Minute, 64_000_000, 64 << 20, 2048, 3 << 29},
		Rules: []Rule{
			{File: "mysql-bin.000042", Offset: 5_000_000_000, Rows: []Table{{"shop", "outbox"}, {"shop", "a.b`c"}}, Line: 15},
			{Between: []Table{orders, history}, Rows: []Table{orders}, Line: 17},
			{File: "mysql-bin.000042", Offset: 4, Skip: true, Line: 19},
		},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	if name := want.Rules[0].Rows[1].String(); name != "shop.`a.b``c`" {
		t.Errorf("an odd name prints as %s", name)
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	plain := "server_id: 7\n" + example(t)
	crlf := strings.ReplaceAll(plain, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(plain)
	for name, text := range map[string]string{
		"BOM": "\ufeff" + plain, "CRLF": crlf, "CR": strings.ReplaceAll(plain, "\n", "\r"), "UTF-16LE": little, "UTF-16BE": big,
		"no last newline": strings.TrimSpace(plain), "DOS end": crlf + "\x1a", "document marks": "---\n" + plain + "---\n",
		"trailing blanks": strings.ReplaceAll(plain, "\n", " \t\n"), "indented": "  " + strings.ReplaceAll(plain, "\n", "\n  "),
		"comment after a tab": plain + "\t# the end\n", "Latin-1 comment": "# caf\xe9\n" + plain,
		"CR CR LF": strings.ReplaceAll(plain, "\n", "\r\r\n"), "no-break spaces alone": plain + "\u00a0\n\u00a0# the end\n",
	} {
		t.Run(name, func(t *testing.T) {
			if got, want := mustParse(t, text), mustParse(t, plain); !reflect.DeepEqual(got, want) {
				t.Errorf("got  %+v\nwant %+v", got, want)
			}
		})
	}
}

func TestPasswordsStayAsWritten(t *testing.T) {
	for _, password := range []string{"123456", "0123", "0x1F", "1e3", "1_000", "1.10", "true", "no", "2001-01-01", "12:30", "a#b", "$ecret", "pa$$word", `a\nb`, "two words", "pässword", "a,b", "it's"} {
		if got := mustParse(t, head+"  password: "+password+"   # a comment\n").Primary.Password; got != password {
			t.Errorf("%s was read as %q", password, got)
		}
	}
	for written, want := range map[string]string{`""`: "", "'#a #b'": "#a #b", "'null'": "null", "'${A}'": "${A}", "' a '": " a ", `"a\u00a0b"`: "a\u00a0b", "a\u200db": "a\u200db"} {
		if got := mustParse(t, head+"  password: "+written).Primary.Password; got != want {
			t.Errorf("%s was read as %q", written, got)
		}
	}
}

func TestAddresses(t *testing.T) {
	for written, want := range map[string]string{
		"db1": "db1:3306", "db1:3310": "db1:3310", "10.0.0.5": "10.0.0.5:3306", "db_1.example.com.": "db_1.example.com.:3306",
		"::1": "[::1]:3306", "[::1]": "[::1]:3306", "[::1]:3310": "[::1]:3310", "'[::1]:3310'": "[::1]:3310",
		"[fe80::1%eth0]:1 # near": "[fe80::1%eth0]:1", "2001:db8::5": "[2001:db8::5]:3306", "/run/mysqld/mysqld.sock": "/run/mysqld/mysqld.sock",
	} {
		if got := mustParse(t, strings.Replace(minimal, "db1", written, 1)).Primary.Address; got != want {
			t.Errorf("%s was read as %s", written, got)
		}
	}
	for written, want := range map[string]string{"3310": ":3310", ":3310": ":3310", "[::]:3310": "[::]:3310", "127.0.0.1:0": "127.0.0.1:0"} {
		if got := mustParse(t, minimal+"listen: "+written).Listen; got != want {
			t.Errorf("listen: %s was read as %s", written, got)
		}
	}
}

func TestEveryFormOfAnAccountsPassword(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "plain", "\ufeffsecret\r\n")
	write(t, dir, "hashed", "*"+secretHash+"\n")
	t.Setenv("REPLICA_PASSWORD", "secret")
	for _, form := range []string{
		"password: secret", "password_file: plain", "password_file: " + filepath.Join(dir, "hashed"), "password_env: REPLICA_PASSWORD",
		"password_hash: *" + secretHash, "password_hash: '*" + strings.ToLower(secretHash) + "'", "password: *" + secretHash + " # pasted", "password: *shared",
	} {
		c, err := Load(write(t, dir, "my.yaml", head+"  password: &shared secret\naccounts:\n- user: a\n  password: *shared\n- user: b\n  "+form))
		if err != nil {
			t.Fatalf("%s: %v", form, err)
		}
		if got := hex.EncodeToString(c.Accounts[1].Hash); !strings.EqualFold(got, secretHash) {
			t.Errorf("%s gave the hash %s", form, got)
		}
	}
	if hash := mustParse(t, minimal+`accounts: [{user: a, password: ""}]`).Accounts[0].Hash; len(hash) != 0 {
		t.Errorf("an empty password has the hash %x", hash)
	}
}

func TestAccountRangesAndIgnoredTables(t *testing.T) {
	accounts := mustParse(t, minimal+"accounts:\n- {user: open, password: x}\n- user: narrow\n  password: x\n"+
		"  from: [10.1.2.3/16, 192.168.0.9, 'fe80::/10']\n  ignores: [scratch.*, '*.tmp_*', 'shop.`a*`']").Accounts
	open, narrow := accounts[0], accounts[1]
	for address, want := range map[string]bool{"10.1.200.1": true, "::ffff:10.1.0.1": true, "10.2.0.1": false, "192.168.0.9": true, "192.168.0.8": false, "fe80::1%eth0": true, "::1": false} {
		if a := netip.MustParseAddr(address); narrow.Allows(a) != want || !open.Allows(a) {
			t.Errorf("%s: want %v with ranges, and true without", address, want)
		}
	}
	if narrow.Allows(netip.Addr{}) {
		t.Error("an unknown address is allowed")
	}
	for table, want := range map[Table]bool{
		{"scratch", "a"}: true, {"Scratch", "a"}: false, {"scratch2", "a"}: false, {"scratch.x", "a"}: false,
		{"shop", "tmp_1"}: true, {"shop", "tmpx1"}: false, {"shop", "a*"}: true, {"shop", "ab"}: false,
	} {
		if narrow.Ignores(table.Database, table.Name) != want || open.Ignores(table.Database, table.Name) {
			t.Errorf("%s: want %v with patterns, and false without", table, want)
		}
	}
}

func TestListenersNeedNoSecrets(t *testing.T) {
	listen, http, err := Listeners(write(t, t.TempDir(), "my.yaml", head+"  password_file: absent\nhttp: {listen: localhost}"))
	if listen != "0.0.0.0:3307" || http != "localhost:9307" || err != nil {
		t.Errorf("got %q, %q, %v", listen, http, err)
	}
}

func TestWorkOnFilesNeedsNoPrimary(t *testing.T) {
	const rules = "rules: [{at: 'mysql-bin.000001:1086', skip: true}]\n"
	for text, online := range map[string]bool{rules: false, minimal + rules: true} {
		c, err := LoadOffline(write(t, t.TempDir(), "my.yaml", text))
		if err != nil || len(c.Rules) != 1 || c.SchemaEvidence != online || c.SchemaDistrusted || (c.Primary.Address != "") != online {
			t.Errorf("%s gave %+v, %v", text, c, err)
		}
	}
}

func TestTableNamesTakeEscapes(t *testing.T) {
	c := mustParse(t, minimal+"rules: [{at: 'f.1:4', rows: [\"shop.`a\\x1b\\t\\nb`\"]}]")
	if got := c.Rules[0].Rows[0].Name; got != "a\x1b\t\nb" {
		t.Errorf("got %q", got)
	}
}
