package sqltext

import "strings"

// A doubled quote holds under any sql_mode, so text can never end its literal.
var literalEscaper = strings.NewReplacer(`'`, `''`, `\`, `\\`, "\x00", `\0`, "\n", `\n`, "\r", `\r`, "\x1a", `\Z`)

// Literal quotes text as a string, on one line.
func Literal(text string) string { return "'" + literalEscaper.Replace(text) + "'" }

var likeEscaper = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`)

// EscapeLike gives the LIKE pattern that matches only this text.
func EscapeLike(text string) string { return likeEscaper.Replace(text) }
