package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"
)

var (
	// Two values that YAML refuses without quotes, and that people paste
	// without them: a password's hash, and an IPv6 address in brackets.
	bareHash = regexp.MustCompile(`(?m)^([ -]*password(?:_hash)?:[ \t]+)(\*[0-9A-Fa-f]{40})([ \t]+#.*|[ \t]*)$`)
	bareIPv6 = regexp.MustCompile(`(?m)^( *(?:listen|address):[ \t]+)(\[[0-9A-Za-z.%]*:[0-9A-Za-z:.%]*\](?::\d+)?)([ \t]+#.*|[ \t]*)$`)

	yamlLine     = regexp.MustCompile(`^yaml: (line \d+: )?`)
	lineKey      = regexp.MustCompile(`^[\s-]*([a-z_]+)\s*[:=]`)
	unspacedKey  = regexp.MustCompile(`^[\s-]*[a-z_]+(:\S|\s*=)`)
	oddSpace     = regexp.MustCompile(`^(- +)?([a-z_]+:|-) *[^\PZ ]`) // where YAML needs a plain one
	specialValue = regexp.MustCompile("(:\\s+|- |[\\[,]\\s*)[*&!%@`|>]")
)

// parseTop gives the keys at the top of a file.
func parseTop(name string, raw []byte) (section, error) {
	f := &file{name: name, aliased: map[*yaml.Node]bool{}}
	f.lines = strings.Split(decode(raw), "\n")
	f.checkCharacters()
	if f.err != nil {
		return section{}, f.err
	}
	text := bareHash.ReplaceAllString(strings.Join(f.lines, "\n"), "$1'$2'$3")
	text = bareIPv6.ReplaceAllString(text, "$1'$2'$3")
	documents, err := parseYAML(text)
	switch {
	case err != nil:
		f.failSyntax(text, err)
	case len(documents) == 0:
		f.fail(1, "", "the file sets nothing: start from config.example.yaml")
	case len(documents) > 1:
		f.fail(documents[1].Line, "", "a second YAML document starts here: remove the --- before it")
	}
	if f.err != nil {
		return section{}, f.err
	}
	f.noteAliases(documents[0])
	top := value{file: f, node: documents[0], line: documents[0].Line}.section()
	return top, f.err
}

// decode undoes what editors do to a text: UTF-16, a byte order mark, and other systems' line ends.
func decode(raw []byte) string {
	if text, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), raw); err == nil {
		raw = text
	}
	raw = bytes.TrimRight(raw, "\x1a") // the end-of-file mark of DOS
	return strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(string(raw))
}

// checkCharacters names what cannot be seen in an editor, or removes it where it means nothing.
func (f *file) checkCharacters() {
	for i, line := range f.lines {
		content := strings.TrimLeftFunc(line, invisible)
		indent := line[:len(line)-len(content)]
		switch {
		case content == "" || content[0] == '#':
			f.lines[i] = strings.Repeat(" ", len(indent)) + strings.ToValidUTF8(content, "?")
		case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
			f.fail(i+1, "", "the text is not UTF-8: save the file as UTF-8")
		case strings.Contains(indent, "\t"):
			f.fail(i+1, "", "the line is indented with a tab: YAML needs spaces")
		case strings.Trim(indent, " ") != "":
			f.fail(i+1, "", "the line starts with a no-break space or another invisible character: indent it with plain spaces")
		case oddSpace.MatchString(content):
			f.fail(i+1, "", "a no-break space follows the colon or dash, as in text copied from a web page: type a plain space")
		case strings.HasPrefix(content, "```"):
			f.fail(i+1, "", "the line is a Markdown fence, copied with the text: remove each line that starts with ```")
		}
	}
}

func invisible(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

// hidden is a character that looks like a plain space, or like nothing. The joiners are part of some scripts.
func hidden(r rune) bool { return invisible(r) && r != ' ' && !unicode.Is(unicode.Join_Control, r) }

// parseYAML gives the documents that are not empty.
func parseYAML(text string) (documents []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) == 1 && !isNull(document.Content[0]) {
			documents = append(documents, document.Content[0])
		}
	}
}

// failSyntax explains an error of the YAML library, which names no line or
// that of the enclosing block, and quotes a password that starts with a star.
func (f *file) failSyntax(text string, err error) {
	problem := yamlLine.ReplaceAllString(err.Error(), "")
	number := firstBadLine(text, err)
	line, key := f.line(number), ""
	if m := lineKey.FindStringSubmatch(line); m != nil && sectionOf(m[1]) != "" {
		key = m[1]
	}
	if strings.Contains(problem, "anchor") {
		problem = "a value that starts with * refers to an anchor"
	}
	fix := "check the indentation, the space after each colon, and that quotes and brackets are closed"
	switch {
	case unspacedKey.MatchString(line):
		fix = "write key: value, with a colon and a space"
	case unspacedKey.MatchString(f.line(number - 1)):
		number, key, fix = number-1, "", "write key: value, with a colon and a space"
	case strings.HasPrefix(key, "password") || specialValue.MatchString(line) || strings.Contains(line, `\`):
		fix = "check the indentation, and put the value in 'single quotes'"
	}
	f.fail(number, key, "not valid YAML ("+problem+"): "+fix)
}

// firstBadLine finds the shortest start of the text that fails as the whole does.
func firstBadLine(text string, whole error) int {
	lines := strings.SplitAfter(text, "\n")
	return sort.Search(len(lines), func(n int) bool {
		_, err := parseYAML(strings.Join(lines[:n], ""))
		return err != nil && err.Error() == whole.Error()
	})
}

func (f *file) noteAliases(node *yaml.Node) {
	if node.Alias != nil {
		f.aliased[node.Alias] = true
	}
	for _, child := range node.Content {
		f.noteAliases(child)
	}
}
