package reach

import (
	"testing"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// internal/test/verdicts asks the same of real plans, through each user of this package.
func TestTheNearestMountDecides(t *testing.T) {
	bind := func(name string, flags link.Flags) link.Mount {
		return link.Mount{Op: link.Bind, Flags: flags, Path: name, Source: name}
	}
	m := New([]link.Mount{
		bind("/ws", link.Writable),
		{Op: link.Pin, Path: "/ws/pinned"},
		bind("/ws/frozen", 0),
		{Op: link.Tmpfs, Flags: link.Writable, Path: "/ws/hidden"},
		bind("/ws/hidden/open", link.Writable),
		{Op: link.Bind, Flags: link.Writable, Path: "/ws/mapped", Source: "/ws/stored"},
		bind("/dev/kvm", link.Writable|link.Device),
	})
	m.AddWriteGrant("/out", "*.log")
	for name, want := range map[string]Access{
		"/ws": Write, "/ws/a/b": Write, "/ws/pinned/a": Write, "/ws/hidden/open/a": Write, "/out/a.log": Write,
		"/ws/frozen/a": Read, "/dev/kvm": Special,
		"/ws/hidden/a": None, "/ws/mapped/a": None, "/ws2": None, "/out/a": None, "/": None, "pipe:[1]": None, "": None,
	} {
		if got := m.At(name); got != want {
			t.Errorf("%q: got %d, want %d", name, got, want)
		}
	}
}
