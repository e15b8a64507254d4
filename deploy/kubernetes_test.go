package deploy

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dustin/go-humanize"
	"gopkg.in/yaml.v3"

	"binlogmend/config"
	"binlogmend/test/testbed"
)

type podSpec struct {
	Containers []struct {
		Ports []struct {
			Name   string
			Number int `yaml:"containerPort"`
		}
		Mounts []struct {
			Name string
			Path string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
	}
	Volumes []struct {
		Projected struct {
			Sources []struct {
				Secret struct{ Items []struct{ Key, Path string } }
			}
		}
	}
}

type volumeClaim struct {
	Metadata struct{ Name string }
	Spec     struct {
		Resources struct{ Requests struct{ Storage string } }
	}
}

// The config must load from the folder that a pod would see, listen where the pod says, and store on the pod's own claim.
func TestKubernetesConfigFitsItsPod(t *testing.T) {
	var set struct {
		Spec struct {
			Template struct{ Spec podSpec }
			Claims   []volumeClaim `yaml:"volumeClaimTemplates"`
		}
	}
	var secret struct {
		Data map[string]string `yaml:"stringData"`
	}
	testbed.Must(t, yaml.Unmarshal([]byte(read(t, "kubernetes/statefulset.yaml")), &set))
	testbed.Must(t, yaml.Unmarshal([]byte(read(t, "kubernetes/secret.yaml")), &secret))
	pod, dir := set.Spec.Template.Spec, t.TempDir()
	for _, source := range pod.Volumes[0].Projected.Sources {
		for _, item := range source.Secret.Items {
			if _, exists := secret.Data[item.Key]; exists {
				write(t, dir, item.Path, "from "+item.Key)
			}
		}
	}
	c, err := config.Load(write(t, dir, "config.yaml", read(t, "kubernetes/config.yaml")))
	testbed.Must(t, err)
	addresses := map[string]string{}
	for _, port := range pod.Containers[0].Ports {
		addresses[port.Name] = fmt.Sprint("0.0.0.0:", port.Number)
	}
	if c.Primary.Password != "from primary-password" || c.Listen != addresses["mysql"] || c.HTTPListen != addresses["http"] {
		t.Errorf("got %+v for a pod with %v", c, addresses)
	}

	claim, mountedAt := set.Spec.Claims[0], ""
	for _, mount := range pod.Containers[0].Mounts {
		if mount.Name == claim.Metadata.Name {
			mountedAt = mount.Path
		}
	}
	size, err := humanize.ParseBytes(claim.Spec.Resources.Requests.Storage)
	testbed.Must(t, err)
	if filepath.Dir(c.DataDir) != mountedAt || c.Archive == nil || c.Archive.MaxSize >= int64(size) {
		t.Errorf("the archive %+v in %s does not fit a claim of %d bytes at %q", c.Archive, c.DataDir, size, mountedAt)
	}
}

func TestKustomization(t *testing.T) {
	t.Setenv("KUBECONFIG", os.DevNull)
	out := run(t, tool(t, "kubectl"), "kustomize", "kubernetes")
	wantAll(t, out, "kind: StatefulSet", "kind: Service", "kind: Secret", "kind: PodDisruptionBudget", "image: registry.example.com/")
	if n := strings.Count(out, "name: binlogmend-") - strings.Count(out, "name: binlogmend-pods"); n != 2 {
		t.Errorf("the generated ConfigMap is named %d times, want by itself and by the pod:\n%s", n, out)
	}
}

func TestAnAPIServerAcceptsTheManifests(t *testing.T) {
	kubectl, login := tool(t, "kubectl"), startAPIServer(t)
	ask := func(args ...string) string { return run(t, kubectl, slices.Concat(login, args)...) }
	testbed.Eventually(t, "the API server to start", func() bool {
		return exec.Command(kubectl, slices.Concat(login, []string{"create", "namespace", "strict"})...).Run() == nil
	})
	ask("label", "namespace", "strict", "pod-security.kubernetes.io/warn=restricted")
	out := ask("apply", "--namespace=strict", "--validate=strict", "--warnings-as-errors", "--kustomize=kubernetes")
	if n := strings.Count(out, " created"); n != 6 {
		t.Errorf("created %d objects, want 6:\n%s", n, out)
	}
}

// startAPIServer gives the options with which kubectl reaches it, and no other cluster.
func startAPIServer(t *testing.T) []string {
	etcd, server, dir := tool(t, "etcd"), tool(t, "kube-apiserver"), t.TempDir()
	store, address, token := "http://"+testbed.FreeAddress(), testbed.FreeAddress(), rand.Text()
	host, port, _ := net.SplitHostPort(address)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testbed.Must(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	testbed.Must(t, err)
	keyFile := write(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})))

	background(t, etcd, "--data-dir="+filepath.Join(dir, "etcd"), "--log-level=error",
		"--listen-client-urls="+store, "--advertise-client-urls="+store, "--listen-peer-urls=http://"+testbed.FreeAddress())
	background(t, server, "--etcd-servers="+store, "--cert-dir="+dir, "--bind-address="+host, "--secure-port="+port,
		"--advertise-address="+host, "--endpoint-reconciler-type=none", "--authorization-mode=RBAC",
		"--token-auth-file="+write(t, dir, "tokens", token+",admin,1,system:masters\n"),
		"--service-account-issuer=test", "--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile)
	return []string{
		"--kubeconfig=" + os.DevNull, "--cache-dir=" + dir, "--server=https://" + address,
		"--certificate-authority=" + filepath.Join(dir, "apiserver.crt"), "--token=" + token,
	}
}

// background runs a program until the test ends.
func background(t *testing.T, program string, args ...string) {
	var log strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &log
	testbed.Must(t, cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("%s:\n%.4000s", program, log.String())
		}
	})
}
