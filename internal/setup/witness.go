package setup

import (
	"binlogmend/config"
	"binlogmend/internal/evidence/witness"
	"binlogmend/internal/evidence/witness/ask"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/stream/stretch"
)

// Witnesses pairs the primary with a replica, until release is called. It makes no connection yet. Progress may be nil.
func (s *Setup) Witnesses(replica wire.Target, progress func(from, at, to binlog.Position)) (w *witness.Witnesses, release func()) {
	server := primary.New(replica, 0)
	w = &witness.Witnesses{
		Primary: ask.Primary(s.Primary), Replica: ask.Replica(server), Name: replica.Address,
		Log: &stretch.Reader{Log: s.Log, Judge: s.Judge, Progress: progress},
	}
	return w, func() {
		w.Close()
		server.Close()
	}
}

// WitnessLog is the binlog as witnesses read it, for one goroutine.
func (s *Setup) WitnessLog() witness.Log { return &stretch.Reader{Log: s.Log, Judge: s.Judge} }

// WitnessTarget is the login to the config's witness.
func WitnessTarget(w *config.Witness) wire.Target {
	return wire.Target{Address: w.Address, User: w.User, Password: w.Password, TLS: w.TLS}
}
