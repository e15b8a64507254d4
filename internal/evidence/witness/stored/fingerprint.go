package stored

import (
	"encoding/binary"
	"hash/maphash"
)

// Fingerprint stands for some values, in this process. Its seeds are random, so no data can aim at a collision.
type Fingerprint [3]uint32

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// Record is the forms of some columns of one row.
type Record struct {
	data []byte // for each: its form, then its size plus one (4), or 0 for NULL
	ends []int
}

// Reset empties the record and keeps its memory.
func (r *Record) Reset() { r.data, r.ends = r.data[:0], r.ends[:0] }

// Add appends the next column's form.
func (r *Record) Add(form []byte) { r.end(append(r.data, form...), len(form)+1) }

// AddNull appends a NULL.
func (r *Record) AddNull() { r.end(r.data, 0) }

func (r *Record) end(data []byte, mark int) {
	r.data = binary.LittleEndian.AppendUint32(data, uint32(mark))
	r.ends = append(r.ends, len(r.data))
}

// Form gives the nth column's.
func (r *Record) Form(n int) (form []byte, null bool) {
	end := r.ends[n] - 4
	mark := int(binary.LittleEndian.Uint32(r.data[end:]))
	return r.data[end-max(mark-1, 0) : end], mark == 0
}

// HasNull reports whether any column is NULL.
func (r *Record) HasNull() bool {
	for n := range r.ends {
		if _, null := r.Form(n); null {
			return true
		}
	}
	return false
}

// Fingerprint is equal for records with equal forms.
func (r *Record) Fingerprint() Fingerprint {
	a, b := maphash.Bytes(seeds[0], r.data), maphash.Bytes(seeds[1], r.data)
	return Fingerprint{uint32(a), uint32(a >> 32), uint32(b)}
}
