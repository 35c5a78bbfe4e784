// Package seccomp holds the system call allowlist, and compiles it to BPF.
//
// Start at Command, which puts together the rules for a sandbox's command. commonCalls is the allowlist itself, and
// Filter.compile turns rules into a program.
package seccomp

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Filter is an allowlist with exceptions. A call that it does not name gets ENOSYS, which programs take for an old
// kernel and work around.
type Filter struct {
	allowed []uint32
	// rules are the exceptions. The first that matches a call decides.
	rules []rule
}

// rule takes an action on a call when all its conditions hold.
type rule struct {
	call   uint32
	action uint32 // a SECCOMP_RET value
	when   []condition
}

func refuse(call uint32, errno unix.Errno, when ...condition) rule {
	return rule{call, unix.SECCOMP_RET_ERRNO | uint32(errno), when}
}

// ignore has the call succeed, with no effect.
func ignore(call uint32, when ...condition) rule { return refuse(call, 0, when...) }

// condition tests 32 bits of an argument. The kernel ignores the high half of
// an int, so a test of all 64 could be dodged.
type condition struct {
	arg    uint32
	high   bool
	mask   uint32 // 0 for every bit
	oneOf  []uint32
	negate bool
}

func is(arg uint32, values ...uint32) condition { return condition{arg: arg, oneOf: values} }

func isNot(arg uint32, values ...uint32) condition {
	return condition{arg: arg, oneOf: values, negate: true}
}

func hasAny(arg, bits uint32) condition {
	return condition{arg: arg, mask: bits, oneOf: []uint32{0}, negate: true}
}

// Program returns the filter as seccomp(2) takes it.
func (f Filter) Program() *unix.SockFprog {
	code := f.compile()
	return &unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
}

// InstallEverywhere confines every thread of this process.
func (f Filter) InstallEverywhere() error {
	const flags = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := f.Program()
	_, _, errno := unix.RawSyscall(unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(program)))
	if errno != 0 {
		return errno
	}
	return nil
}

// Offsets in struct seccomp_data. Both architectures are little-endian.
const (
	offsetCall = 0
	offsetArch = 4
	offsetArgs = 16
)

type code = []unix.SockFilter

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func answer(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

func jump(test uint16, value uint32, ifTrue, ifFalse int) unix.SockFilter {
	if max(ifTrue, ifFalse) > 255 {
		panic("seccomp: the rules have outgrown BPF's jump range")
	}
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(ifTrue), Jf: uint8(ifFalse)}
}

// span is a run of call numbers, from first on, that get the same code.
type span struct {
	first uint32
	body  code
}

func (f Filter) compile() code {
	head := append(make(code, 0, 256),
		load(offsetArch),
		jump(unix.BPF_JEQ, auditArch, 1, 0),
		answer(unix.SECCOMP_RET_KILL_PROCESS), // another ABI numbers its calls differently
		load(offsetCall))
	return appendSearch(head, f.spans())
}

func (f Filter) spans() []span {
	allow := code{answer(unix.SECCOMP_RET_ALLOW)}
	unknown := code{answer(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS))}
	allowed := make([]bool, slices.Max(f.allowed)+2)
	hasRule := make([]bool, len(allowed))
	for _, call := range f.allowed {
		allowed[call] = true
	}
	for _, r := range f.rules {
		hasRule[r.call] = true
	}
	spans := make([]span, 0, 128)
	for call := range uint32(len(allowed)) {
		body := unknown
		if allowed[call] {
			body = allow
		}
		for i := len(f.rules) - 1; i >= 0 && hasRule[call]; i-- {
			switch r := f.rules[i]; {
			case r.call != call:
			case len(r.when) == 0:
				body = r.compile() // no later rule could be reached
			default:
				body = append(r.compile(), body...)
			}
		}
		if call == 0 || !slices.Equal(body, spans[len(spans)-1].body) {
			spans = append(spans, span{call, body})
		}
	}
	return spans
}

// appendSearch adds a binary search on the call number.
func appendSearch(program code, spans []span) code {
	if len(spans) == 1 {
		return append(program, spans[0].body...)
	}
	middle := len(spans) / 2
	branch := len(program)
	program = appendSearch(append(program, unix.SockFilter{}), spans[:middle])
	if skip := len(program) - branch - 1; skip <= 255 {
		program[branch] = jump(unix.BPF_JGE, spans[middle].first, skip, 0)
	} else {
		program[branch] = unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JA, K: uint32(skip)}
		program = slices.Insert(program, branch, jump(unix.BPF_JGE, spans[middle].first, 0, 1))
	}
	return appendSearch(program, spans[middle:])
}

// compile returns code that takes the rule's action if it matches, and otherwise goes on to the code after it.
func (r rule) compile() code {
	rest := code{answer(r.action)}
	for _, c := range slices.Backward(r.when) {
		offset := offsetArgs + 8*c.arg
		if c.high {
			offset += 4
		}
		test := code{load(offset)}
		if c.mask != 0 {
			test = append(test, unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: c.mask})
		}
		for i, value := range c.oneOf {
			ifEqual, ifNot := len(c.oneOf)-1-i, 0
			if c.negate {
				ifEqual += len(rest)
			} else if ifEqual == 0 {
				ifNot = len(rest)
			}
			test = append(test, jump(unix.BPF_JEQ, value, ifEqual, ifNot))
		}
		rest = append(test, rest...)
	}
	return rest
}
