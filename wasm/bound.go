package wasm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
)

// wazero limits neither tables nor locals, and checks the timeout only in loops. So this file rewrites a module before
// it is compiled. wazero then validates the result.

const (
	pageSize = 64 << 10
	// maxEntries is for all of a module's tables together, at 8 bytes each.
	maxEntries = 1 << 20
	maxLocals  = 50_000
)

// The sections' IDs.
const (
	customSection = 0
	importSection = 2
	tableSection  = 4
	memorySection = 5
	exportSection = 7
	startSection  = 8
	codeSection   = 10
	countSection  = 12
)

var (
	header    = []byte("\x00asm\x01\x00\x00\x00")
	emptyLoop = []byte{0x03, 0x40, 0x0b}

	errCutShort = errors.New("it is cut short or damaged; build it again")
)

// reader parses the binary format. After its first error, it returns only zeros.
type reader struct {
	data []byte
	err  error
}

func (r *reader) fail(err error) {
	r.data = nil
	if r.err == nil {
		r.err = err
	}
}

func (r *reader) number() uint64 {
	value, size := binary.Uvarint(r.data)
	if size <= 0 || value > 1<<32-1 {
		r.fail(errCutShort)
		return 0
	}
	r.data = r.data[size:]
	return value
}

// count reads the length of a list. Each item takes at least a byte, which bounds it.
func (r *reader) count() int {
	count := r.number()
	if count > uint64(len(r.data)) {
		r.fail(errCutShort)
		return 0
	}
	return int(count)
}

func (r *reader) sized() (data []byte) {
	size := r.count()
	data = r.data[:size]
	r.data = r.data[size:]
	return data
}

func (r *reader) limits() (least, most uint64) {
	switch kind := r.number(); kind {
	case 0:
		return r.number(), 1 << 32
	case 1:
		return r.number(), r.number()
	}
	r.fail(errors.New("it uses threads or 64-bit memory; build it for wasm32-wasip1"))
	return 0, 0
}

func appendSized(to, data []byte) []byte {
	return append(binary.AppendUvarint(to, uint64(len(data))), data...)
}

// bounded is a rewritten module.
type bounded struct {
	module []byte
	// memory is how many bytes the module starts with.
	memory    int64
	functions []string
}

// bound checks a module's imports, caps its tables and locals, and makes each of its functions check the timeout.
func bound(module []byte) (b bounded, err error) {
	switch {
	case len(module) > MaxSize:
		return b, errors.New("it is over the limit of 64 MiB")
	case !bytes.HasPrefix(module, header[:4]):
		return b, errors.New("it is not a WebAssembly binary")
	case len(module) < len(header):
		return b, errCutShort
	case !bytes.HasPrefix(module, header):
		return b, errors.New("it is a component, or of a later version; build it for wasip1")
	}
	b.module = append(make([]byte, 0, len(module)), header...)
	whole := reader{data: module[len(header):]}
	for len(whole.data) > 0 {
		id := whole.number()
		section := reader{data: whole.sized()}
		if id == customSection {
			continue
		}
		content := b.section(id, &section)
		if section.err != nil {
			return b, section.err
		}
		b.module = appendSized(binary.AppendUvarint(b.module, id), content)
	}
	return b, whole.err
}

func (b *bounded) section(id uint64, r *reader) (out []byte) {
	asItIs := r.data
	if id == startSection || id == countSection {
		return asItIs
	}
	count := r.count()
	out = binary.AppendUvarint(nil, uint64(count))
	for i := 0; i < count && r.err == nil; i++ {
		switch id {
		case importSection:
			checkImport(r)
		case tableSection:
			out = appendTable(out, r, uint64(maxEntries/count))
		case codeSection:
			out = appendFunction(out, r)
		case memorySection:
			least, _ := r.limits()
			b.memory += int64(least) * pageSize
		case exportSection:
			if name, kind, _ := r.sized(), r.number(), r.number(); kind == 0 {
				b.functions = append(b.functions, string(name))
			}
		default:
			return asItIs
		}
	}
	if id != tableSection && id != codeSection {
		return asItIs
	}
	return append(out, r.data...)
}

func checkImport(r *reader) {
	module := r.sized()
	name := r.sized()
	kind := r.number()
	_ = r.number()
	if kind != 0 || (string(module) != extismModule && string(module) != wasi_snapshot_preview1.ModuleName) {
		r.fail(fmt.Errorf("it imports %.60q from %.60q, "+
			"and only the functions of WASI preview 1 and Extism are offered", name, module))
	}
}

func appendTable(out []byte, r *reader, share uint64) []byte {
	const functionReferences, otherReferences = 0x70, 0x6f
	kind := r.number()
	least, most := r.limits()
	if kind != functionReferences && kind != otherReferences {
		r.fail(errors.New("it has a table that WebAssembly 2.0 does not; build it for that"))
	} else if least > share {
		r.fail(fmt.Errorf("its tables are over the limit of %d entries", maxEntries))
	}
	return binary.AppendUvarint(binary.AppendUvarint(append(out, byte(kind), 1), least), min(most, share))
}

// appendFunction puts an empty loop at the start of a function, so that the timeout can stop recursion too.
func appendFunction(out []byte, r *reader) []byte {
	whole := r.sized()
	body := reader{data: whole}
	var locals uint64
	for range body.count() {
		locals += body.number()
		body.number()
	}
	if locals > maxLocals {
		r.fail(fmt.Errorf("a function is over the limit of %d locals", maxLocals))
	} else if body.err != nil {
		r.fail(body.err)
	}
	return appendSized(out, slices.Concat(whole[:len(whole)-len(body.data)], emptyLoop, body.data))
}
