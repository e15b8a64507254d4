package binlog

import (
	"fmt"
	"strings"
)

// Version is a server's version as one number: 5.1.45 is 50145. What is not known is 0.
type Version int

// ParseVersion reads the start of a text such as 5.1.45-log.
func ParseVersion(text string) Version {
	if own, prefixed := strings.CutPrefix(text, "5.5.5-1"); prefixed { // MariaDB 10 and later, in its greeting
		text = "1" + own
	}
	var major, minor, patch int
	if _, err := fmt.Sscanf(text, "%d.%d.%d", &major, &minor, &patch); err != nil {
		return 0
	}
	return Version(major*10000 + minor*100 + patch)
}

// IsMariaDB reports whether a version's text is that of MariaDB.
func IsMariaDB(text string) bool {
	lower := strings.ToLower(text)
	return strings.Contains(lower, "mariadb") || strings.Contains(lower, "-maria-")
}

// HasBug reports whether such a server is from before the fix of bug #56226, which came with 5.1.53 and 5.5.7.
func (v Version) HasBug() bool { return 50100 <= v && v < 50153 || 50400 <= v && v < 50507 }
