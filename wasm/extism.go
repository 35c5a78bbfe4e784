package wasm

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/cordon/cordon/internal/core/shared/printable"
)

// This file implements Extism's host interface directly on wazero. Extism's own SDK takes no HTTP client, has one log
// for the whole process, and links packages that would slow the start of every command.

const extismModule = "extism:host/env"

var (
	errNoMemory    = errors.New("it is out of memory")
	errOutOfBounds = errors.New("it reached past the end of a buffer")
)

// pluginState is what Extism's functions keep for one call.
type pluginState struct {
	buffers                buffers
	input, output, failure []byte
	variables              map[string][]byte
	// response is the answer to the plugin's latest HTTP request.
	response response
}

func newPluginState(input []byte) pluginState {
	return pluginState{input: input, buffers: buffers{held: map[uint64][]byte{}}, variables: map[string][]byte{}}
}

// hostFunction is a function that a plugin imports. takes and returns have an "I" for each i64 and an "i" for each
// i32. A panic in call is a trap.
type hostFunction struct {
	takes, returns string
	call           func(r *run, a, b uint64) uint64
}

func extismFunctions() map[string]hostFunction {
	const levelInfo = 2
	little := binary.LittleEndian
	// gives makes a function that takes one i64, or none if takes is "".
	gives := func(takes, returns string, call func(r *run, a uint64) uint64) hostFunction {
		return hostFunction{takes, returns, func(r *run, a, _ uint64) uint64 { return call(r, a) }}
	}
	length := gives("I", "I", func(r *run, at uint64) uint64 { return uint64(len(r.buffers.from(at))) })
	free := procedure("I", func(r *run, at, _ uint64) { r.take(at) })
	log := procedure("I", (*run).log)
	return map[string]hostFunction{
		"alloc":         gives("I", "I", (*run).alloc),
		"free":          free,
		"length":        length,
		"length_unsafe": length,

		"load_u8":   gives("I", "i", func(r *run, at uint64) uint64 { return uint64(r.bytesAt(at, 1)[0]) }),
		"load_u64":  gives("I", "I", func(r *run, at uint64) uint64 { return little.Uint64(r.bytesAt(at, 8)) }),
		"store_u8":  procedure("Ii", func(r *run, at, value uint64) { r.bytesAt(at, 1)[0] = byte(value) }),
		"store_u64": procedure("II", func(r *run, at, value uint64) { little.PutUint64(r.bytesAt(at, 8), value) }),

		"input_length":   gives("", "I", func(r *run, _ uint64) uint64 { return uint64(len(r.input)) }),
		"input_offset":   gives("", "I", func(r *run, _ uint64) uint64 { return r.give(r.input) }),
		"input_load_u8":  gives("I", "i", func(r *run, i uint64) uint64 { return uint64(span(r.input, i, 1)[0]) }),
		"input_load_u64": gives("I", "I", func(r *run, i uint64) uint64 { return little.Uint64(span(r.input, i, 8)) }),
		"output_set":     procedure("II", func(r *run, at, size uint64) { r.output = r.bytesAt(at, size) }),
		"error_set":      procedure("I", func(r *run, at, _ uint64) { r.failure = r.buffers.from(at) }),

		"config_get": gives("I", "I", (*run).getConfig),
		"var_get":    gives("I", "I", (*run).getVariable),
		"var_set":    procedure("II", (*run).setVariable),

		"http_request":     {"II", "I", (*run).request},
		"http_status_code": {"", "i", func(r *run, _, _ uint64) uint64 { return uint64(r.response.status) }},
		"http_headers":     {"", "I", func(r *run, _, _ uint64) uint64 { return r.give(r.response.headers) }},

		"get_log_level": {"", "i", func(*run, uint64, uint64) uint64 { return levelInfo }},
		"log_trace":     free, "log_debug": free, "log_info": log, "log_warn": log, "log_error": log,
	}
}

func procedure(takes string, call func(r *run, a, b uint64)) hostFunction {
	return hostFunction{takes, "", func(r *run, a, b uint64) uint64 {
		call(r, a, b)
		return 0
	}}
}

func valueTypes(letters string) (types []api.ValueType) {
	for _, letter := range letters {
		types = append(types, map[rune]api.ValueType{'i': api.ValueTypeI32, 'I': api.ValueTypeI64}[letter])
	}
	return types
}

func offerExtism(ctx context.Context, runtime wazero.Runtime) error {
	module := runtime.NewHostModuleBuilder(extismModule)
	for name, f := range extismFunctions() {
		module.NewFunctionBuilder().WithGoFunction(api.GoFunc(func(ctx context.Context, stack []uint64) {
			var args [2]uint64
			copy(args[:], stack)
			result := f.call(ctx.Value(runKey{}).(*run), args[0], args[1])
			if f.returns != "" {
				stack[0] = result
			}
		}), valueTypes(f.takes), valueTypes(f.returns)).Export(name)
	}
	_, err := module.Instantiate(ctx)
	return err
}

// initialize does for a plugin what _start does for a command.
func initialize(ctx context.Context, instance api.Module) (err error) {
	names := []string{"_initialize", "hs_init"}
	if instance.ExportedFunction(names[0]) == nil {
		names[0] = "__wasm_call_ctors"
	}
	for _, name := range names {
		if function := instance.ExportedFunction(name); function != nil && err == nil {
			_, err = function.Call(ctx, make([]uint64, len(function.Definition().ParamTypes()))...)
		}
	}
	return err
}

func (r *run) bytesAt(address, size uint64) []byte { return span(r.buffers.from(address), 0, size) }

func (r *run) getConfig(nameAt uint64) uint64 {
	return r.give([]byte(r.env[string(r.buffers.from(nameAt))]))
}

func (r *run) getVariable(nameAt uint64) uint64 { return r.give(r.variables[string(r.take(nameAt))]) }

func (r *run) setVariable(nameAt, valueAt uint64) {
	name := string(r.take(nameAt))
	value := r.take(valueAt)
	if old, isSet := r.variables[name]; isSet {
		r.used -= uint64(len(name)+len(old)) + overhead
		delete(r.variables, name)
	}
	if len(value) > 0 {
		r.charge(uint64(len(name)+len(value)) + overhead)
		r.variables[name] = slices.Clone(value) // without the copy, it would keep a whole buffer alive, uncounted
	}
}

func (r *run) log(address, _ uint64) {
	line := printable.Short(string(r.take(address)), 16<<10)
	if r.Stderr != nil {
		_, _ = io.WriteString(stream{ctx: r.ctx, move: r.Stderr.Write}, line+"\n")
	}
}
