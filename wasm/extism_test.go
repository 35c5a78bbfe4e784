package wasm

import (
	"bytes"
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/test/testenv"
)

// host calls Extism's functions as a plugin would.
type host struct{ *run }

func newHost(limit int64) host {
	return host{
		&run{Module: &Module{limits: policy.Limits{Memory: limit}}, pluginState: newPluginState([]byte("0123456789"))},
	}
}

func (h host) call(name string, a, b uint64) (result uint64, trap error) {
	defer func() {
		if cause := recover(); cause != nil {
			trap = cause.(error)
		}
	}()
	return extismFunctions()[name].call(h.run, a, b), nil
}

func TestBuffersAndVariables(t *testing.T) {
	h := newHost(1 << 10)
	buffer := must(h.call("alloc", 9, 0))
	must(h.call("store_u64", buffer, must(h.call("input_load_u64", 2, 0))))
	must(h.call("store_u8", buffer+8, '!'))
	must(h.call("var_set", h.give([]byte("name")), buffer))
	must(h.call("output_set", must(h.call("var_get", h.give([]byte("name")), 0))+6, 3))
	if string(h.output) != "89!" || must(h.call("length", buffer, 0)) != 0 {
		t.Errorf("the output is %q", h.output)
	}
	must(h.call("var_set", h.give([]byte("name")), 0))
	if must(h.call("var_get", h.give([]byte("name")), 0)) != 0 {
		t.Error("the variable stays")
	}
	for call, want := range map[struct {
		name string
		a    uint64
	}]error{
		{"load_u8", buffer}: errOutOfBounds, {"input_load_u64", 3}: errOutOfBounds, {"input_load_u8",
			1<<64 - 1}: errOutOfBounds, {"alloc", 1 << 10}: errNoMemory, {"alloc", 1<<64 - 1}: errNoMemory,
	} {
		if _, trap := h.call(call.name, call.a, 0); fmt.Sprint(trap) != want.Error() {
			t.Errorf("%v gave %v", call, trap)
		}
	}
}

func TestWhatAPluginHoldsIsCounted(t *testing.T) {
	const limit = 2000
	testenv.Check(t, func(t *rapid.T) {
		h := newHost(limit)
		value := rapid.Custom(func(t *rapid.T) uint64 {
			return rapid.Uint64Range(0, h.buffers.last).Draw(t, "buffer")<<offsetBits + rapid.Uint64Range(0,
				300).Draw(t, "offset")
		})
		for range 40 {
			name := rapid.SampledFrom([]string{"alloc", "alloc", "free", "var_set", "var_get", "input_offset",
				"store_u64", "output_set"}).Draw(t, "function")
			_, trap := h.call(name, value.Draw(t, "a"), value.Draw(t, "b"))
			held := (len(h.buffers.held) + len(h.variables)) * overhead
			for _, buffer := range h.buffers.held {
				held += len(buffer)
			}
			for name, value := range h.variables {
				held += len(name) + len(value)
			}
			if uint64(held) != h.used || held > limit || !bytes.Equal(h.input, []byte("0123456789")) {
				t.Fatalf("it holds %d, and %d are counted", held, h.used)
			}
			if trap != nil && trap.Error() != errNoMemory.Error() && trap.Error() != errOutOfBounds.Error() {
				t.Fatal(trap)
			}
		}
	})
}
