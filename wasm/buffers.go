package wasm

// buffers hold the data that a plugin exchanges with the host, which Extism keeps outside the plugin's memory. An
// address is a buffer's number, followed by 32 bits of offset.
type buffers struct {
	held map[uint64][]byte
	last uint64
}

const (
	offsetBits = 32
	// overhead is what a buffer or a variable counts for besides its bytes.
	overhead = 128
)

// alloc returns 0 for no bytes, as Extism does. Past the limit it traps, since Extism's PDKs do not check the result.
func (r *run) alloc(size uint64) uint64 {
	if size == 0 {
		return 0
	}
	if size >= 1<<offsetBits {
		panic(errNoMemory)
	}
	r.charge(size + overhead)
	r.buffers.last++
	r.buffers.held[r.buffers.last] = make([]byte, size)
	return r.buffers.last << offsetBits
}

// from returns the rest of the buffer that an address points into, or nothing if there is no such buffer.
func (b buffers) from(address uint64) []byte {
	buffer := b.held[address>>offsetBits]
	return buffer[min(address&(1<<offsetBits-1), uint64(len(buffer))):]
}

// give copies data to a new buffer, and returns its address.
func (r *run) give(data []byte) uint64 {
	address := r.alloc(uint64(len(data)))
	copy(r.buffers.from(address), data)
	return address
}

// take frees a buffer, and returns what it held.
func (r *run) take(address uint64) []byte {
	data := r.buffers.from(address)
	if whole, isHeld := r.buffers.held[address>>offsetBits]; isHeld {
		r.used -= uint64(len(whole)) + overhead
		delete(r.buffers.held, address>>offsetBits)
	}
	return data
}

// span traps unless data has so many bytes at that offset.
func span(data []byte, offset, size uint64) []byte {
	if offset > uint64(len(data)) || size > uint64(len(data))-offset {
		panic(errOutOfBounds)
	}
	return data[offset : offset+size]
}
