package testbed

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// StartDemo runs `binlogmend demo` with flags that keep it up, and gives what it prints, through the
// first line that holds until. When the test ends, the demo must end without an error at Ctrl-C.
func StartDemo(t testing.TB, until string, flags ...string) (printed string) {
	t.Helper()
	binary, err := Binary()
	Must(t, err)
	var problems strings.Builder
	demo := exec.Command(binary, append([]string{"demo"}, flags...)...)
	demo.Stderr = &problems
	output, err := demo.StdoutPipe()
	Must(t, err)
	Must(t, demo.Start())
	t.Cleanup(func() {
		_ = demo.Process.Signal(os.Interrupt) // if it has ended, Wait says how
		if err := demo.Wait(); err != nil || problems.Len() > 0 {
			t.Errorf("the demo ended with %v: %s", err, &problems)
		}
	})
	for lines := bufio.NewScanner(output); lines.Scan(); {
		printed += lines.Text() + "\n"
		if strings.Contains(lines.Text(), until) {
			return printed
		}
	}
	t.Fatalf("the demo printed no %q:\n%s", until, printed)
	return ""
}
