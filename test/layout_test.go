// Package test holds what only tests use. Its own tests are about the source as a whole.
package test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers are the product's folders from the top down. Imports point down this list or stay in a layer.
var layers = [][]string{
	{"cmd"},
	{"internal/command"},
	{"proxy"},
	{"internal/monitor", "internal/logging"},
	{"internal/setup"},
	{"internal/stream"},
	{"internal/evidence"},
	{"internal/primary"},
	{"config", "rewrite"},
	{"internal/evidence/reading"}, // pure, and so open to rewrite
	{"internal/stop"},
	{"internal/mysql", "internal/terminal"},
}

func within(pkg, folder string) bool { return strings.HasPrefix(pkg+"/", folder+"/") }

// layerOf takes the lowest layer that names a folder of the package, or gives -1.
func layerOf(pkg string) int {
	for i, folders := range slices.Backward(layers) {
		if slices.ContainsFunc(folders, func(folder string) bool { return within(pkg, folder) }) {
			return i
		}
	}
	return -1
}

// imports gives what each package of the binary imports from this module.
func imports(t *testing.T) map[string][]string {
	t.Helper()
	out, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "../cmd/binlogmend").Output()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		var own []string
		for _, path := range strings.Fields(line) {
			if pkg, ours := strings.CutPrefix(path, "binlogmend/"); ours {
				own = append(own, pkg)
			}
		}
		if strings.HasPrefix(line, "binlogmend/") {
			all[own[0]] = own[1:]
		}
	}
	if len(all["proxy"]) == 0 {
		t.Fatalf("go list shows no imports of package proxy:\n%s", out)
	}
	return all
}

func TestImportsPointDown(t *testing.T) {
	for pkg, imported := range imports(t) {
		if layerOf(pkg) < 0 {
			t.Errorf("the binary holds %s, which is in no layer", pkg)
		}
		for _, other := range imported {
			if layerOf(other) < layerOf(pkg) {
				t.Errorf("%s imports %s, which lies above it", pkg, other)
			}
			if within(pkg, "internal/mysql") && !within(other, "internal/mysql") {
				t.Errorf("%s imports %s, but MySQL's formats know nothing of this product", pkg, other)
			}
		}
	}
}
