package testbed

import (
	"slices"
	"testing"

	"binlogmend/test/corpus"
)

func TestStatements(t *testing.T) {
	got := Statements("-- note\nDO 1;\nDELIMITER //\nBEGIN\n  DO 2;\nEND//\nDELIMITER ;\n\nDO 3")
	if want := []string{"DO 1", "BEGIN\n  DO 2;\nEND", "DO 3"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// With no proxy in between, a failure here is the harness's own.
func TestReplicaFollowsACapture(t *testing.T) {
	for _, f := range []Flavor{MariaDB, MySQL57, Legacy} {
		t.Run(string(f), func(t *testing.T) {
			t.Parallel()
			healthy := corpus.Get(t, "healthy")
			primary := StartCapture(t, f, healthy, true)
			primary.MustHold(t, healthy.Tables)

			replica := Start(t, f, Options{})
			Must(t, replica.Follow(primary.Addr, Origin))
			replica.MustCatchUp(t, primary)
			replica.MustHold(t, healthy.Tables)

			Must(t, replica.Reset())
			replica.MustHold(t, "")
		})
	}
}
