package login

import "strings"

var optionEscapes = strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\r`, "\r", `\b`, "\b", `\s`, " ", `\"`, `"`, `\'`, `'`, `\\`, `\`)

// ParseOptionFile gives the settings in the groups [client] and [binlogmend] of a MySQL option file. The last of a name counts.
func ParseOptionFile(text string) map[string]string {
	settings, wanted := map[string]string{}, false
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(withoutComment(line))
		if group, isGroup := strings.CutPrefix(line, "["); isGroup {
			group = strings.ToLower(strings.Trim(group, " ]"))
			wanted = group == "client" || group == "binlogmend"
		} else if name, value, found := strings.Cut(line, "="); wanted && found && line[0] != ';' {
			value = strings.TrimSpace(value)
			if n := len(value); n >= 2 && value[0] == value[n-1] && (value[0] == '"' || value[0] == '\'') {
				value = value[1 : n-1]
			}
			settings[strings.TrimSpace(name)] = optionEscapes.Replace(value)
		}
	}
	return settings
}

// withoutComment cuts a line at the first number sign outside quotes.
func withoutComment(line string) string {
	var quote byte
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && quote != 0:
			i++
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && c == '#':
			return line[:i]
		}
	}
	return line
}
