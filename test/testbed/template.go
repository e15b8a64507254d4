package testbed

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// The replication account of every server and every proxy. Each server also has root, with no password.
const (
	User     = "repl"
	Password = "secret"
)

func (f Flavor) accountStatements() []string {
	identified := "IDENTIFIED BY"
	if f.isMySQL8() {
		identified = "IDENTIFIED WITH mysql_native_password BY"
	}
	return []string{
		"DELETE FROM mysql.user WHERE user = ''",
		"DELETE FROM mysql.db WHERE user = ''",
		"FLUSH PRIVILEGES",
		"DROP DATABASE IF EXISTS test",
		"DROP DATABASE IF EXISTS sys",
		"CREATE USER root@'%' " + identified + " ''",
		"GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION",
		"CREATE USER " + User + "@'%' " + identified + " '" + Password + "'",
		"GRANT REPLICATION SLAVE, REPLICATION CLIENT, SELECT, TRIGGER ON *.* TO " + User + "@'%'",
	}
}

// template returns a data directory to copy, making it on first use: copying is far quicker than initialising.
func (f Flavor) template() (string, error) {
	mysqld, err := f.Program("mysqld")
	if err != nil {
		return "", err
	}
	info, err := os.Stat(mysqld)
	if err != nil {
		return "", err
	}
	key := sha256.Sum256(fmt.Append(nil, mysqld, info.Size(), info.ModTime().Unix(), f.baseArgs(), f.accountStatements()))
	dir := filepath.Join(CacheDir(), "templates", fmt.Sprintf("%s-%x", f, key[:6]))
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return "", err
	}
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := f.makeTemplate(dir); err != nil {
		return "", fmt.Errorf("initialise %s: %w", f, err)
	}
	return dir, nil
}

func (f Flavor) makeTemplate(dir string) error {
	s, err := newServer(f, Options{})
	if err != nil {
		return err
	}
	defer s.Close()
	if err := f.initialise(s.DataDir); err != nil {
		return err
	}
	if err := s.Start(); err != nil {
		return err
	}
	if err := errors.Join(s.Exec(f.accountStatements()...), s.Stop()); err != nil {
		return err
	}
	// Each copy needs a UUID of its own.
	if err := os.RemoveAll(filepath.Join(s.DataDir, "auto.cnf")); err != nil {
		return err
	}
	draft := dir + ".draft"
	if err := errors.Join(os.RemoveAll(draft), os.CopyFS(draft, os.DirFS(s.DataDir))); err != nil {
		return err
	}
	return os.Rename(draft, dir)
}

func (f Flavor) initialise(dataDir string) error {
	name, args := "mysqld", append(f.baseArgs(), "--datadir="+dataDir)
	switch f {
	case MariaDB:
		name, args = "mysql_install_db", append(args, "--auth-root-authentication-method=normal")
	case Legacy, MySQL55, MySQL56:
		name, args = "mysql_install_db", append(args, "--force")
	default:
		args = append(args, "--initialize-insecure", "--skip-log-bin")
	}
	program, err := f.Program(name)
	if err != nil {
		return err
	}
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, out)
	}
	return nil
}
