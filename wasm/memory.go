package wasm

import (
	"fmt"

	"github.com/tetratelabs/wazero/experimental"
	"golang.org/x/sys/unix"
)

// reserve counts bytes against the limit, which is for the memory and a plugin's buffers together.
func (r *run) reserve(size uint64) bool {
	if r.used+size > uint64(r.limits.Memory) {
		r.block("limit", fmt.Sprintf("memory reached %dm", r.limits.Memory>>20), "raise it with --memory")
		return false
	}
	r.used += size
	return true
}

func (r *run) charge(size uint64) {
	if !r.reserve(size) {
		panic(errNoMemory)
	}
}

// memory is a module's linear memory. Its largest size is mapped at the start, so that it grows with no copy.
type memory struct {
	run    *run
	mapped []byte
	size   uint64
}

func (r *run) newMemory(first, most uint64) experimental.LinearMemory {
	r.memory = &memory{run: r}
	size := max(first, pageSize, min(most, uint64(r.limits.Memory)))
	const flags = unix.MAP_PRIVATE | unix.MAP_ANON | unix.MAP_NORESERVE
	r.memory.mapped, _ = unix.Mmap(-1, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, flags)
	return r.memory
}

func (m *memory) Reallocate(size uint64) []byte {
	if !m.run.reserve(size-m.size) || size > uint64(len(m.mapped)) {
		return nil
	}
	m.size = size
	return m.mapped[:size:size]
}

// Free does nothing: wazero calls it at the timeout, while the module's code may still run. unmap does the work later.
func (*memory) Free() {}

func (m *memory) unmap() {
	if m != nil {
		_ = unix.Munmap(m.mapped)
	}
}
