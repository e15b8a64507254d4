package fix

import (
	"strconv"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/terminal"
)

// positionsName is the file that leads from old positions to new.
const positionsName = "positions.tsv"

// positions writes a line for each place between transactions.
type positions struct {
	buffered
	primary bool // there are relay logs, so lines also have the primary's position

	file, label string // the primary's latest file, and its name made safe for a table of text
}

func (p *positions) open(s *stage, primary bool) error {
	p.primary, p.buf = primary, append(p.buf, "file\told\tnew"...)
	if primary {
		p.buf = append(p.buf, "\tprimary"...)
	}
	p.buf = append(p.buf, '\n')
	return p.create(s, positionsName)
}

func (p *positions) add(file string, old, moved uint64, primary binlog.Position) {
	p.room(1 << 10)
	line := append(append(p.buf, file...), '\t')
	start := len(line)
	line = append(strconv.AppendUint(line, old, 10), '\t')
	if moved == old {
		line = append(line, line[start:len(line)-1]...)
	} else {
		line = strconv.AppendUint(line, moved, 10)
	}
	if p.primary {
		if primary.File != p.file {
			p.file, p.label = primary.File, terminal.Escape(primary.File)
		}
		line = append(append(append(line, '\t'), p.label...), ':')
		line = strconv.AppendUint(line, primary.Offset, 10)
	}
	p.buf = append(line, '\n')
}
