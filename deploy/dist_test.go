package deploy

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestPackagesHoldAWorkingProgram(t *testing.T) {
	dpkg, dir := tool(t, "dpkg-deb"), t.TempDir()
	if runtime.GOOS != "linux" || exec.Command("git", "ls-files", "--error-unmatch", "../go.mod").Run() != nil {
		t.Skip("needs Linux and a git checkout")
	}
	t.Setenv("ARCHS", runtime.GOARCH)
	t.Setenv("VERSION", "v1.2.3")
	t.Setenv("DIST", dir)
	run(t, "../scripts/dist.sh")
	t.Chdir(dir)
	tarball, deb := "binlogmend_1.2.3_linux_"+runtime.GOARCH, "binlogmend_1.2.3_"+runtime.GOARCH+".deb"
	wantAll(t, run(t, "sha256sum", "--check", "SHA256SUMS"), tarball+".tar.gz", deb)

	run(t, "tar", "-xf", tarball+".tar.gz")
	wantAll(t, run(t, filepath.Join(tarball, "binlogmend"), "version"), "binlogmend 1.2.3 ")
	wantAll(t, read(t, filepath.Join(tarball, "THIRD-PARTY-LICENSES")), "== Go\n", "== github.com/go-mysql-org/go-mysql\n")

	run(t, dpkg, "--extract", deb, "root")
	wantAll(t, run(t, dpkg, "--field", deb), "Version: 1.2.3\n", "Architecture: "+runtime.GOARCH)
	wantAll(t, read(t, "root/etc/binlogmend/config.yaml"), "\nspill_dir: /var/cache/binlogmend #", "\ndata_dir: /var/lib/binlogmend ", "\narchive:")
	wantAll(t, read(t, "root/lib/systemd/system/binlogmend.service"), "\nStateDirectory=binlogmend\n", "\nCacheDirectory=binlogmend\n")
	wantAll(t, run(t, dpkg, "--info", deb, "conffiles"), "/etc/binlogmend/config.yaml") // so that an upgrade keeps it
	run(t, "root/usr/bin/binlogmend", "demo")
	for line := range strings.Lines(read(t, "root/lib/systemd/system/binlogmend.service")) {
		if command, found := strings.CutPrefix(line, "ExecReload=/usr/bin/binlogmend"); found {
			wantAll(t, run(t, "root/usr/bin/binlogmend", strings.Fields(strings.ReplaceAll(command, " /", " root/"))...), "is valid")
		} else if manual, found := strings.CutPrefix(line, "Documentation=file:"); found {
			read(t, "root"+strings.TrimSpace(manual))
		}
	}
}
