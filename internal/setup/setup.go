// Package setup makes from a config what every command reads and judges with,
// so that they all repair alike.
package setup

import (
	"sync/atomic"

	"binlogmend/config"
	"binlogmend/internal/evidence/decisions"
	"binlogmend/internal/evidence/schema"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/stream"
	"binlogmend/rewrite"
)

// Setup is a primary and the means to judge its transactions.
type Setup struct {
	Primary *primary.Server
	Log     primary.Log    // its binlog
	Source  *stream.Source // of the transactions in Log
	Judge   stream.Judge   // a copy may be given its own Observe

	DataDir
	Decisions *decisions.Store // with no data_dir, it only shares recent proofs among readers

	rules   atomic.Pointer[rewrite.Rules]
	listed  atomic.Pointer[[]rewrite.Rule]
	catalog *schema.Catalog
}

// Open makes no connection until one is needed.
func Open(cfg *config.Config) *Setup {
	s := &Setup{Primary: primary.New(target(cfg), cfg.Limits.Event)}
	s.Decisions = decisions.Open(cfg.DataDir)
	s.Log = s.openLog(cfg, s.Primary)
	s.Source = stream.NewSource(s.Log)
	s.catalog = schema.New(s.Primary, s.Log)
	s.Judge = stream.Judge{
		Storage:   &stream.Storage{Dir: cfg.SpillDir, MemoryLimit: cfg.Limits.Memory, SpillLimit: cfg.Limits.Spill},
		Decisions: s.Decisions.Reader,
		Rules:     s.rules.Load,
		Evidence:  func(from binlog.Position) stream.Evidence { return s.catalog.Evidence(from) },
	}
	s.Reload(cfg)
	return s
}

// Offline is the Judge for files when there is no config: by the bytes alone.
func Offline() stream.Judge {
	return stream.Judge{Storage: &stream.Storage{MemoryLimit: 32 << 20, SpillLimit: 1 << 62}}
}

// Reload takes over a config's rules, its schema_evidence and its login to the primary.
func (s *Setup) Reload(cfg *config.Config) {
	rules := make([]rewrite.Rule, len(cfg.Rules))
	for i, r := range cfg.Rules {
		rules[i] = rewrite.Rule{
			At:      rewrite.Position{File: r.File, Offset: r.Offset},
			Between: tables(r.Between), Rows: tables(r.Rows), Skip: r.Skip, Line: r.Line,
		}
	}
	s.rules.Store(rewrite.NewRules(rules...))
	s.listed.Store(&rules)
	s.catalog.SetOff(!cfg.SchemaEvidence)
	s.Decisions.SetSchemaOff(cfg.SchemaDistrusted || cfg.Primary.Address != "" && !cfg.SchemaEvidence)
	s.Primary.SetTarget(target(cfg))
	s.reloadBounds(cfg)
	s.Primary.SetDumpLimit(cfg.DumpLimit)
}

// TrustReaders says that all readers read Log, and no files, so that the evidence may learn of DDL from them.
func (s *Setup) TrustReaders() { s.catalog.TrustReaders() }

// Rules are those in force, in the order of the config.
func (s *Setup) Rules() []rewrite.Rule { return *s.listed.Load() }

// Close ends the connections that are kept between uses.
func (s *Setup) Close() {
	s.catalog.Close()
	s.Decisions.Close()
	s.Primary.Close()
	s.releaseDataDir()
}

func target(cfg *config.Config) wire.Target {
	p := cfg.Primary
	return wire.Target{Address: p.Address, User: p.User, Password: p.Password, TLS: p.TLS}
}

func tables(names []config.Table) []rewrite.Table {
	converted := make([]rewrite.Table, len(names))
	for i, name := range names {
		converted[i] = rewrite.Table(name)
	}
	return converted
}
