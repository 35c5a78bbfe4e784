package seccomp

import (
	"slices"

	"golang.org/x/sys/unix"
)

// NamespaceCalls returns exactly the calls that Base refuses because they would make a namespace. A guard that asks
// for them must refuse them too, and never let one continue.
func NamespaceCalls() []Handed {
	return []Handed{
		{Call: unix.SYS_CLONE, Mask: newNamespaces, Negate: true},
		{Call: unix.SYS_UNSHARE, Mask: newNamespaces | unix.CLONE_NEWTIME, Negate: true},
	}
}

// leaveNamespacesTo has the guard give the refusal of each such call that it asks for, so that it can say who was
// refused. If the guard is gone, the kernel fails the call.
func (f *Filter) leaveNamespacesTo(guarded []Handed) {
	for _, call := range NamespaceCalls() {
		if slices.Contains(guarded, call) {
			f.rules = slices.Concat(guardRules([]Handed{call}), f.rules)
		}
	}
}
