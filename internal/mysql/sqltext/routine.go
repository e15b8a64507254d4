package sqltext

import (
	"slices"
	"unicode"
)

// MayBeOneRoutine reports whether two names may be one routine's. MySQL compares
// those in utf8_general_ci, where a letter with an accent equals the one without.
func MayBeOneRoutine(a, b string) bool {
	return slices.EqualFunc([]rune(a), []rune(b), func(x, y rune) bool {
		return x > unicode.MaxASCII || y > unicode.MaxASCII || unicode.ToLower(x) == unicode.ToLower(y)
	})
}
