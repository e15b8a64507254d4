// Package browser tests the status page in a real Chromium, against the binlogmend binary.
package browser

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"binlogmend/test/testbed"
)

func TestMain(m *testing.M) {
	defer testbed.Cleanup()
	m.Run()
}

// tab is a browser with one page.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu      sync.Mutex
	console []string
}

func newTab(t *testing.T) *tab {
	path, err := exec.LookPath("chromium")
	if err != nil || testing.Short() {
		t.Skip("needs chromium on the PATH, and no -short")
	}
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WSURLReadTimeout(testbed.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // without which it does not start as root
	})
	ctx, closeBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b, messages := &tab{t: t, ctx: ctx}, chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			b.mu.Lock()
			b.console = append(b.console, message.String())
			b.mu.Unlock()
		}
	})
	t.Cleanup(func() { closeTab(); closeBrowser(); listening.Wait() })
	b.do(chromedp.EmulateViewport(1200, 800))
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testbed.Patience)
	defer cancel()
	testbed.Must(b.t, chromedp.Do(ctx, steps...))
}

// value runs JavaScript, and gives the value of its last expression as text.
func (b *tab) value(script string) string {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testbed.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[string](fmt.Sprintf("Promise.resolve(eval(%q)).then(String)", script), chromedp.EvalAwaitPromise))
	testbed.Must(b.t, err)
	return value
}

func (b *tab) want(script, want string) {
	b.t.Helper()
	if got := b.value(script); got != want {
		b.t.Errorf("%s is %q, want %q", script, got, want)
	}
}

// text is what a reader sees in an element.
func (b *tab) text(selector string) string {
	b.t.Helper()
	return b.value(fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ""`, selector))
}

// await waits until an element shows all the parts.
func (b *tab) await(selector string, parts ...string) {
	b.t.Helper()
	lacks := func(part string) bool { return !strings.Contains(b.text(selector), part) }
	if err := testbed.Poll(selector, func() (bool, error) { return !slices.ContainsFunc(parts, lacks), nil }); err != nil {
		b.t.Fatalf("%v to show %q; the page has:\n%.3000s\nand the console %q", err, parts, b.text("body"), b.takeConsole())
	}
}

func (b *tab) takeConsole() (messages []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	messages, b.console = b.console, nil
	return messages
}

func (b *tab) wantQuietConsole() {
	b.t.Helper()
	if messages := b.takeConsole(); len(messages) > 0 {
		b.t.Errorf("the console has %q", messages)
	}
}

// photograph saves what the window shows into the folder that BINLOGMEND_SCREENSHOTS names, if it is set.
func (b *tab) photograph(name string) {
	b.t.Helper()
	if dir := os.Getenv("BINLOGMEND_SCREENSHOTS"); dir != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		testbed.Must(b.t, err)
		testbed.Must(b.t, os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o644))
	}
}
