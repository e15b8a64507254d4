package deploy

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"binlogmend/config"
	"binlogmend/test/testbed"
)

func TestHAProxy(t *testing.T) {
	run(t, tool(t, "haproxy"), "-c", "-dW", "-f", "haproxy/haproxy.cfg") // -dW makes warnings fail
}

func TestAlertRules(t *testing.T) {
	promtool := tool(t, "promtool")
	run(t, promtool, "check", "rules", "prometheus/alerts.yaml")
	run(t, promtool, "test", "rules", "prometheus/alerts_test.yaml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "prometheus/alerts.yaml"), -1) {
		wantAll(t, read(t, "prometheus/alerts_test.yaml"), alert[1])
		wantAll(t, read(t, "../docs/monitoring.md"), alert[1])
	}
}

func TestSystemdUnit(t *testing.T) {
	analyze := tool(t, "systemd-analyze")
	installed, err := os.Executable() // it wants the program to exist
	testbed.Must(t, err)
	unit := strings.ReplaceAll(read(t, "systemd/binlogmend.service"), "/usr/bin/binlogmend", installed)
	// A line that it does not understand is only a warning.
	if out := run(t, analyze, "verify", write(t, t.TempDir(), "binlogmend.service", unit)); strings.Contains(out, "binlogmend") {
		t.Error(out)
	}
}

func TestCompose(t *testing.T) {
	var file struct {
		Services map[string]struct {
			Environment map[string]string
			Volumes     []string
		}
	}
	testbed.Must(t, yaml.Unmarshal([]byte(read(t, "compose/compose.yaml")), &file))
	for name := range file.Services["binlogmend"].Environment {
		t.Setenv(name, "from "+name)
	}
	t.Run("config", func(t *testing.T) {
		c, err := config.Load("compose/config.yaml")
		testbed.Must(t, err)
		if c.Primary.Password != "from PRIMARY_PASSWORD" || c.Listen != "0.0.0.0:3307" || c.HTTPListen != "0.0.0.0:9307" {
			t.Errorf("got %+v", c)
		}
		if volumes := file.Services["binlogmend"].Volumes; c.Archive == nil || !slices.Contains(volumes, "data:"+c.DataDir) {
			t.Errorf("the archive %+v in %s is on none of %s", c.Archive, c.DataDir, volumes)
		}
	})
	t.Run("docker-compose", func(t *testing.T) {
		out := run(t, tool(t, "docker-compose"), "--file", "compose/compose.yaml", "config")
		wantAll(t, out, "read_only: true", "from REPLICA_PASSWORD")
	})
}
