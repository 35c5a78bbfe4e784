package gitrepo

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// A process has only so much address space, and so many mappings. Each mapping counts as at least minMappingCost, so
// that one limit bounds both.
const (
	maxMapped      int64 = 256 << 30
	minMappingCost int64 = 64 << 20
)

// mapped is the cost of all mappings in this process, whichever Repo made them.
var mapped atomic.Int64

// mapping is a file in memory. It holds no descriptor, and the garbage collector releases one that nobody closes.
// Its data may change at any time, and may be read only within survivingFaults.
type mapping struct {
	data    []byte
	cleanup runtime.Cleanup
}

// mapFile returns nil if the file cannot be mapped.
func mapFile(name string) *mapping {
	file, err := hostfs.OpenRegular(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() > maxMapped {
		return nil
	}
	data, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return nil
	}
	mapped.Add(mappingCost(data))
	m := &mapping{data: data}
	m.cleanup = runtime.AddCleanup(m, unmap, data)
	return m
}

func mappingCost(data []byte) int64 { return max(int64(len(data)), minMappingCost) }

func unmap(data []byte) {
	mapped.Add(-mappingCost(data))
	_ = unix.Munmap(data)
}

func (m *mapping) close() {
	if m != nil {
		m.cleanup.Stop()
		unmap(m.data)
		m.data = nil
	}
}

// survivingFaults calls read, and ends it early if it touches a part of a mapped file that has been cut off.
func survivingFaults(read func()) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		if _, isFault := cause.(interface{ Addr() uintptr }); cause != nil && !isFault {
			panic(cause)
		}
	}()
	read()
}
