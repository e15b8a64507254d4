package deploy

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

// Some sandboxes refuse podman's own, higher limits.
var lowLimits = []string{"--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"}

type podman struct {
	t             *testing.T
	path, runtime string
}

func (p podman) command(args ...string) *exec.Cmd {
	return exec.Command(p.path, append([]string{"--runtime", p.runtime}, args...)...)
}

func (p podman) run(args ...string) string {
	p.t.Helper()
	var problems strings.Builder
	cmd := p.command(args...)
	cmd.Stderr = &problems
	out, err := cmd.Output()
	if err != nil {
		p.t.Fatalf("%s: %v\n%s%s", cmd, err, out, &problems)
	}
	return strings.TrimSpace(string(out))
}

// name gives a fresh name for an image or a container, which a command removes after the test.
func (p podman) name(remove ...string) string {
	name := "binlogmend-test-" + strings.ToLower(rand.Text())
	p.t.Cleanup(func() { _ = p.command(append(remove, name)...).Run() })
	return name
}

// builder makes an image that needs no registry. It is all but empty: the
// volumes bring in this machine's Go, with its modules and compiled packages.
func (p podman) builder() (image string, volumes []string) {
	t, dir := p.t, p.t.TempDir()
	root, archive := filepath.Join(dir, "root"), filepath.Join(dir, "root.tar")
	write(t, root, "etc/ssl/certs/ca-certificates.crt", "")
	write(t, root, "tmp/.keep", "")
	run(t, "tar", "-C", root, "-cf", archive, ".")
	create := []string{"import", "--quiet", "--change=ENV GOPROXY=off", "--change=ENV PATH=" + run(t, "go", "env", "GOROOT") + "/bin"}
	for name, mode := range map[string]string{"GOROOT": "ro", "GOMODCACHE": "ro", "GOCACHE": "rw"} {
		folder := run(t, "go", "env", name)
		volumes = append(volumes, "--volume="+folder+":"+folder+":"+mode)
		create = append(create, "--change=ENV "+name+"="+folder)
	}
	image = p.name("rmi", "--force")
	// The cached steps of a build inherit the label, and are removed by it.
	create = append(create, "--change=LABEL "+image+"=1")
	t.Cleanup(func() { _ = p.command("image", "prune", "--force", "--filter=label="+image).Run() })
	for _, step := range [][]string{
		append(create, archive, image),
		slices.Concat([]string{"run", "--rm", "--pull=never", "--network=none"}, lowLimits, volumes, []string{image, "go", "version"}),
	} {
		if out, err := p.command(step...).CombinedOutput(); err != nil {
			t.Skipf("podman cannot run containers here: podman %s: %v\n%s", step[0], err, out)
		}
	}
	return image, volumes
}

// build runs the manual's two commands. It adds only what lets them work with no registry and in a sandbox.
func (p podman) build() (plain, withHealthCheck string) {
	builder, volumes := p.builder()
	run(p.t, "go", "list", "-deps", "../cmd/binlogmend") // fetches any module that is missing
	offline := slices.Concat([]string{"--pull-never", "--network=none", "--build-arg=BUILDER=localhost/" + builder}, lowLimits, volumes)
	plain, withHealthCheck = p.name("rmi", "--force"), p.name("rmi", "--force")
	p.run(slices.Concat([]string{"build", "--tag", plain, "--build-arg=VERSION=1.2.3"}, offline, []string{".."})...)
	p.run(slices.Concat([]string{"build", "--tag", withHealthCheck, "--build-arg=VERSION=1.2.3", "--format", "docker"}, offline, []string{".."})...)
	return plain, withHealthCheck
}

func TestReplicationThroughTheImage(t *testing.T) {
	testbed.Need(t, testbed.MariaDB)
	p := podman{t, tool(t, "podman"), tool(t, "runc")}
	image, withHealthCheck := p.build()
	health := strings.Fields(p.run("inspect", "--format={{range slice .HealthCheck.Test 2}}{{.}} {{end}}", withHealthCheck))

	capture := corpus.Get(t, "merged-bulk")
	primary := testbed.StartCapture(t, testbed.MariaDB, capture, false)
	replica := testbed.Start(t, testbed.MariaDB, testbed.Options{})
	address, dir := testbed.FreeAddress(), t.TempDir()
	testbed.Must(t, os.Chmod(dir, 0o755))
	// With so little memory, the transactions must go through the spill folder.
	write(t, dir, "config.yaml", fmt.Sprintf("listen: %s\nhttp: {listen: %s}\nlimits: {memory: 1KiB}\ndata_dir: /var/lib/binlogmend\n%s",
		address, testbed.FreeAddress(), testbed.Config(primary.Addr)))
	confined := slices.Concat(lowLimits, []string{
		"--pull=never", "--network=host", "--read-only", "--read-only-tmpfs=false", "--cap-drop=all",
		"--security-opt=no-new-privileges", "--volume=" + dir + ":/etc/binlogmend:ro",
	})
	container := p.name("rm", "--force", "--volumes")
	p.run(slices.Concat([]string{"run", "--detach", "--name=" + container}, confined, []string{image})...)
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := p.command("logs", container).CombinedOutput()
			t.Logf("the container's log:\n%s", log)
		}
	})
	inside := func(args ...string) *exec.Cmd {
		return p.command(slices.Concat([]string{"exec", container, "binlogmend"}, args)...)
	}
	testbed.Eventually(t, "the health check to pass", func() bool { return inside(health...).Run() == nil })

	testbed.Must(t, replica.Follow(address, testbed.Origin))
	replica.MustCatchUp(t, primary)
	replica.MustHold(t, capture.Tables)
	wantAll(t, p.run("exec", container, "binlogmend", "check", "--config", "/etc/binlogmend/config.yaml"), "/spill is writable")
	testbed.Eventually(t, "the archive to fill", func() bool {
		status, _ := inside("status", "--json", "--config", "/etc/binlogmend/config.yaml").Output()
		return strings.Contains(string(status), `"from": "`+testbed.Origin.String())
	})
	if got := strings.Fields(p.run("top", container, "user", "capeff")); !slices.Equal(got[len(got)-2:], []string{"65532", "none"}) {
		t.Errorf("user and capabilities: %s", got)
	}

	p.run("stop", container)
	log, _ := p.command("logs", container).CombinedOutput()
	wantAll(t, string(log), "version=1.2.3", "msg=ended")
	out, err := p.command(slices.Concat([]string{"run", "--rm"}, confined, []string{image}, health)...).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "refused") {
		t.Errorf("with no proxy running, the health check gave %v: %s", err, out)
	}
}
