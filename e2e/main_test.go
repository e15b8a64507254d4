// Package e2e tests the binlogmend binary against real servers.
package e2e

import (
	"testing"

	"binlogmend/internal/testbed"
)

func TestMain(m *testing.M) {
	defer testbed.Cleanup()
	m.Run()
}
