package binlog

import "bytes"

// Query is a statement logged as text. Its slices point into the event.
//
//	thread (4)  seconds (4)  database size (1)  error (2)  status size (2)
//	status  database  0  text
type Query struct {
	Thread    uint32 // the connection that ran it
	Seconds   uint32 // how long it ran
	ErrorCode uint16
	Status    []byte
	Database  []byte
	Text      []byte
}

var errQuery = malformed("a Query that ends early")

// ParseQuery reads a Query event.
func ParseQuery(e Event, checksum bool) (Query, error) {
	c := NewCursor(e.Body(checksum))
	q := Query{Thread: uint32(c.Uint(4)), Seconds: uint32(c.Uint(4))}
	databaseSize := int(c.Byte())
	q.ErrorCode = uint16(c.Uint(2))
	q.Status = c.Bytes(int(c.Uint(2)))
	q.Database = c.Bytes(databaseSize)
	c.Byte()
	q.Text = c.Rest()
	if c.Short() {
		return Query{}, errQuery
	}
	return q, nil
}

// IsStandIn reports whether MariaDB sent this in place of an annotation. It is no statement.
// The comment is cut to the annotation's size.
func (q Query) IsStandIn() bool {
	comment := []byte("# Dummy event")
	return len(q.Text) > 0 && (bytes.HasPrefix(q.Text, comment) || bytes.HasPrefix(comment, q.Text))
}

// queryText is ParseQuery for the event path, which needs the text alone. It
// gives nil where ParseQuery fails.
func queryText(body []byte) []byte {
	const fixed = 13
	if len(body) < fixed {
		return nil
	}
	start := fixed + int(body[11]) + int(body[12])<<8 + int(body[8]) + 1
	if start > len(body) {
		return nil
	}
	return body[start:]
}

// Role is the part that an event plays in a transaction.
type Role byte

// The roles. RoleOther is the zero value.
const (
	RoleOther    Role = iota
	RoleBegin         // opens a transaction
	RoleEnd           // ends one
	RoleQuery         // any other statement logged as text
	RolePrefix        // belongs to the statement after it
	RoleTableMap      // defines a table id
	RoleRows          // uses one
	RoleFile          // is about the file: Format_description, Rotate or Stop

	roleInBody // the type does not tell
)

var roles = [256]Role{
	QueryEvent: roleInBody, MariaDBGTIDEvent: roleInBody, CompressedQueryEvent: RoleQuery,
	XidEvent: RoleEnd, XAPrepareEvent: RoleEnd,
	IntvarEvent: RolePrefix, RandEvent: RolePrefix, UserVarEvent: RolePrefix,
	BeginLoadEvent: RolePrefix, AppendBlockEvent: RolePrefix,
	GTIDEvent: RolePrefix, AnonymousGTIDEvent: RolePrefix, TaggedGTIDEvent: RolePrefix,
	RowsQueryEvent: RolePrefix, AnnotateRowsEvent: RolePrefix,
	TableMapEvent:  RoleTableMap,
	WriteRowsEvent: RoleRows, UpdateRowsEvent: RoleRows, DeleteRowsEvent: RoleRows,
	WriteRowsV2Event: RoleRows, UpdateRowsV2Event: RoleRows, DeleteRowsV2Event: RoleRows,
	// Rows in layouts that are not read here, but that start with the same id and flags:
	// those before 5.1.18, MySQL's partial JSON updates, and MariaDB's compressed ones.
	20: RoleRows, 21: RoleRows, 22: RoleRows, 39: RoleRows,
	166: RoleRows, 167: RoleRows, 168: RoleRows, 169: RoleRows, 170: RoleRows, 171: RoleRows,
	FormatEvent: RoleFile, RotateEvent: RoleFile, StopEvent: RoleFile,
}

// Role tells what part e plays. It is just small enough to be inlined, which the event path relies on.
func (e Event) Role(checksum bool) Role {
	if role := roles[e.Type()]; role != roleInBody {
		return role
	}
	return e.roleFromBody(checksum)
}

func (e Event) roleFromBody(checksum bool) Role {
	body := e.Body(checksum)
	if e.Type() == MariaDBGTIDEvent {
		// sequence (8)  domain (4)  flags (1): it stands for BEGIN unless flagged as standalone.
		if len(body) > 12 && body[12]&1 == 0 {
			return RoleBegin
		}
		return RolePrefix
	}
	// The match is exact: ROLLBACK TO ends nothing.
	switch text := queryText(body); {
	case string(text) == "BEGIN", bytes.HasPrefix(text, []byte("XA START ")):
		return RoleBegin
	case string(text) == "COMMIT", string(text) == "ROLLBACK",
		bytes.HasPrefix(text, []byte("XA COMMIT ")), bytes.HasPrefix(text, []byte("XA ROLLBACK ")):
		return RoleEnd
	}
	return RoleQuery
}
