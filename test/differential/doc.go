// Package differential holds only tests: that evidence from the schema is never wrong.
//
// They run random and scripted tables, stored programs and statements on a real server,
// damage the server's binlog as the bug does, have the product repair it with that
// server as its primary, and compare the repair with the original.
//
//	go test ./test/differential -run Random -v -statements 10000 -seed 1
package differential
