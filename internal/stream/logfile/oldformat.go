package logfile

import (
	"errors"
	"strings"

	"binlogmend/internal/mysql/binlog"
)

const oldestVersion = 50130

func unsupported(at Place, version string) *Error {
	return &Error{at, "its format is unsupported: MySQL " + version + " wrote it, and the oldest that can be read is that of 5.1.30. " +
		"Use that server's own mysqlbinlog"}
}

// blameOldFormat takes what looks like corruption for a format that was given up, if such a server wrote the file.
// Row events changed several times before 5.1.30, and the "drop" builds for telecoms numbered the types in their own way.
func blameOldFormat(err error, version string) error {
	number := binlog.ParseVersion(version)
	old := 50100 <= number && number < oldestVersion || strings.Contains(version, "-a_drop")
	if corrupt, ok := errors.AsType[*Error](err); ok && old && strings.HasPrefix(corrupt.Cause, corruptPrefix) {
		return unsupported(corrupt.Place, version)
	}
	return err
}

// notAFormat is the error for a first event that is no Format_description. Before 5.0 there were none: a Start event
// opened the first file after the server's start, no event the later ones, and log_pos was where an event starts.
func (s *events) notAFormat(h binlog.Event) error {
	const lastTypeOf41 = binlog.UserVarEvent
	bare := h.Type() <= lastTypeOf41 && h.LogPos() == binlog.FirstOffset
	if h.Type() == binlog.StartEvent && h.Size() <= windowSize {
		e, _ := s.event() // nil if it is cut short
		if version := binlog.WriterVersion(e); binlog.ParseVersion(version) != 0 {
			return unsupported(s.place(), version)
		}
	}
	if bare {
		return unsupported(s.place(), "4.0 or 4.1")
	}
	return s.corrupt("no Format_description of MySQL 5.0 or later stands here")
}
