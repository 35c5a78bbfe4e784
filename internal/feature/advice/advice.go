// Package advice turns an access that the kernel has refused into a block that names the grant which would allow it.
// It decides nothing: the call has failed already. Start with Explain.
//
// ExplainEnd, in ending.go, says after a command what the sandbox had to do with its failure, and what of its work did
// not reach the host. placeholder.go likewise explains the placeholders in hidden files, when a command seems to need
// the real values.
package advice

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// sandbox is the one in which a call failed.
type sandbox struct{ *supervisor.Sandbox }

// Explain is the value for Supervisor.Advise. It passes over the failures that programs meet routinely, and those
// that the sandbox did not cause.
func Explain(in *supervisor.Sandbox, kind link.RefusedKind, name string) (block supervisor.Block, isWorthTelling bool) {
	s := sandbox{in}
	switch kind {
	case link.MissingFolder:
		if hostfs.Resolve(path.Dir(name)).Mode.IsDir() {
			return s.explainWrite(name, kind)
		}
	case link.ReadOnly, link.ReadOnlyFile:
		return s.explainWrite(name, kind)
	case link.ForeignSocket:
		return s.explainSocket(name)
	case link.DatagramSocket:
		return explainDatagrams(name)
	case link.Unreadable:
		return s.explainRead(name)
	default:
	}
	return supervisor.Block{}, false
}

// pnpmProbe is the file that pnpm tries to write in each folder from / down, to find a place for its store.
const pnpmProbe = "_tmp_[0-9]*_????????????????????????????????"

func (s sandbox) explainWrite(name string, kind link.RefusedKind) (supervisor.Block, bool) {
	if hint, grant := s.Plan().Restriction(name); hint != "" && grant == "" {
		return supervisor.Block{Category: "write", What: name, Hint: hint}, true
	}
	if s.Shape().Unmounted && (path.Dir(name) == "/tmp" || path.Dir(name) == "/var/tmp") {
		const hint = "this backend has no /tmp of its own; use $TMPDIR"
		return supervisor.Block{Category: "write", What: name, Hint: hint}, true
	}
	if isProbe, _ := path.Match(pnpmProbe, path.Base(name)); isProbe {
		return supervisor.Block{}, false
	}
	// A grant must name something that exists.
	place := hostfs.Resolve(name)
	for !place.Mode.IsDir() && (kind != link.ReadOnlyFile || !place.Exists) {
		place = hostfs.Resolve(path.Dir(place.Path))
	}
	// Programs try a system folder and then their own, as they must on the host too.
	if errors.Is(unix.Access(place.Path, unix.W_OK), unix.EACCES) {
		s.AddClue(link.FutileWrite, place.Path+"\x00"+name)
		return supervisor.Block{}, false
	}
	return s.grantableBlock("write", name, policy.Write, place.Path), true
}

// routineReads are looked at by runtimes as they start, which do well without them.
var routineReads = []string{"/sys/kernel", "/sys/fs", "/sys/devices/system", "/run/nscd", "/run/systemd"}

func isWithinAny(name string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return paths.Within(name, dir) })
}

func (s sandbox) explainRead(name string) (supervisor.Block, bool) {
	place := hostfs.Resolve(name)
	if !place.Exists || unix.Access(place.Path, unix.R_OK) != nil || isWithinAny(place.Path, routineReads) {
		return supervisor.Block{}, false
	}
	hint, grant := s.Plan().Restriction(place.Path)
	switch {
	case grant != "":
		return s.grantableBlock("read", name, policy.Read, grant), true
	case hint != "":
		return supervisor.Block{Category: "read", What: name, Hint: hint}, true
	default:
		return s.grantableBlock("read", name, policy.Read, name), true
	}
}

// grantableBlock returns the block for name, which a grant of the path granted under key would lift.
func (s sandbox) grantableBlock(category, name string, key policy.Key, granted string) supervisor.Block {
	grant := policy.Grant{Key: key, Value: paths.Spell(granted, s.Config().Workspace), Path: granted}
	hint := "allow it with --" + category + " " + printable.ShellWord(grant.Value)
	switch {
	case s.mayHoldCredentials(granted):
		grant.Warning = granted + " may hold credentials"
		hint += ", but it may hold credentials"
	case key == policy.Write && s.isRunByHost(granted):
		grant.Warning = "the host runs what is in " + granted
	}
	return supervisor.Block{Category: category, What: name, Hint: hint, Grant: grant}
}

func (s sandbox) mayHoldCredentials(name string) bool {
	const maxEntries = 500
	home := s.Config().Host.Home
	if isCredentialPlace(name, home) ||
		isCredentialPlace(hostfs.Resolve(name).Path, hostfs.Resolve(home).Path) {
		return true
	}
	entries, _, _ := hostfs.List(name, maxEntries)
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return isCredentialPlace(path.Join(name, entry.Name()), home)
	})
}

// isRunByHost reports whether a path holds, or lies in, a folder of the host's programs or settings.
func (s sandbox) isRunByHost(name string) bool {
	host := s.Config().Host
	search, _ := host.Getenv("PATH")
	dirs := append(strings.Split(search, ":"), "/etc", "/usr", "/opt", host.XDG("CONFIG", ""))
	return slices.ContainsFunc(dirs, func(dir string) bool {
		return path.IsAbs(dir) && (paths.Within(name, path.Clean(dir)) || paths.Within(path.Clean(dir), name))
	})
}

// routineSockets are tried by C libraries and desktop programs, which do well without them.
var routineSockets = []string{
	"/run/nscd", "/run/systemd", "/run/dbus", "/run/avahi-daemon", "/run/samba", "/run/uuidd", "/var/lib/sss",
	"/dev/log",
}

func (s sandbox) explainSocket(name string) (supervisor.Block, bool) {
	place := hostfs.Resolve(name)
	if place.Mode&fs.ModeSocket == 0 || isWithinAny(place.Path, routineSockets) {
		return supervisor.Block{}, false
	}
	if hint := s.Plan().Hiding(place.Path); hint != "" {
		return supervisor.Block{Category: "socket", What: name, Hint: hint}, true
	}
	grant := policy.Grant{
		Key: policy.Sockets, Value: paths.Spell(place.Path, s.Config().Workspace),
		Warning: "the server at " + place.Path + " acts outside the sandbox",
	}
	hint := "allow it with --socket " + printable.ShellWord(grant.Value)
	p := s.Config().Policy
	if p.On(policy.Offline) && p.Origin(policy.Offline) != policy.ShellOrigin {
		hint = "the run is offline; drop " + p.Origin(policy.Offline) + " and " + hint
	}
	return supervisor.Block{Category: "socket", What: name, Hint: hint, Grant: grant}, true
}

func explainDatagrams(name string) (supervisor.Block, bool) {
	const hint = "this kernel cannot confine a Unix datagram socket; " +
		"use a stream socket, or a kernel with Landlock ABI 9"
	if isWithinAny(hostfs.Resolve(name).Path, routineSockets) {
		return supervisor.Block{}, false
	}
	return supervisor.Block{Category: "socket", What: name, Hint: hint}, true
}
