package stored

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The letters that a collation takes for another, each after the one that it equals.
var (
	inUTF8    = equalTo("aàáâãäåāăą", "cçćč", "dď", "eèéêëēėęě", "iìíîïīį", "nñńň", "oòóôõöōő", "rř", "sśşš", "tţť", "uùúûüūůűų", "yýÿ", "zźżž")
	inSwedish = equalTo("aàáâã", "cç", "eèéêë", "iìíîï", "nñ", "oòóôõ", "uùúû", "yüý", "å", "äæ", "ö")
)

func equalTo(classes ...string) map[rune]rune {
	letters := map[rune]rune{}
	for _, class := range classes {
		first, _ := utf8.DecodeRuneInString(class)
		for _, letter := range class {
			letters[letter], letters[unicode.ToUpper(letter)] = first, first
		}
	}
	return letters
}

// caseless are the orders that take A to Z for a to z wherever they stand. Others have letters of two characters, or a dotless i.
var caseless = strings.Fields(`general_ci general_nopad_ci unicode_ci unicode_520_ci bulgarian_ci english_ci estonian_ci german1_ci german2_ci
	hungarian_ci icelandic_ci latvian_ci persian_ci polish_ci romanian_ci slovenian_ci spanish_ci swedish_ci ukrainian_ci`)

func (c *Column) ignoresASCIICase() bool {
	charset, order, _ := strings.Cut(c.Collation, "_")
	keepsSomeApart := charset == "cp866" || charset == "latin7"
	return slices.Contains(caseless, order) && !keepsSomeApart && !slices.Contains(uncheckedCharsets, charset)
}

// foldAccents does for the common European letters what the default collations do. The result is no longer than the form.
func (c *Column) foldAccents(form []byte) []byte {
	_, order, _ := strings.Cut(c.Collation, "_")
	switch {
	case !slices.ContainsFunc(form, func(b byte) bool { return b >= utf8.RuneSelf }):
	case c.Collation == "latin1_swedish_ci":
		for i, b := range form {
			if letter, folds := inSwedish[rune(b)]; folds {
				form[i] = byte(letter)
			}
		}
	case strings.HasPrefix(c.Collation, "utf8") && (order == "general_ci" || order == "unicode_ci") && utf8.Valid(form):
		return append(form[:0], strings.Map(foldRune, string(form))...)
	}
	return form
}

func foldRune(r rune) rune {
	if letter, folds := inUTF8[r]; folds {
		return letter
	}
	if 'А' <= r && r <= 'Я' { // Cyrillic
		return unicode.ToLower(r)
	}
	return r
}
