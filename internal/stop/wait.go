package stop

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// Cause is one word, for metrics, on why a replica has to wait.
type Cause string

// The causes of a Wait.
const (
	ForPrimary Cause = "primary" // it is away, refuses logins, or sends nothing
	ForDump    Cause = "dumps"   // others hold all of limits.dumps
	ForSchema  Cause = "schema"  // the evidence from the schema has not come
	ForWitness Cause = "witness" // twins are being settled
	ForDisk    Cause = "disk"    // a spill file or the store of decisions fails, or is slow
	ForReplica Cause = "replica" // it takes no data
	ForOther   Cause = "other"
)

// Causes lists them all.
var Causes = []Cause{ForPrimary, ForDump, ForSchema, ForWitness, ForDisk, ForReplica, ForOther}

// Wait is what holds up a stream for the time being.
type Wait struct {
	Cause  Cause
	Detail string // for the operator, with no row values
	Since  time.Time
}

// Waits collects what one stream is waiting for. The zero value is ready, and safe for concurrent use.
type Waits struct {
	mu   sync.Mutex
	open []*Wait
}

type waitsKey struct{}

// Watch gives a context under which Waiting reports to w.
func (w *Waits) Watch(ctx context.Context) context.Context {
	return context.WithValue(ctx, waitsKey{}, w)
}

// Waiting tells whoever watches ctx of a step that may take long, until done is called.
func Waiting(ctx context.Context, cause Cause, detail string) (done func()) {
	w, watched := ctx.Value(waitsKey{}).(*Waits)
	if !watched {
		return func() {}
	}
	wait := &Wait{Cause: cause, Detail: detail, Since: time.Now()}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open = append(w.open, wait)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.open = slices.DeleteFunc(w.open, func(other *Wait) bool { return other == wait })
	}
}

// Current gives the outermost wait, with the details of those inside it added.
func (w *Waits) Current() (wait Wait, waiting bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.open) == 0 {
		return Wait{}, false
	}
	wait = *w.open[0]
	for _, inner := range w.open[1:] {
		wait.Detail += ": " + inner.Detail
	}
	return wait, true
}

// Transient is an error that trying again may cure, with what the stream has to wait for meanwhile.
type Transient struct {
	Cause Cause
	Err   error
}

func (t *Transient) Error() string { return t.Err.Error() }
func (t *Transient) Unwrap() error { return t.Err }

// CauseOf gives the cause that an error names, or else the usual one.
func CauseOf(err error, usual Cause) Cause {
	if transient, ok := errors.AsType[*Transient](err); ok {
		return transient.Cause
	}
	return usual
}
