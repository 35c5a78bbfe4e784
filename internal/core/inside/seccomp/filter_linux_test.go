package seccomp

import (
	"encoding/binary"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

// interpret answers a call straight from the rules.
func (f Filter) interpret(arch, call uint32, args [6]uint64) uint32 {
	if arch != auditArch {
		return unix.SECCOMP_RET_KILL_PROCESS
	}
	fails := func(c condition) bool {
		word := uint32(args[c.arg])
		if c.high {
			word = uint32(args[c.arg] >> 32)
		}
		if c.mask != 0 {
			word &= c.mask
		}
		return slices.Contains(c.oneOf, word) == c.negate
	}
	for _, r := range f.rules {
		if r.call == call && !slices.ContainsFunc(r.when, fails) {
			return r.action
		}
	}
	if slices.Contains(f.allowed, call) {
		return unix.SECCOMP_RET_ALLOW
	}
	return unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
}

// compiled returns a function that runs the filter's BPF.
func compiled(t testing.TB, f Filter) func(arch, call uint32, args [6]uint64) uint32 {
	var program []bpf.Instruction
	for _, op := range f.compile() {
		program = append(program, bpf.RawInstruction{Op: op.Code, Jt: op.Jt, Jf: op.Jf, K: op.K}.Disassemble())
	}
	machine, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	return func(arch, call uint32, args [6]uint64) uint32 {
		words := []uint32{call, arch, 0, 0}
		for _, arg := range args {
			words = append(words, uint32(arg), uint32(arg>>32))
		}
		data, _ := binary.Append(nil, binary.BigEndian, words) // this machine loads in network order
		action, _ := machine.Run(data)
		return uint32(action)
	}
}

var strictest = Command(Options{PinnedCores: true, WatchedMemory: true, Guarded: manyHanded()})

// manyHanded makes a program that needs long jumps.
func manyHanded() (handed []Handed) {
	for i, call := range commonCalls {
		forms := [...]Handed{
			{Call: call}, {Call: call, Arg: 2, Mask: 1, Negate: true}, {Call: call, Mask: ^uint32(7), Value: 8},
		}
		handed = append(handed, forms[i%len(forms)])
	}
	return handed
}

func TestEveryCallNumber(t *testing.T) {
	const x32 = 0x40000000
	for _, f := range []Filter{Base(), Command(Options{}), strictest} {
		run := compiled(t, f)
		for call := range uint32(1024) {
			if got, want := run(auditArch, call, [6]uint64{}), f.interpret(auditArch, call, [6]uint64{}); got != want {
				t.Errorf("call %d: got %#x, want %#x", call, got, want)
			}
			if run(auditArch, x32|call, [6]uint64{}) == unix.SECCOMP_RET_ALLOW ||
				run(unix.AUDIT_ARCH_I386, call, [6]uint64{}) != unix.SECCOMP_RET_KILL_PROCESS ||
				run(unix.AUDIT_ARCH_ARM, call, [6]uint64{}) != unix.SECCOMP_RET_KILL_PROCESS {
				t.Errorf("call %d passes under a foreign ABI", call)
			}
		}
	}
}

func TestArguments(t *testing.T) {
	run := compiled(t, strictest)
	words := []uint32{0, 1, unix.CLONE_NEWUSER, unix.CLONE_VM, unix.AF_VSOCK}
	for _, r := range strictest.rules {
		for _, c := range r.when {
			words = append(words, c.oneOf...)
		}
	}
	testenv.Check(t, func(t *rapid.T) {
		call := rapid.SampledFrom(strictest.rules).Draw(t, "rule").call
		var args [6]uint64
		for i := range args {
			args[i] = uint64(rapid.SampledFrom(words).Draw(t, "low")) | rapid.Uint64Range(0, 1).Draw(t, "high")<<32
		}
		if got, want := run(auditArch, call, args), strictest.interpret(auditArch, call, args); got != want {
			t.Fatalf("call %d %x: got %#x, want %#x", call, args, got, want)
		}
	})
}

func FuzzFilter(f *testing.F) {
	run := compiled(f, strictest)
	f.Add(uint32(unix.SYS_IOCTL), uint64(0), uint64(unix.TIOCSTI), uint64(0))
	f.Fuzz(func(t *testing.T, call uint32, a, b, c uint64) {
		if args := [6]uint64{a, b, c}; run(auditArch, call, args) != strictest.interpret(auditArch, call, args) {
			t.Errorf("call %d %x", call, args)
		}
	})
}
