// Package proof removes the readings of a statement that its schema rules out.
//
// The triggers become a machine that accepts each sequence of rows which they
// allow, and the unique keys become chains that the rows must not break. One
// pass takes all readings through both. Wherever something is not understood,
// or not remembered, more sequences are allowed: the true reading always stays.
//
// The package does no I/O.
package proof

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"binlogmend/internal/evidence/reading"
)

// Narrow removes the readings of s that cannot have happened under schema, and
// notes what it used and lacked. The only error is that of ctx.
func Narrow(ctx context.Context, s *reading.Statement, schema *Schema) error {
	if why := unusable(s, schema); why != "" {
		Lacking(s, why)
		return nil
	}
	setting := newSetting(s, schema)
	if setting.traits()&unlogs != 0 {
		Lacking(s, "a stored program sets sql_log_bin")
		return nil
	}
	p := &proof{setting: setting, rows: newRows(s)}
	err := p.narrow(ctx)
	if err != nil && ctx.Err() == nil {
		Lacking(s, err.Error())
		return nil
	}
	return err
}

// proof is the work on one statement.
type proof struct {
	*setting
	rows   *rows
	chains *chains
}

var (
	errTooRich = errors.New("the triggers nest too richly to follow")
	errNoPath  = errors.New("it allows none of the readings, so it may have been changed with sql_log_bin off")
)

// narrow leaves the rows of all paths, or those of one if all have the same effect. An error says why it left all.
func (p *proof) narrow(ctx context.Context) error {
	if p.rows == nil {
		return errTooMany
	}
	p.chains = newChains(p.setting, p.rows)
	ordinary, err := p.search(ctx, p.setting, nil)
	if err != nil {
		return err
	}
	if ordinary == nil {
		return p.whyNoPath(ctx)
	}
	var doubted []string
	for _, d := range p.doubts() {
		other, err := p.search(ctx, d.setting, ordinary.chosen)
		if err != nil {
			return err
		}
		if other == nil {
			continue
		}
		if other.differs && !ordinary.differs {
			doubted = append(doubted, d.note)
		}
		ordinary.possible.addAll(other.possible)
	}
	if ordinary.differs || len(doubted) > 0 {
		p.rows.keep(ordinary.possible)
	} else {
		p.rows.keep(ordinary.chosen)
	}
	p.statement.Notes = slices.Concat(p.statement.Notes, p.notes(), doubted)
	return nil
}

// whyNoPath proves nothing from a doubt alone: DDL that was not logged explains such rows as well.
func (p *proof) whyNoPath(ctx context.Context) error {
	for _, d := range p.doubts() {
		other, err := p.search(ctx, d.setting, nil)
		if err != nil {
			return err
		}
		if other != nil {
			return errors.New("the rows do not follow the triggers: " + d.note)
		}
	}
	return errNoPath
}

// search gives nil if a setting allows no reading. Where it meets a bound, it tries again with fewer facts.
func (p *proof) search(ctx context.Context, setting *setting, chosen rowSet) (*outcome, error) {
	machine := newMachine(setting)
	if machine == nil {
		return nil, errTooRich
	}
	for _, memory := range []int{maxFacts, 1} {
		s := &search{setting: setting, machine: machine, rows: p.rows, chains: p.chains, memory: memory, outcome: newOutcome(setting, p.rows, chosen)}
		found, err := s.run(ctx)
		switch {
		case errors.Is(err, errTooMany):
			continue
		case !found:
			return nil, err
		}
		return s.outcome, nil
	}
	return nil, errTooMany
}

// Lacking notes why the schema proves nothing about s.
func Lacking(s *reading.Statement, why string) {
	s.Notes = append(s.Notes, "no evidence from the schema: "+why)
}

func unusable(s *reading.Statement, schema *Schema) string {
	for i, t := range schema.Tables {
		if len(t.Columns) != len(s.Tables[i].Columns) {
			return fmt.Sprintf("%s has %d columns on the primary and %d in the binlog", s.Tables[i].Name, len(t.Columns), len(s.Tables[i].Columns))
		}
		if _, known := engines[strings.ToLower(t.Engine)]; !known {
			return fmt.Sprintf("how the engine of %s (%s) logs its rows is not known", s.Tables[i].Name, t.Engine)
		}
	}
	return ""
}
