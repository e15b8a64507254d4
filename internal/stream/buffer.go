package stream

const (
	freeMemory = 256 << 10 // that each buffer may take without asking the Storage
	maxMemory  = 8 << 20   // for a transaction and its repair; past it they spill
)

// buffer is the memory of a batch: its whole units, then the one being read.
type buffer struct {
	storage *Storage
	limit   int
	data    []byte
}

// resize moves the data to memory of another size, if the Storage has that much.
func (b *buffer) resize(capacity int) bool {
	if more := int64(max(capacity, freeMemory) - max(cap(b.data), freeMemory)); more <= 0 {
		b.storage.memory.Add(more)
	} else if !reserve(&b.storage.memory, more, b.storage.MemoryLimit) {
		return false
	}
	b.data = append(make([]byte, 0, capacity), b.data...)
	return true
}

func (b *buffer) grow(n int) bool {
	capacity := max(cap(b.data), 16<<10)
	for capacity < len(b.data)+n {
		capacity *= 2
	}
	return capacity <= b.limit && b.resize(capacity)
}

// drop removes the first n bytes, and gives back memory that they did not need.
func (b *buffer) drop(n int) {
	used := len(b.data)
	b.data = b.data[:copy(b.data, b.data[n:])]
	if cap(b.data) > freeMemory && used <= freeMemory/4 {
		b.resize(freeMemory)
	}
}

func (b *buffer) free() {
	b.data = b.data[:0]
	b.resize(0)
}

// holder collects events at the end of a buffer, and moves them to a spill file when they outgrow it.
type holder struct {
	*buffer
	from   int
	beside int64
	spill  *spill
}

func (h *holder) start(b *buffer) { h.buffer, h.from, h.spill = b, len(b.data), nil }

func (h *holder) Write(p []byte) (int, error) {
	if h.spill == nil && (len(p) <= cap(h.data)-len(h.data) || h.grow(len(p))) {
		h.data = append(h.data, p...)
		return len(p), nil
	}
	return len(p), h.writeSpill(p)
}

func (h *holder) writeSpill(p []byte) (err error) {
	if h.spill == nil {
		h.spill, err = h.storage.newSpill()
		if err != nil {
			return err
		}
		h.spill.beside = h.beside
		held := h.data[h.from:]
		h.data = h.data[:h.from]
		if err := h.spill.write(held); err != nil {
			return err
		}
	}
	return h.spill.write(p)
}

// complete ends the writing, and says which part of the buffer holds the events if no file does.
func (h *holder) complete() (span, error) {
	if h.spill != nil {
		return span{}, h.spill.complete()
	}
	return span{uint32(h.from), uint32(len(h.data))}, nil
}

// discard forgets what was written.
func (h *holder) discard() {
	if h.buffer != nil {
		h.spill.release()
		h.data, h.spill = h.data[:h.from], nil
	}
}
