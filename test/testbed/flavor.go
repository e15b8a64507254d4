// Package testbed runs real database servers and the binlogmend binary on
// loopback, for tests, benchmarks and soak runs.
//
// Launch, LaunchCapture, LaunchProxy and the plain methods return errors. Their
// counterparts Start, StartCapture, StartProxy and Must... take a testing.TB,
// fail the test, and clean up after it.
package testbed

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Flavor is a kind of server.
type Flavor string

// The flavors. Tests must run on the first two, and use the others where they are installed.
const (
	MariaDB Flavor = "mariadb"
	MySQL57 Flavor = "mysql57"
	Legacy  Flavor = "mysql51" // a server with the bug
	MySQL55 Flavor = "mysql55"
	MySQL56 Flavor = "mysql56"
	MySQL80 Flavor = "mysql80"
	MySQL84 Flavor = "mysql84"
)

// variable names the environment variable that holds the flavor's install folder.
func (f Flavor) variable() string {
	return map[Flavor]string{
		MariaDB: "BINLOGMEND_MARIADB", Legacy: "BINLOGMEND_LEGACY_MYSQL",
		MySQL55: "BINLOGMEND_MYSQL55", MySQL56: "BINLOGMEND_MYSQL56", MySQL57: "BINLOGMEND_MYSQL57",
		MySQL80: "BINLOGMEND_MYSQL80", MySQL84: "BINLOGMEND_MYSQL84",
	}[f]
}

func (f Flavor) required() bool { return f == MariaDB || f == MySQL57 }

func (f Flavor) isMySQL8() bool { return f == MySQL80 || f == MySQL84 }

// CacheDir holds installed servers and template data directories.
func CacheDir() string {
	if dir := os.Getenv("BINLOGMEND_CACHE"); dir != "" {
		return dir
	}
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "binlogmend")
}

// Home is the flavor's install folder, whether or not it exists.
func (f Flavor) Home() string {
	if home := os.Getenv(f.variable()); home != "" {
		return home
	}
	if f == MariaDB {
		return "/usr"
	}
	return filepath.Join(CacheDir(), string(f))
}

// Program finds one of the flavor's programs by its MySQL name, such as mysqld or mysqlbinlog.
func (f Flavor) Program(name string) (string, error) {
	if f == MariaDB {
		renamed := map[string]string{
			"mysqld": "mariadbd", "mysql": "mariadb", "mysqlbinlog": "mariadb-binlog",
			"mysqldump": "mariadb-dump", "mysql_install_db": "mariadb-install-db",
		}
		name = cmp.Or(renamed[name], name)
	}
	for _, dir := range []string{"bin", "sbin", "libexec", "scripts"} {
		if path, err := exec.LookPath(filepath.Join(f.Home(), dir, name)); err == nil {
			return path, nil
		}
	}
	fix := "set " + f.variable() + " to its install folder"
	if f.required() {
		fix = "run `make test-deps`, or " + fix
	}
	return "", fmt.Errorf("%s is not installed (no %s in %s): %s", f, name, f.Home(), fix)
}

// Installed tells whether the flavor's server can be started.
func (f Flavor) Installed() bool {
	_, err := f.Program("mysqld")
	return err == nil
}

// find returns the first of the paths under Home that exists, or "".
func (f Flavor) find(paths ...string) string {
	for _, path := range paths {
		path = filepath.Join(f.Home(), path)
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// baseArgs make a small server that does not wait for the disk. The template is made with them too.
func (f Flavor) baseArgs() []string {
	args := []string{
		"--no-defaults", "--basedir=" + f.Home(), "--skip-name-resolve", "--character-set-server=latin1",
		"--max-allowed-packet=128M", "--key-buffer-size=1M", "--default-time-zone=+00:00", "--sql-mode=",
		"--loose-performance-schema=OFF", "--loose-sync-frm=0",
		"--loose-innodb-buffer-pool-size=16M", "--loose-innodb-log-file-size=4M", "--loose-innodb-log-buffer-size=2M",
		"--loose-innodb-flush-log-at-trx-commit=2", "--loose-innodb-doublewrite=0", "--loose-innodb-use-native-aio=0",
		"--loose-innodb-read-io-threads=1", "--loose-innodb-write-io-threads=1", "--loose-innodb-purge-threads=1",
		"--loose-innodb-buffer-pool-load-at-startup=0", "--loose-innodb-buffer-pool-dump-at-shutdown=0",
		"--loose-innodb-stats-persistent=0",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	if plugins := f.find("lib/mysql/plugin", "lib/plugin"); plugins != "" {
		args = append(args, "--plugin-dir="+plugins)
	}
	switch f {
	case MariaDB:
		return append(args, "--mysql56-temporal-format=0", "--debug-no-sync", "--aria-pagecache-buffer-size=2M")
	case Legacy:
		// It answers an INSERT before it unlocks the table, and until then other connections would not see the row.
		args = append(args, "--concurrent-insert=0")
		if f.HasInnoDBPlugin() {
			args = append(args, "--ignore-builtin-innodb", "--plugin-load=innodb=ha_innodb_plugin.so")
		}
		return args
	}
	if messages := f.find("share/mysql/english", "share/english"); messages != "" {
		args = append(args, "--lc-messages-dir="+filepath.Dir(messages))
	}
	return append(args, "--secure-file-priv=", "--loose-mysqlx=OFF", "--loose-mysql-native-password=ON",
		"--loose-sync-master-info=0", "--loose-sync-relay-log=0", "--loose-sync-relay-log-info=0")
}

// HasInnoDBPlugin tells whether a 5.1 server has the InnoDB plugin. Without it ADD INDEX
// copies the table, and only a comment or a column rename brings on the bug.
func (f Flavor) HasInnoDBPlugin() bool {
	return f.find("lib/mysql/plugin/ha_innodb_plugin.so", "lib/plugin/ha_innodb_plugin.so") != ""
}
