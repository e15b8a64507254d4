package testbed

import (
	"sync"
	"testing"
)

// spares are the replicas that tests have given back.
var spares struct {
	sync.Mutex
	idle map[Flavor][]*Server
}

// Borrow is Start with no options, but reuses the replicas of earlier tests. The test must
// leave global variables as they were, and the package's TestMain must call Cleanup.
func Borrow(t testing.TB, f Flavor) *Server {
	t.Helper()
	Need(t, f)
	s := takeSpare(f)
	if s == nil {
		var err error
		s, err = Launch(f, Options{})
		Must(t, err)
	}
	t.Cleanup(func() {
		s.logFailure(t)
		if t.Failed() || s.Reset() != nil {
			s.Close()
			return
		}
		spares.Lock()
		defer spares.Unlock()
		if spares.idle == nil {
			spares.idle = map[Flavor][]*Server{}
		}
		spares.idle[f] = append(spares.idle[f], s)
	})
	return s
}

func takeSpare(f Flavor) *Server {
	spares.Lock()
	defer spares.Unlock()
	idle := spares.idle[f]
	if len(idle) == 0 {
		return nil
	}
	spares.idle[f] = idle[1:]
	return idle[0]
}

func closeSpares() {
	spares.Lock()
	defer spares.Unlock()
	for _, idle := range spares.idle {
		for _, s := range idle {
			s.Close()
		}
	}
	spares.idle = nil
}
