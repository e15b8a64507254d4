package config

import (
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// file is a configuration being read. It keeps the first error, so that the
// code that reads keys need not stop after each one.
type file struct {
	name    string
	lines   []string
	aliased map[*yaml.Node]bool
	err     error
}

func (f *file) fail(line int, key, problem string) {
	if key != "" {
		key += ": "
	}
	if f.err == nil {
		f.err = fmt.Errorf("%s: line %d: %s%s", f.name, line, key, problem)
	}
}

func (f *file) line(number int) string {
	if number < 1 || number > len(f.lines) {
		return ""
	}
	return f.lines[number-1]
}

// value is what a key is set to. Scalars are read from their text, never
// through YAML's types, which would turn the password 0123 into 83.
type value struct {
	file *file
	key  string     // the whole path, such as primary.user
	node *yaml.Node // nil if the key is absent
	line int
}

func (v value) present() bool { return v.node != nil }

// empty holds for a key that is absent or has nothing after its colon.
func (v value) empty() bool { return v.node == nil || isNull(v.node) }

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func (v value) fail(problem string) { v.file.fail(v.line, v.key, problem) }

// refuse quotes the value's first word only: a badly indented line, which may
// hold a password, becomes part of the value above it.
func (v value) refuse(problem string) {
	if !v.present() {
		return
	}
	word, _, cut := strings.Cut(v.node.Value, " ")
	if cut {
		word += " ..."
	}
	v.fail(fmt.Sprintf("%.80q %s", word, problem))
}

func (v value) child(key string, node *yaml.Node, line int) value {
	if node != nil && node.Alias != nil {
		node = node.Alias
	}
	return value{file: v.file, key: key, node: node, line: line}
}

// list also takes one item without its dash or brackets.
func (v value) list() []value {
	if v.empty() {
		return nil
	}
	if v.node.Kind != yaml.SequenceNode {
		return []value{v}
	}
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = v.child(v.key, node, node.Line)
	}
	return items
}

// section is a value that holds keys.
type section struct {
	value
	values map[string]value
}

// section refuses keys that are unknown or given twice.
func (v value) section() section {
	s, known := section{v, map[string]value{}}, keysOf[v.key]
	if v.empty() {
		return s
	}
	if v.node.Kind != yaml.MappingNode {
		v.fail("expected lines of key: value, with a space after the colon; the keys here are " + strings.Join(known, ", "))
		return s
	}
	previous := ""
	for pair := range slices.Chunk(v.node.Content, 2) {
		key, line := pair[0].Value, pair[0].Line
		first, twice := s.values[key]
		switch {
		case twice:
			v.file.fail(line, first.key, fmt.Sprintf("is already set on line %d: keep one, or start a new item of a list with a dash", first.line))
		case slices.Contains(known, key):
			s.values[key] = v.child(s.pathOf(key), pair[1], line)
		case previous == "password" && v.node.Style == yaml.FlowStyle && isNull(pair[1]):
			s.values[previous].fail("a comma ends the value here: put it in 'single quotes'")
		default:
			word, fix := unknownKey(key, known)
			v.file.fail(line, strings.TrimSuffix(s.pathOf(word), "."), "unknown key: "+fix)
		}
		previous = key
	}
	return s
}

func (s section) pathOf(key string) string { return strings.TrimPrefix(s.key+"."+key, ".") }

func (s section) get(key string) value {
	if v, ok := s.values[key]; ok {
		return v
	}
	return s.child(s.pathOf(key), nil, s.line)
}

func (s section) need(key, fix string) value {
	v := s.get(key)
	if v.empty() {
		v.fail("is missing: " + fix)
	}
	return v
}
