package sqltext

import (
	"slices"
	"unicode"
)

// MayBeOneRoutine reports whether two names may be one routine's. MySQL compares
// those in utf8_general_ci, where a letter with an accent equals the one without.
func MayBeOneRoutine(a, b string) bool {
	return slices.EqualFunc([]rune(a), []rune(b), mayBeOneLetter)
}

func mayBeOneLetter(x, y rune) bool {
	low, high := min(x, y), max(x, y)
	switch {
	case x == y:
		return true
	case high <= unicode.MaxASCII:
		return unicode.ToLower(x) == unicode.ToLower(y)
	case low <= unicode.MaxASCII:
		return unicode.IsLetter(low) && unicode.Is(unicode.Latin, high)
	}
	return !unicode.Is(unicode.Lo, x) && !unicode.Is(unicode.Lo, y) // scripts with no letter case are compared exactly
}
