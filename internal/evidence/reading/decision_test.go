package reading_test

import (
	"slices"
	"testing"

	"binlogmend/internal/evidence/reading"
)

// Any tables of rows come back from their Choices, and no other bytes lead outside the graph.
func FuzzChoices(f *testing.F) {
	f.Add([]byte{0, 0, 1, 2, 2})
	f.Add([]byte{5, 2, 1, 0})
	f.Add([]byte{5, 0xff, 0xff, 0xff, 0xff, 0x07, 1, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		var all, path reading.Graph
		for i, b := range data {
			for table := range int32(3) {
				all = append(all, reading.Row{Start: uint32(i), End: uint32(i + 1), Table: table})
			}
			path = append(path, all[3*i+int(b%3)])
		}
		for _, choice := range reading.Choices(data).Events() {
			if got, fits := choice.Follow(nil, all); fits && len(got) != len(data) {
				t.Errorf("%x reads %d rows as %v", choice, len(data), got)
			}
		}
		choices, events := reading.Choices{}.Add(300, path).Add(7, path), 0
		for distance, choice := range choices.Events() {
			got, fits := choice.Follow(nil, all)
			if distance != []uint64{300, 7}[events] || fits != (len(path) > 0) || !slices.Equal(got, path) {
				t.Errorf("event %d is at %d with %v, want %v", events, distance, got, path)
			}
			events++
		}
		if events != 2 || !choices.Valid(3) || choices[:len(choices)-1].Valid(3) || len(path) > 0 && choices.Valid(0) {
			t.Errorf("%x has %d events, or is judged wrongly", choices, events)
		}
	})
}
