// Package differential holds only a test: that evidence from the schema is never wrong.
//
// It makes random tables, stored programs and statements on a real server, damages
// the server's binlog as the bug does, has the product repair it with that server
// as its primary, and compares the repair with the original.
//
//	go test ./internal/differential -v -statements 10000 -seed 1
package differential
