package config

import (
	"crypto/tls"
	"time"

	"gopkg.in/yaml.v3"
)

// Archive bounds the copy of the primary's binlog that is kept under data_dir.
type Archive struct {
	Keep    time.Duration // from when the archive finished a file
	MaxSize int64
}

// Witness is a replica of this proxy whose tables help to tell twins apart.
type Witness struct {
	Address        string // host:port, or the path of a socket
	User, Password string
	TLS            *tls.Config   // nil is off; if set, TLS is required and verified
	Wait           time.Duration // for which the stream is held before replicas are stopped
}

// parseArchive gives nil where there is to be none.
func parseArchive(v value, dataDir string) *Archive {
	archive := &Archive{Keep: 168 * time.Hour, MaxSize: 10 << 30}
	if v.empty() || v.node.Kind != yaml.ScalarNode {
		s := v.section()
		archive.Keep = s.get("keep").duration(archive.Keep)
		archive.MaxSize = s.get("max_size").size(archive.MaxSize)
	} else if !v.boolean(true) {
		return nil
	}
	if dataDir != "" {
		return archive
	}
	if !v.empty() {
		v.fail("needs data_dir: name a folder for it, such as /var/lib/binlogmend")
	}
	return nil
}

func parseWitness(v value, dataDir, primaryAddress string) *Witness {
	if v.empty() || v.switchedOff() {
		return nil
	}
	if dataDir == "" {
		v.fail("needs data_dir: name a folder for its decisions, such as /var/lib/binlogmend")
	}
	s := v.section()
	w := &Witness{
		Address: s.need("address", "add that of a replica of this proxy, such as db2:3306").serverAddress(),
		User:    s.need("user", "add an account of that replica that has SELECT and REPLICATION CLIENT").text(),
		Wait:    s.get("wait").duration(5 * time.Minute),
	}
	if w.Address == primaryAddress {
		s.get("address").fail("is the primary's: name a replica of this proxy, such as db2:3306")
	}
	w.Password = s.loginPassword("to the witness")
	w.TLS = parseServerTLS(s, w.Address)
	return w
}
