package detour

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"binlogmend/internal/mysql/binlog"
)

// Name says all that is needed to make a detour again. Replicas store it, so its form must stay readable.
//
//	mysql-bin.0-detour-000042-1183[-9f3a61c0]
//	          the true file's number, the true offset, the digest of any rules
//
// The ".0-" sorts it before every real file, should a replica ever take it for its executed position.
type Name struct {
	Start  binlog.Position // where the detour left the true file
	Digest uint32
}

const marker = ".0-detour-"

var namePattern = regexp.MustCompile(`^(.+)\.0-detour-([0-9]+)-([0-9]+)(?:-([0-9a-f]{8}))?$`)

func (n Name) String() string {
	dot := strings.LastIndexByte(n.Start.File, '.')
	name := fmt.Sprintf("%s%s%s-%d", n.Start.File[:max(dot, 0)], marker, n.Start.File[dot+1:], n.Start.Offset)
	if n.Digest != 0 {
		name += fmt.Sprintf("-%08x", n.Digest)
	}
	return name
}

// Parse reads a file name, and reports whether it is a detour's.
func Parse(file string) (Name, bool) {
	parts := namePattern.FindStringSubmatch(file)
	if parts == nil {
		return Name{}, false
	}
	offset, _ := strconv.ParseUint(parts[3], 10, 63) // a number out of range fails the comparison below
	digest, _ := strconv.ParseUint(parts[4], 16, 32)
	name := Name{binlog.Position{File: parts[1] + "." + parts[2], Offset: offset}, uint32(digest)}
	return name, name.String() == file
}
