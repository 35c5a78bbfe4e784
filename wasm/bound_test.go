package wasm

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/test/testenv"
)

func section(id byte, content ...byte) []byte { return appendSized([]byte{id}, content) }

// assemble makes a command whose one function has this code, and a global that starts at 60.
func assemble(code ...byte) []byte {
	return slices.Concat(header, section(1, 1, 0x60, 0, 0), section(3, 1, 0), section(memorySection, 1, 0, 1),
		section(6, 1, 0x7f, 1, 0x41, 60, 0x0b),
		section(exportSection, []byte("\x02\x06_start\x00\x00\x06memory\x02\x00")...),
		section(codeSection, appendSized([]byte{1}, slices.Concat([]byte{0}, code, []byte{0x0b}))...))
}

var (
	spinning = assemble(0x03, 0x40, 0x0c, 0, 0x0b)
	// branching has no loop: while the global is above 0, it takes 1 off, calls itself twice, and puts the 1 back.
	branching = assemble(0x23, 0, 0x04, 0x40, 0x23, 0, 0x41, 1, 0x6b, 0x24, 0, 0x10, 0, 0x10, 0, 0x23, 0, 0x41, 1, 0x6a,
		0x24, 0, 0x0b)
)

func TestBrokenModules(t *testing.T) {
	p := newPolicy(t)
	for want, module := range map[string][]byte{
		"not a WebAssembly binary": []byte("(module)"),
		"cut short":                spinning[:len(spinning)-3],
		"over the limit of 64 MiB": slices.Concat(header, make([]byte, MaxSize)),
		"a component":              []byte("\x00asm\x0d\x00\x01\x00"),
		`imports "b" from "a"`:     slices.Concat(header, section(importSection, 1, 1, 'a', 1, 'b', 0, 0)),
		"raise that with --memory": slices.Concat(header, section(memorySection, 1, 0, 0xff, 0x7f)),
		"tables are over":          slices.Concat(header, section(tableSection, 1, 0x70, 0, 0xff, 0xff, 0xff, 0x3f)),
		"50000 locals": slices.Concat(header, section(codeSection, 1, 7, 1, 0xff, 0xff, 0xff, 0x7f, 0x7f,
			0x0b)),
		"invalid function": assemble(0x6a),
	} {
		if _, err := Compile(t.Context(), p, module); !errors.Is(err, ErrInvalid) ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// checkAnyModule holds for any bytes: they are refused as invalid, or run and end.
func checkAnyModule(t interface{ Fatal(...any) }, p *cordon.Policy, module []byte) {
	m, err := Compile(context.Background(), p, module)
	if err == nil {
		defer m.Close()
		err = m.Run(context.Background(), Options{})
	}
	if _, hasRun := errors.AsType[*ExitError](err); err != nil && !hasRun && !errors.Is(err, ErrInvalid) {
		t.Fatal(err)
	}
}

func TestDamagedModulesAreRefusedOrEnd(t *testing.T) {
	p := newPolicy(t, "limits.timeout=10ms")
	testenv.Check(t, func(t *rapid.T) {
		module := bytes.Clone(rapid.SampledFrom([][]byte{spinning, branching}).Draw(t, "module"))
		for range rapid.IntRange(1, 3).Draw(t, "changes") {
			module[rapid.IntRange(len(header), len(module)-1).Draw(t, "place")] = rapid.Byte().Draw(t, "byte")
		}
		checkAnyModule(t, p, module)
	})
}

func FuzzModule(f *testing.F) {
	f.Add(spinning)
	f.Add(branching)
	p := newPolicy(f, "limits.timeout=10ms")
	f.Fuzz(func(t *testing.T, module []byte) { checkAnyModule(t, p, module) })
}
