package trial

import (
	"binlogmend/internal/evidence/witness/fit"
	"binlogmend/internal/evidence/witness/stored"
)

// index finds Counts by their values. It takes half the memory of a map, and there may be millions.
type index struct {
	keys  []stored.Fingerprint // of each Count, mixed with its twin and probe
	slots []fit.CountID        // a hash table of ids plus one
}

// id gives the Count of some values in one probe of one twin. A new one has the next id.
func (x *index) id(twin uint16, probe int, values stored.Fingerprint) (id fit.CountID, isNew bool) {
	values[0] += (uint32(twin)<<8 | uint32(probe)) * 0x9e3779b1
	if 4*len(x.keys) >= 3*len(x.slots) {
		x.slots = make([]fit.CountID, max(2*len(x.slots), 64))
		for id, key := range x.keys {
			*x.slot(key) = fit.CountID(id + 1)
		}
	}
	slot := x.slot(values)
	if *slot != 0 {
		return *slot - 1, false
	}
	x.keys = append(x.keys, values)
	*slot = fit.CountID(len(x.keys))
	return *slot - 1, true
}

// slot is the one that has a key, or the free one that it would get.
func (x *index) slot(key stored.Fingerprint) *fit.CountID {
	for at := int(key[0] >> 1); ; at++ {
		slot := &x.slots[at&(len(x.slots)-1)]
		if *slot == 0 || x.keys[*slot-1] == key {
			return slot
		}
	}
}
