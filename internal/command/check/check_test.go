package check

import (
	"crypto/x509"
	"testing"
	"time"

	"binlogmend/config"
)

func TestVersions(t *testing.T) {
	for version, want := range map[string]Verdict{
		"5.0.96": Failed, "5.1.29-rc": Failed, "5.1.30": Passed, "5.1.52-community-log": Passed,
		"5.5.0-m2": Passed, "5.5.6-rc": Passed, "5.5.7-rc": Remark,
		"5.1.53": Remark, "5.7.20-log": Remark, "10.11.6-MariaDB": Remark, "": Remark,
	} {
		if got := judgeVersion(version); got.Verdict != want {
			t.Errorf("%q gave %v", version, got)
		}
	}
}

func TestServerIDs(t *testing.T) {
	for _, c := range []struct {
		own, primary uint32
		want         Verdict
	}{{9, 1, Passed}, {9, 0, Failed}, {1, 1, Failed}, {3, 1, Failed}} {
		if got := judgeServerIDs(c.own, c.primary, []uint32{2, 3}); got.Verdict != c.want {
			t.Errorf("%+v gave %v", c, got)
		}
	}
}

func TestRoom(t *testing.T) {
	bounds := &config.Archive{MaxSize: 10 << 30}
	for _, c := range []struct {
		free, used int64
		bounds     *config.Archive
		want       Verdict
	}{
		{11 << 30, 0, bounds, Passed}, {9 << 30, 0, bounds, Warning}, {2 << 30, 9 << 30, bounds, Passed},
		{1 << 30, 0, nil, Passed}, {1 << 20, 0, nil, Warning}, {0, 10 << 30, bounds, Warning},
	} {
		if got := judgeRoom("data", c.free, c.used, c.bounds); got.Verdict != c.want {
			t.Errorf("%+v gave %v", c, got)
		}
	}
}

func TestCertificateDates(t *testing.T) {
	start := time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)
	certificate := &x509.Certificate{NotBefore: start, NotAfter: start.AddDate(0, 0, 100)}
	for day, want := range map[int]Verdict{-1: Failed, 1: Passed, 69: Passed, 71: Warning, 101: Failed} {
		if got := judgeCertificate("tls.cert", certificate, start.AddDate(0, 0, day)); got.Verdict != want {
			t.Errorf("day %d gave %v", day, got)
		}
	}
}
