// Package e2e tests the binlogmend binary against real servers.
package e2e

import (
	"flag"
	"runtime"
	"strconv"
	"testing"

	"binlogmend/test/testbed"
)

func TestMain(m *testing.M) {
	defer testbed.Cleanup()
	// These tests mostly wait for servers, so more of them than cores run at once. -parallel overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(min(3*runtime.GOMAXPROCS(0), 12))); err != nil {
		panic(err)
	}
	m.Run()
}
