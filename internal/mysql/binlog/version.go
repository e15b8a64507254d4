package binlog

import (
	"regexp"
	"strconv"
	"strings"
)

// Version is a server's version as one number: 5.1.45 is 50145. What is not known is 0.
type Version int

// ParseVersion reads the start of a text such as 5.1.45-log.
func ParseVersion(text string) Version {
	if own, prefixed := strings.CutPrefix(text, "5.5.5-1"); prefixed { // MariaDB 10 and later, in its greeting
		text = "1" + own
	}
	numbers := versionNumbers.FindStringSubmatch(text)
	if numbers == nil {
		return 0
	}
	version := 0
	for _, digits := range numbers[1:] {
		n, _ := strconv.Atoi(digits) // they are digits
		version = version*100 + min(n, 99)
	}
	return Version(version)
}

var versionNumbers = regexp.MustCompile(`^(\d+)\.(\d+)\.(\d+)`)

// IsMariaDB reports whether a version's text is that of MariaDB.
func IsMariaDB(text string) bool {
	lower := strings.ToLower(text)
	return strings.Contains(lower, "mariadb") || strings.Contains(lower, "-maria-")
}

// HasBug reports whether such a server is from before the fix of bug #56226, which came with 5.1.53 and 5.5.7.
func (v Version) HasBug() bool { return 50100 <= v && v < 50153 || 50400 <= v && v < 50507 }
