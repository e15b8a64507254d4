// Package config turns a YAML file into a checked Config. An error names the
// file, the line, the key and the fix, and never holds a password.
package config

import (
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	defaultListen = "0.0.0.0:3307"
	maxFileSize   = 16 << 20
)

// Config is a whole configuration, with defaults filled in and secrets and certificates read.
type Config struct {
	Listen         string
	ServerID       uint32 // random if the file sets none
	Primary        Primary
	Accounts       []Account   // may be empty: only serving needs one
	TLS            *tls.Config // towards replicas; nil is off
	RequireTLS     bool
	HTTPListen     string // empty is off
	SchemaEvidence bool
	Rules          []Rule
	Heal           bool
	SpillDir       string
	Limits         Limits
	Log            Log
	DumpLimit      int      // limits.dumps; 0 stands for the default
	DataDir        string   // for decisions and the archive; empty stores nothing
	Archive        *Archive // nil is off
	Witness        *Witness // nil is off
	// SchemaDistrusted is set by schema_evidence: false alone, where SchemaEvidence is also false for want of a primary.
	SchemaDistrusted bool
	Path             string // absolute, of the file that Load read; empty otherwise
}

// Primary is the server whose binlog is mended.
type Primary struct {
	Address        string // host:port, or the path of a socket
	User, Password string
	TLS            *tls.Config // nil is off; if set, TLS is required and verified
}

// Limits bound what replicas and the primary can make the process spend. Sizes are in bytes.
type Limits struct {
	Connections int
	LoginTime   time.Duration
	LoginPacket int64
	StallTime   time.Duration // for which a replica may take no byte
	Event       int64
	Memory      int64 // for held transactions, in the whole process
	Feed        int64 // the window of live events that replicas share
	Spill       int64
}

// Log is how the process logs.
type Log struct {
	JSON  bool
	Level slog.Level
}

// Default is the configuration of a file that sets nothing. It has no primary and no account.
func Default() *Config {
	return &Config{
		Listen: defaultListen,
		// Far above the ids that people choose, and still positive in a signed column.
		ServerID:       1<<30 + rand.Uint32N(1<<30),
		SchemaEvidence: true,
		SpillDir:       os.TempDir(),
		Limits: Limits{
			Connections: 1000,
			LoginTime:   10 * time.Second,
			LoginPacket: 64 << 10,
			StallTime:   10 * time.Minute,
			Event:       1<<30 + 1<<20, // the largest max_allowed_packet, and room for headers
			Memory:      32 << 20,
			Feed:        8 << 20,
			Spill:       64 << 30,
		},
	}
}

// Load reads and checks a file.
func Load(path string) (*Config, error) {
	top, err := loadTop(path)
	if err != nil {
		return nil, err
	}
	c, err := parse(top, true)
	if err != nil {
		return nil, err
	}
	c.Path, err = filepath.Abs(path)
	return c, err
}

// LoadOffline is Load for work on files, where there may be no primary. Without one, SchemaEvidence is false.
func LoadOffline(path string) (*Config, error) {
	top, err := loadTop(path)
	if err != nil {
		return nil, err
	}
	return parse(top, top.get("primary").present())
}

// Parse checks the text of the file called name. Relative paths in it start at that file's folder.
func Parse(name string, text []byte) (*Config, error) {
	top, err := parseTop(name, text)
	if err != nil {
		return nil, err
	}
	return parse(top, true)
}

func loadTop(path string) (section, error) {
	text, err := readFile(path)
	if err != nil {
		return section{}, fmt.Errorf("read the config: %w", err)
	}
	return parseTop(path, text)
}

func parse(top section, hasPrimary bool) (*Config, error) {
	c := Default()
	c.Listen, c.HTTPListen = listeners(top)
	c.ServerID = uint32(top.get("server_id").integer(int64(c.ServerID), 1, math.MaxUint32))
	if hasPrimary {
		c.Primary = parsePrimary(top.need("primary", "add it, with address, user and password"))
	}
	c.Accounts = parseAccounts(top.get("accounts"))
	c.TLS, c.RequireTLS = parseReplicaTLS(top.get("tls"))
	trusted := top.get("schema_evidence").boolean(c.SchemaEvidence)
	c.SchemaEvidence, c.SchemaDistrusted = trusted && hasPrimary, !trusted
	c.Rules = parseRules(top.get("rules"))
	c.Heal = top.get("heal").boolean(c.Heal)
	if dir := top.get("spill_dir"); dir.present() {
		c.SpillDir = dir.path()
	}
	if dir := top.get("data_dir"); dir.present() {
		c.DataDir = dir.path()
	}
	c.Archive = parseArchive(top.get("archive"), c.DataDir)
	c.Witness = parseWitness(top.get("witness"), c.DataDir, c.Primary.Address)
	limits := top.get("limits").section()
	c.Limits.parse(limits)
	c.DumpLimit = int(limits.get("dumps").integer(0, 1, 1000))
	c.Log = parseLog(top.get("log"))
	if top.file.err != nil {
		return nil, top.file.err
	}
	return c, nil
}

// Listeners reads only listen and http.listen, so that whoever asks a running
// proxy for its status needs no access to its secrets.
func Listeners(path string) (listen, http string, err error) {
	top, err := loadTop(path)
	if err != nil {
		return "", "", err
	}
	listen, http = listeners(top)
	return listen, http, top.file.err
}

func listeners(top section) (listen, http string) {
	listen = top.get("listen").listenAddress(defaultListen, "3307")
	web := top.get("http").section().get("listen")
	http = web.listenAddress("", "9307")
	if http == listen && !strings.HasSuffix(http, ":0") {
		web.fail("is the same as listen: give it a port of its own, such as 127.0.0.1:9307")
	}
	return listen, http
}

func parsePrimary(v value) Primary {
	s := v.section()
	p := Primary{
		Address: s.need("address", "add the primary's, such as db1:3306").serverAddress(),
		User:    s.need("user", "add an account of the primary that has REPLICATION SLAVE").text(),
	}
	p.Password = s.loginPassword("to the primary")
	p.TLS = parseServerTLS(s, p.Address)
	return p
}

func (l *Limits) parse(s section) {
	l.Connections = int(s.get("connections").integer(int64(l.Connections), 1, 1_000_000))
	l.LoginTime = s.get("login_time").duration(l.LoginTime)
	l.LoginPacket = s.get("login_packet").size(l.LoginPacket)
	l.StallTime = s.get("stall_time").duration(l.StallTime)
	l.Event = s.get("event").size(l.Event)
	l.Memory = s.get("memory").size(l.Memory)
	l.Feed = s.get("feed").size(l.Feed)
	l.Spill = s.get("spill").size(l.Spill)
}

func parseLog(v value) Log {
	s := v.section()
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError}
	return Log{
		JSON:  choose(s.get("format"), false, map[string]bool{"text": false, "json": true}, "text or json"),
		Level: choose(s.get("level"), slog.LevelInfo, levels, "debug, info, warn or error"),
	}
}

// readFile is bounded, so that a binlog or a device given by mistake is refused at once.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than 16 MiB, so it is not the right file", path)
	}
	return text, err
}
