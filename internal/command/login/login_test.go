package login

import (
	"maps"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestParseReplica(t *testing.T) {
	for text, want := range map[string]string{
		"root@db2:3307": "root db2:3307", "root@db2": "root db2:3310", "db2": "dba db2:3310", "root@[::1]": "root [::1]:3310",
		"a@b.org@db2:1": "a@b.org db2:1", "root@/run/my@2/sock": "root /run/my@2/sock", "./sock": "dba ./sock",
		"": "", "root@": "", "root@db2:x": "", "root@db2:0": "", "root@:3306": "", "root:hunter2@db2:3306": "", "root:hunter2/x@db2": "",
	} {
		target, err := ParseReplica(text, map[string]string{"user": "dba", "port": "3310"})
		if got := strings.TrimSpace(target.User + " " + target.Address); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error shows the password: %v", err)
		}
	}
}

func FuzzParseReplica(f *testing.F) {
	f.Add("root@[::1]:3306")
	f.Fuzz(func(t *testing.T, text string) {
		if target, err := ParseReplica(text, nil); err == nil && !strings.HasPrefix(target.User+"@"+target.Address, text) {
			t.Errorf("%q was read as %+v", text, target)
		}
	})
}

func TestParseOptionFile(t *testing.T) {
	got := ParseOptionFile("user=nobody\n[mysqld]\nport=1\n[Client] # all tools\r\nuser = dba # me\r\n;port=2\n" +
		"password=old\nno-beep\n!include /x\n[binlogmend]\npassword = \"a#b\\\"=\\sc\\d\"\n[mysqldump]\nuser=backup\n")
	if want := map[string]string{"user": "dba", "password": `a#b"= c\d`}; !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzParseOptionFile(f *testing.F) {
	f.Add("[client]\npassword='a#\\'b'\n")
	f.Fuzz(func(t *testing.T, text string) {
		escaped := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text)
		if got := ParseOptionFile(text + "\n[client]\npassword=\"" + escaped + "\"")["password"]; got != text && utf8.ValidString(text) {
			t.Errorf("%q was read as %q", text, got)
		}
	})
}
