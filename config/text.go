package config

import (
	"errors"
	"io"
	"regexp"
	"sort"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"
)

var (
	// Two values that YAML refuses without quotes, and that people paste
	// without them: a password's hash, and an IPv6 address in brackets.
	bareHash = regexp.MustCompile(`(?m)^([ -]*password(?:_hash)?:[ \t]+)(\*[0-9A-Fa-f]{40})([ \t]+#.*|[ \t]*)$`)
	bareIPv6 = regexp.MustCompile(`(?m)^( *(?:listen|address):[ \t]+)(\[[0-9A-Za-z.%]*:[0-9A-Za-z:.%]*\](?::\d+)?)([ \t]+#.*|[ \t]*)$`)

	lineEnd    = regexp.MustCompile(`\r\r\n|\r\n|\r|\n`)
	yamlPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	anchorName = regexp.MustCompile(`anchor '.*'`)
)

const syntaxFix = "on this line and in the setting before it, indent with plain spaces and write key: value with a plain space " +
	"(no tab or no-break space), and put a value with punctuation in 'single quotes'; save the file as UTF-8"

// parseTop gives the keys at the top of a file.
func parseTop(name string, raw []byte) (section, error) {
	f := &file{name: name, lines: linesOf(raw), aliased: map[*yaml.Node]bool{}}
	text := forYAML(f.lines)
	documents, err := parseYAML(text)
	switch {
	case err != nil:
		// The name of an unknown anchor may be a password that starts with a star.
		problem := anchorName.ReplaceAllString(yamlPrefix.ReplaceAllString(err.Error(), ""), "anchor")
		f.fail(firstBadLine(text, err), "", "not valid YAML ("+problem+"): "+syntaxFix)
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

// linesOf reads a text as any system saves it. DOS ends one with Ctrl-Z.
func linesOf(raw []byte) []string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), raw) // these decoders refuse nothing
	return lineEnd.Split(strings.TrimRight(string(text), "\x1a"), -1)
}

// forYAML allows what a config may hold though YAML refuses it: any bytes in a
// blank line or a line of comment, and the two bare values.
func forYAML(lines []string) string {
	var allowed []string
	for _, line := range lines {
		content := strings.TrimLeftFunc(line, invisible)
		if content == "" || content[0] == '#' {
			line = strings.Repeat(" ", len(line)-len(content)) + strings.ToValidUTF8(content, "?")
		}
		allowed = append(allowed, line)
	}
	text := bareHash.ReplaceAllString(strings.Join(allowed, "\n"), "$1'$2'$3")
	return bareIPv6.ReplaceAllString(text, "$1'$2'$3")
}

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

// firstBadLine finds the shortest start of the text that fails as the whole does.
// The library's own error often has no line, or that of the enclosing block.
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
