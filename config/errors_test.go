package config

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// refusals pair a file with the start of its error, and with a part of the fix. No error may hold "s3cret".
var refusals = []struct{ text, where, fix string }{
	{"", "line 1: the file sets nothing", "config.example.yaml"},
	{"s3cret", "line 1: expected lines", "key: value"},
	{"heal: true", "line 1: primary: is missing", "address, user and password"},
	{minimal + "---\nheal: true", "line 6: a second YAML document", "remove"},
	{minimal + "spill_dir: caf\xe9", "line 5: not valid YAML (incomplete UTF-8", "save the file as UTF-8"},
	{head + "\tpassword: s3cret", "line 4: not valid YAML (found a tab character", "indent with plain spaces"},
	{head + "\u00a0\u00a0password: s3cret", "line 4: unknown key: it holds a no-break space", "plain spaces"},
	{head + "  password:\u00a0s3cret", "line 4: not valid YAML (could not find expected ':')", "plain space"},
	{minimal + "accounts:\n  -\u202fuser: a", "line 6: accounts.-: unknown key: it holds a no-break space", "plain space"},
	{head + "  password: 's3cret\u00a0too'", "line 4: primary.password: holds a no-break space", `\u00a0`},
	{head + "  password: s3cret\u200btoo", "line 4: primary.password: holds a no-break space", "remove it"},
	{"```yaml\n" + minimal + "```", "line 1: not valid YAML (found character that cannot start any token)", "this line"},
	{minimal + "lisen: 3307", "line 5: lisen: unknown key", "did you mean listen?"},
	{minimal + "Server-ID: 3", "line 5: Server-ID: unknown key", "did you mean server_id?"},
	{minimal + "  port: 3306", "line 5: primary.port: unknown key", "did you mean address?"},
	{minimal + "  colour: red", "line 5: primary.colour: unknown key", "the keys here are address, user"},
	{head + "password: s3cret", "line 4: password: unknown key", "belongs in accounts or primary"},
	{minimal + "heal: true\nheal: false", "line 6: heal: is already set on line 5", "keep one"},
	{minimal + " heal: true\nlisten: 1", "line 5: not valid YAML", "indent"},

	{head, "line 1: primary.password: is missing", "password_file"},
	{head + "  password:", "line 4: primary.password: has no value", `write ""`},
	{head + "  password: null", "line 4: primary.password: has no value", "single quotes"},
	{head + "  password: #s3cret", "line 4: primary.password: has no value", "single quotes"},
	{head + "  password: a #s3cret", "line 4: primary.password: a space and # start a comment", "single quotes"},
	{head + "  password: *s3cret\nheal: true", "line 4: not valid YAML", "single quotes"},
	{head + "  password: @s3cret", "line 4: not valid YAML", "single quotes"},
	{head + "  password: s3cret: a", "line 4: not valid YAML", "single quotes"},
	{head + "  password: 's3cret\nheal: true\n", "line 4: not valid YAML", "single quotes"},
	{head + "  password: &s3cret", "line 4: primary.password: YAML drops", "single quotes"},
	{head + "  password: !s3cret a", "line 4: primary.password: YAML drops", "single quotes"},
	{head + "  password: ! s3cret", "line 4: primary.password: YAML drops", "single quotes"},
	{head + "  password: {s3cret}", "line 4: primary.password: must be one value", "single quotes"},
	{head + `  password: "s3cret\b"`, "line 4: primary.password: holds a line break or a control", "single quotes"},
	{head + "  password: |\n    s3cret\n", "line 4: primary.password: holds a line break", "one line"},
	{head + "  password: “s3cret”", "line 4: primary.password: starts with a typographic quote", "straight"},
	{head + "  password: s3cret\u00a0", "line 4: primary.password: holds a no-break space", "remove"},
	{head + "  password: ${s3cret}", "line 4: primary.password: variables are not expanded", "password_env"},
	{head + "  password:s3cret\nheal: true", "line 4: not valid YAML", "key: value with a plain space"},
	{head + "  password = s3cret\nheal: true", "line 4: not valid YAML", "key: value with a plain space"},
	{head + "  password:s3cret: a", "line 4: primary.password: unknown key", "a colon and a plain space"},
	{head + "    password:s3cret", "line 3: primary.user: runs on into the next line", "indentation"},
	{"primary: {address: a, user: b, password: a,s3cret}", "line 1: primary.password: a comma ends", "single quotes"},
	{head + "  password: *" + secretHash, "line 4: primary.password: is a password's hash", "the password itself"},
	{minimal + "  password_env: A", "line 5: primary.password_env: contradicts primary.password", "keep one"},
	{head + "  password_env: BINLOGMEND_UNSET", "line 4: primary.password_env: the variable BINLOGMEND_UNSET", "set it"},
	{head + "  password_env: s3cret", "line 4: primary.password_env: names no variable", "the name alone"},
	{head + "  password_file: s3cret", "line 4: primary.password_file: cannot be read (no such file", "config's folder"},
	{head + "  password_file: empty", "line 4: primary.password_file: the file is empty", "write the password"},
	{head + "  password_file: lines", "line 4: primary.password_file: the file has several lines", "alone"},

	{"primary: {address: 'repl:s3cret@tcp(db1)/'}", "line 1: primary.address: is a URL", "HOST:PORT"},
	{"primary: {address: 'db1:s3cret'}", "line 1: primary.address: the port", "3306"},
	{"primary: {address: '::1:3306'}", `line 1: primary.address: "::1:3306" may or may not`, "brackets"},
	{"primary: {address: 'db1,db2'}", `line 1: primary.address: "db1,db2" is no address`, "HOST:PORT"},
	{"primary: {address: 3306}", `line 1: primary.address: "3306" names no server`, "HOST:PORT"},
	{minimal + "listen: 70000", "line 5: listen: the port", "65535"},
	{minimal + "listen:", "line 5: listen: has no value", "remove the key"},
	{minimal + "http: 127.0.0.1:9307", "line 5: http: expected lines", "listen"},
	{minimal + "http: {listen: '0.0.0.0:3307'}", "line 5: http.listen: is the same as listen", "port of its own"},
	{minimal + "server_id: 0", "line 5: server_id:", "from 1 to 4294967295"},
	{minimal + "server_id: 4294967296", "line 5: server_id:", "from 1 to 4294967295"},
	{minimal + "heal: maybe", `line 5: heal: "maybe"`, "true or false"},
	{minimal + "log: {level: loud}", "line 5: log.level:", "debug, info"},
	{minimal + "spill_dir: ~/spill", "line 5: spill_dir:", "whole path"},
	{minimal + "limits:\n  spill: 1,5GB", "line 6: limits.spill:", "no separator"},
	{minimal + "limits:\n  spill: 1.024MB", "line 6: limits.spill:", "no separator"},
	{minimal + "limits:\n  spill: 99999999TB", "line 6: limits.spill:", "out of range"},
	{minimal + "limits:\n  memory: 64", "line 6: limits.memory:", "with its unit"},
	{minimal + "limits:\n  login_time: 10", "line 6: limits.login_time:", "10s"},

	{minimal + "accounts: [{password: s3cret}]", "line 5: accounts.user: is missing", "MASTER_USER"},
	{minimal + "accounts: [{user: a}]", "line 5: accounts.password: is missing", "empty password"},
	{minimal + "accounts: [{user: a, password_hash: s3cret}]", "line 5: accounts.password_hash:", "40 hexadecimal"},
	{minimal + "accounts:\n- {user: a, password: x}\n- {user: a, password: y}", "line 7: accounts.user:", "on line 6"},
	{minimal + "accounts: [{user: a, password: x, from: []}]", "line 5: accounts.from: is empty", "remove the key"},
	{minimal + "accounts: [{user: a, password: x, from: 10.0.%}]", "line 5: accounts.from:", "10.1.0.0/16"},
	{minimal + "accounts: [{user: a, password: x, ignores: scratch.%}]", "line 5: accounts.ignores:", "write * for %"},
	{minimal + "accounts: [{user: a, password: x, ignores: scratch}]", "line 5: accounts.ignores:", "database.table"},
	{minimal + "accounts:\n- user: a\n  ignores: [*.tmp]\n  password: x", "line 7: not valid YAML", "single quotes"},

	{minimal + "rules:\n- rows: [a.b]", "line 6: rules: a rule needs at or between", "explain"},
	{minimal + "rules:\n- at: f:4", "line 6: rules.rows: is missing", "each row"},
	{minimal + "rules:\n- {at: 'f:4', skip: false}", "line 6: rules.rows: is missing", "each row"},
	{minimal + "rules:\n- {at: f, skip: true}", "line 6: rules.at:", "FILE:OFFSET"},
	{minimal + "rules:\n- {at: 'f.0-detour-000001-4:9', skip: true}", "line 6: rules.at:", "stop's message"},
	{minimal + "rules:\n- {at: 'f:4', between: [a.b, a.c], rows: [a.b]}", "line 6: rules.between: contradicts at", "either"},
	{minimal + "rules:\n- {at: 'f:4', skip: true, rows: [a.b]}", "line 6: rules.skip: contradicts rows", "keep one"},
	{minimal + "rules:\n- {between: [a.b, a.c], skip: true}", "line 6: rules.skip: works only with at", "one event"},
	{minimal + "rules:\n- {between: [a.b], rows: [a.b]}", "line 6: rules.between: needs at least two", "list all"},
	{minimal + "rules:\n- {between: [a.b, a.b], rows: [a.b]}", "line 6: rules.between: lists a.b twice", "once"},
	{minimal + "rules:\n- {between: [a.b, a.c], rows: [a.B]}", "line 6: rules.rows: a.B is not listed", "letter case"},
	{minimal + "rules:\n- {between: [a.b, a.*], rows: [a.b]}", "line 6: rules.between:", "wildcard"},
	{minimal + "rules:\n- at: f:4\n  rows: a.b, a.c", "line 7: rules.rows:", "[shop.orders,"},
	{minimal + "rules:\n- {at: 'f:4', skip: true}\n- {at: 'f:4', rows: [a.b]}", "line 7: rules: the rule on line 6", "keep one"},
	{minimal + "rules:\n- {between: [a.b, a.c], rows: [a.b]}\n- {between: [a.c, a.b], rows: [a.c]}", "line 7: rules: the rule on line 6", "keep one"},

	{minimal + "data_dir:", "line 5: data_dir: has no value", "remove the key"},
	{minimal + "data_dir: ~/data", "line 5: data_dir:", "whole path"},
	{minimal + "datadir: data", "line 5: datadir: unknown key", "did you mean data_dir?"},
	{minimal + "archive: true", "line 5: archive: needs data_dir", "/var/lib/binlogmend"},
	{minimal + "archive: {keep: 1h}", "line 5: archive: needs data_dir", "/var/lib/binlogmend"},
	{stored + "archive: /var/binlogs", `line 6: archive: "/var/binlogs"`, "true or false"},
	{stored + "archive: {keep: 7}", "line 6: archive.keep:", "7d"},
	{stored + "archive: {keep: 0d}", "line 6: archive.keep:", "above 0"},
	{stored + "archive: {max_size: 10}", "line 6: archive.max_size:", "with its unit"},
	{stored + "archive: {retention: 1h}", "line 6: archive.retention: unknown key", "did you mean keep?"},
	{minimal + "witness: {address: db2, user: w, password: s3cret}", "line 5: witness: needs data_dir", "/var/lib/binlogmend"},
	{stored + "witness: db2:3306", "line 6: witness: expected lines", "address, user"},
	{stored + "witness: {user: w, password: s3cret}", "line 6: witness.address: is missing", "a replica of this proxy"},
	{stored + "witness: {address: db1, user: w, password: s3cret}", "line 6: witness.address: is the primary's", "a replica of this proxy"},
	{stored + "witness: {address: db2, password: s3cret}", "line 6: witness.user: is missing", "SELECT"},
	{stored + "witness: {address: db2, user: w}", "line 6: witness.password: is missing", "password_file"},
	{stored + "witness: {address: db2, user: w, password: '*" + secretHash + "'}", "line 6: witness.password: is a password's hash", "to the witness"},
	{stored + "witness: {address: db2, user: w, password: s3cret, wait: 5}", "line 6: witness.wait:", "5m"},
	{stored + "witness: {address: /db2.sock, user: w, password: s3cret, tls: true}", "line 6: witness.tls.server_name: is missing", "the witness's certificate"},
	{minimal + "accounts: [{user: a, queries: true, password_hash: '*" + secretHash + "'}]", "line 5: accounts.password_hash: is a password's hash", "queries: true"},
	{minimal + "accounts: [{user: a, queries: true, password: '*" + secretHash + "'}]", "line 5: accounts.password: is a password's hash", "the password itself"},
	{minimal + "accounts: [{user: a, queries: all, password: s3cret}]", "line 5: accounts.queries:", "true or false"},
	{minimal + "limits: {dumps: 0}", "line 5: limits.dumps:", "from 1 to 1000"},

	{minimal + "tls: {required: true}", "line 5: tls.cert: is missing", "remove tls"},
	{minimal + "tls: {cert: lines}", "line 5: tls.key: is missing", "private key"},
	{minimal + "tls: {cert: absent, key: lines}", "line 5: tls.cert: open", "may read"},
	{minimal + "tls: {cert: lines, key: lines}", "line 5: tls.cert: cannot be used with tls.key", "PEM"},
	{minimal + "tls: {cert: lines, key: '-----BEGIN s3cret'}", "line 5: tls.key: must name a file", "PEM"},
	{minimal + "  tls:", "line 5: primary.tls: is empty", "tls: true"},
	{minimal + "  tls: {ca: lines}", "line 5: primary.tls.ca: the file holds no certificate", "BEGIN CERTIFICATE"},
}

func TestRefusalsNameLineKeyAndFix(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "empty", "\n")
	write(t, dir, "lines", "[client]\npassword=s3cret\n")
	name := filepath.Join(dir, "my.yaml")
	for _, c := range refusals {
		_, err := Parse(name, []byte(c.text))
		if err == nil {
			t.Errorf("accepted:\n%s", c.text)
		} else if got := err.Error(); !strings.HasPrefix(got, name+": "+c.where) || !strings.Contains(got, c.fix) || strings.Contains(got, "s3cret") {
			t.Errorf("%s\ngave %s\nwant %s ... %s", c.text, got, c.where, c.fix)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(example(f))
	for _, c := range refusals {
		f.Add(c.text)
	}
	namesFile := regexp.MustCompile(`(?s)(_file|cert|key|ca)\b.*(/|\.\.|\\)`)
	name := filepath.Join(f.TempDir(), "my.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		if namesFile.MatchString(text) {
			t.Skip("could read a file outside the test's folder")
		}
		c, err := Parse(name, []byte(text))
		if err != nil {
			if !strings.HasPrefix(err.Error(), name+": line ") {
				t.Fatalf("an error without its place: %v", err)
			}
			return
		}
		if c.Primary.Address == "" || c.Primary.User == "" || c.ServerID == 0 || c.Limits.Memory < 1024 {
			t.Fatalf("accepted %+v", c)
		}
		for _, a := range c.Accounts {
			a.Ignores("a", "b")
		}
	})
}
