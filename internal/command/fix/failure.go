package fix

import (
	"errors"
	"io"

	"binlogmend/internal/stream/logfile"
)

// Failure stands in for the Result where nothing was written. Its JSON form is a public interface.
type Failure struct {
	Error string `json:"error"`
	// Place is where on disk, for a stop or a corrupt file.
	*logfile.Place
	Stop *Stopped `json:"stop,omitempty"`
}

// Stopped is a Stop in a Failure.
type Stopped struct {
	Reason   string   `json:"reason"`
	Position string   `json:"position"` // in the primary's binlog
	Tables   []string `json:"tables"`
}

// Failed describes an error of Run, or of what comes before it.
func Failed(err error) *Failure {
	f := &Failure{Error: err.Error()}
	if stop, ok := errors.AsType[*Stop](err); ok {
		f.Place, f.Stop = &stop.Place, &Stopped{stop.Refusal.Reason.String(), stop.Refusal.At.String(), []string{}}
		for _, table := range stop.Refusal.Tables {
			f.Stop.Tables = append(f.Stop.Tables, table.String())
		}
	} else if corrupt, ok := errors.AsType[*logfile.Error](err); ok {
		f.Place = &corrupt.Place
	}
	return f
}

// WriteText writes nothing: a person reads the error itself.
func (*Failure) WriteText(io.Writer) error { return nil }
