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

// leaveNamespacesTo has the guard give those refusals if it asks for them, so that it can say who was refused.
func (f *Filter) leaveNamespacesTo(guarded []Handed) {
	calls := slices.DeleteFunc(NamespaceCalls(), func(call Handed) bool { return !slices.Contains(guarded, call) })
	if len(calls) == 0 {
		return
	}
	// The kernel refuses a second listener only while the guard lives. After that, one could let the calls continue.
	noListener := refuse(unix.SYS_SECCOMP, unix.EBUSY, hasAny(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER))
	f.rules = slices.Concat(guardRules(calls), []rule{noListener}, f.rules)
}
