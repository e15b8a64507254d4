package config

import (
	"errors"
	"io/fs"
	"os"
	"regexp"
	"strings"
)

var (
	hashPattern = regexp.MustCompile(`^\*[0-9A-Fa-f]{40}$`)
	envName     = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)
	envSyntax   = regexp.MustCompile(`^\$\{\w+\}$`)
)

// password reads the one key of a section that gives its password.
func (s section) password() (password string, from value) {
	for _, key := range []string{"password", "password_file", "password_env", "password_hash"} {
		v := s.get(key)
		if !v.present() {
			continue
		}
		if from.present() {
			v.fail("contradicts " + from.key + ": keep one of them")
		}
		from = v
		switch key {
		case "password_file":
			password = v.secretFromFile()
		case "password_env":
			password = v.secretFromEnv()
		default:
			password = v.secret()
		}
	}
	if !from.present() {
		from = s.get("password")
		from.fail(`is missing: add password, password_file or password_env; for an empty password write password: ""`)
	}
	return password, from
}

// loginPassword is a password with which the proxy logs in to a server, for which a hash is no use.
func (s section) loginPassword(purpose string) string {
	password, from := s.password()
	if hashPattern.MatchString(password) {
		from.fail("is a password's hash, which cannot log in " + purpose + ": give the password itself")
	}
	return password
}

// secret refuses the unquoted forms in which YAML would cut a password short or drop it.
func (v value) secret() string {
	s := v.literal()
	if v.node.Style != 0 {
		return s
	}
	_, rest, _ := strings.Cut(v.file.line(v.node.Line), s+" #")
	switch {
	case isNull(v.node):
		v.fail(`has no value: put a password that starts with #, or is null or ~, in 'single quotes'; for an empty password write ""`)
	case rest != "" && rest[0] != ' ':
		v.fail("a space and # start a comment: put the password in 'single quotes', or a space after the #")
	case envSyntax.MatchString(s):
		v.fail("variables are not expanded: use password_env, or 'single quotes' if this is the password itself")
	}
	return s
}

// secretFromFile does not name a file that is missing, in case the value is the password itself.
func (v value) secretFromFile() string {
	raw, err := readFile(v.path())
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	s := strings.TrimRight(strings.Join(linesOf(raw), "\n"), "\n")
	switch {
	case err != nil:
		v.fail("cannot be read (" + err.Error() + "): name a file that this user may read; a relative path starts at the config's folder")
	case s == "":
		v.fail(`the file is empty: write the password into it; for an empty password write password: ""`)
	case strings.Contains(s, "\n"):
		v.fail("the file has several lines: it must hold the password alone")
	}
	return s
}

func (v value) secretFromEnv() string {
	name := v.text()
	s := strings.TrimRight(os.Getenv(name), "\r\n")
	switch {
	case s != "":
	case envName.MatchString(name):
		v.fail("the variable " + name + " is empty or not set: set it in this process's environment")
	default:
		v.fail("names no variable that is set: give the name alone, without $, such as PRIMARY_PASSWORD")
	}
	return s
}
