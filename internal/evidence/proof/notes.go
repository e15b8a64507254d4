package proof

import (
	"slices"
	"strings"
)

// notes tell the operator what was used and, if the statement is still open, what was missing.
func (p *proof) notes() []string {
	var keys, triggers, opaque, used []string
	for i, table := range p.Tables {
		if len(p.chains.keys[i]) > 0 {
			keys = append(keys, p.statement.Tables[i].Name.String())
		}
		for _, t := range table.Triggers {
			switch name := t.Table.Database + "." + t.Name; {
			case !p.fires:
			case p.understood(t.body()):
				triggers = append(triggers, name)
			default:
				opaque = append(opaque, name)
			}
		}
	}
	if len(triggers) > 0 {
		used = append(used, "the triggers "+strings.Join(triggers, ", "))
	}
	if len(keys) > 0 {
		used = append(used, "the unique keys of "+strings.Join(keys, ", "))
	}
	notes := []string{"evidence used: " + strings.Join(used, " and ")}
	if len(used) == 0 {
		notes[0] = "no trigger or unique key tells the tables apart"
	}
	if !p.statement.Open() {
		return notes
	}
	if len(opaque) > 0 {
		notes = append(notes, "branches, calls or tables that are not mapped hide the order of writes in "+strings.Join(opaque, ", "))
	}
	return append(notes, p.exceptions(len(triggers) > 0)...)
}

// exceptions names what weakened the evidence.
func (p *proof) exceptions(hasTriggers bool) (notes []string) {
	switch {
	case p.Replicated:
		notes = append(notes, "the statement ran on another server, whose triggers are not known")
	case !p.fires:
		notes = append(notes, "the rows may be only a part of their statement, so triggers prove nothing")
	case !hasTriggers:
	case p.outlivesFailure:
		notes = append(notes, "a table is not transactional, so a trigger may have failed after any row")
	case p.resume != resumesNever:
		notes = append(notes, "a stored program may have handled an error, so a trigger may have failed after any row")
	}
	if p.mayUndo {
		notes = append(notes, "beside a MyISAM table or a procedure that handles errors, InnoDB rows may have been rolled back, so their keys prove nothing")
	}
	if slices.ContainsFunc(p.Tables, (*Table).dependsOnOthers) {
		notes = append(notes, "with a foreign key or a MERGE table, even the order of equal rows matters")
	}
	return notes
}
