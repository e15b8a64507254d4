package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

func openTerminal(t *testing.T) (screen, device *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = screen.Close() })
	testbed.Must(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	testbed.Must(t, err)
	device, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	testbed.Must(t, err)
	return screen, device
}

// The other tests of scan and fix see that a pipe gets no bar.
func TestAProgressBarOnATerminal(t *testing.T) {
	t.Parallel()
	binary, err := testbed.Binary()
	testbed.Must(t, err)
	for _, args := range [][]string{{"scan"}, {"fix", "--out", t.TempDir()}} {
		screen, device := openTerminal(t)
		cmd := exec.CommandContext(t.Context(), binary, append(args, corpus.Get(t, "healthy").Dir)...)
		cmd.Stderr, cmd.Env = device, append(os.Environ(), "TERM=xterm", "GORACE=atexit_sleep_ms=0")
		stdout, err := cmd.Output()
		testbed.Must(t, err)
		testbed.Must(t, device.Close())
		drawn, _ := io.ReadAll(screen) // a closed terminal ends with an error
		if !strings.Contains(string(drawn), "100% [####") || !strings.HasSuffix(string(drawn), "\r\x1b[K") || strings.Contains(string(stdout), "%") {
			t.Errorf("%s drew %q, and printed %q", args[0], drawn, stdout)
		}
	}
}
