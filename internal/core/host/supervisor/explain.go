package supervisor

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// explainRefusal turns a call that failed inside into a block with a hint, if the sandbox was the cause. Nothing here
// decides what is allowed.
func (s *Sandbox) explainRefusal(message *link.Message) {
	name := path.Join("/", message.Text)
	switch message.RefusedKind() {
	case link.RefusedWrite:
		s.blocks.Add(s.protectedBlock(name, message.Hint))
	case link.RefusedCommand:
		s.blocks.Add(Block{Category: "command", What: message.Text, Hint: message.Hint})
	case link.RefusedNetwork:
		s.blocks.Add(Block{Category: "network", What: message.Text, Hint: message.Hint})
	case link.DeniedWrite:
		s.blocks.Add(Block{Category: "write", What: name, Hint: message.Hint})
	case link.Quarantined:
		s.explainQuarantine(name, message.Hint)
	case link.MissingFolder:
		if hostfs.Resolve(path.Dir(name)).Mode.IsDir() {
			s.explainWrite(name, link.MissingFolder)
		}
	case link.ReadOnly, link.ReadOnlyFile:
		s.explainWrite(name, message.RefusedKind())
	case link.ForeignSocket:
		s.explainSocket(name)
	case link.DatagramSocket:
		s.explainDatagrams(name)
	case link.HostDatagrams:
		hint := "the " + s.backend.Name() + " backend has no UDP; use another"
		s.blocks.Add(Block{Category: "network", What: "UDP port " + message.Text, Hint: hint})
	case link.Unreadable:
		if s.request.Explain {
			s.explainRead(name)
		}
	}
}

func (s *Sandbox) protectedBlock(name, hint string) Block {
	reason, _, _ := strings.Cut(hint, ";")
	return Block{"write", name, hint, policy.Grant{
		Key: policy.Unprotect, Value: paths.Spell(name, s.Config().Workspace), Path: name,
		Warning: "this lets the command run code on the host: " + reason,
	}}
}

// explainQuarantine reports a file that the guard has moved.
func (s *Sandbox) explainQuarantine(name, to string) {
	hint := s.keepHint(name, newRepositoryReason)
	switch {
	case s.HasCopies(): // that quarantine ends with the sandbox
		s.blocks.Force(s.protectedBlock(name, hint))
	case s.record == nil:
	case path.IsAbs(to):
		s.blocks.Force(s.quarantinedBlock(name, hint, to))
	default:
		s.blocks.Force(s.quarantinedBlock(name, hint, s.record.RecordsDir+"/"+to))
	}
}

// pnpmProbe is the file that pnpm tries to write in each folder from / down, to find a place for its store.
const pnpmProbe = "_tmp_[0-9]*_????????????????????????????????"

func (s *Sandbox) explainWrite(name string, kind link.RefusedKind) {
	if hint, grant := s.plan.Restriction(name); hint != "" && grant == "" {
		s.blocks.Add(Block{Category: "write", What: name, Hint: hint})
		return
	}
	if s.shape.Unmounted && (path.Dir(name) == "/tmp" || path.Dir(name) == "/var/tmp") {
		s.blocks.Add(Block{Category: "write", What: name, Hint: "this backend has no /tmp of its own; use $TMPDIR"})
		return
	}
	if isProbe, _ := path.Match(pnpmProbe, path.Base(name)); isProbe {
		return
	}
	// A grant must name something that exists.
	place := hostfs.Resolve(name)
	for !place.Mode.IsDir() && (kind != link.ReadOnlyFile || !place.Exists) {
		place = hostfs.Resolve(path.Dir(place.Path))
	}
	s.blocks.Add(s.grantableBlock("write", name, policy.Write, place.Path))
}

// routineReads are looked at by runtimes as they start, which do well without them.
var routineReads = []string{"/sys/kernel", "/sys/fs", "/sys/devices/system", "/run/nscd", "/run/systemd"}

func isWithinAny(name string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return paths.Within(name, dir) })
}

func (s *Sandbox) explainRead(name string) {
	place := hostfs.Resolve(name)
	if !place.Exists || unix.Access(place.Path, unix.R_OK) != nil || isWithinAny(place.Path, routineReads) {
		return
	}
	hint, grant := s.plan.Restriction(place.Path)
	switch {
	case grant != "":
		s.blocks.Add(s.grantableBlock("read", name, policy.Read, grant))
	case hint != "":
		s.blocks.Add(Block{Category: "read", What: name, Hint: hint})
	default:
		s.blocks.Add(s.grantableBlock("read", name, policy.Read, name))
	}
}

// grantableBlock returns the block for name, which a grant of the path granted under key would lift.
func (s *Sandbox) grantableBlock(category, name string, key policy.Key, granted string) Block {
	grant := policy.Grant{Key: key, Value: paths.Spell(granted, s.Config().Workspace), Path: granted}
	hint := "allow it with --" + category + " " + printable.ShellWord(grant.Value)
	switch {
	case s.mayHoldCredentials(granted):
		grant.Warning = granted + " may hold credentials"
		hint += ", but it may hold credentials"
	case key == policy.Write && s.isRunByHost(granted):
		grant.Warning = "the host runs what is in " + granted
	}
	return Block{category, name, hint, grant}
}

func (s *Sandbox) mayHoldCredentials(name string) bool {
	const maxEntries = 500
	home := s.Config().Host.Home
	if policy.MayHoldCredentials(name, home) ||
		policy.MayHoldCredentials(hostfs.Resolve(name).Path, hostfs.Resolve(home).Path) {
		return true
	}
	entries, _, _ := hostfs.List(name, maxEntries)
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return policy.MayHoldCredentials(path.Join(name, entry.Name()), home)
	})
}

// isRunByHost reports whether a path holds, or lies in, a folder of the host's programs or settings.
func (s *Sandbox) isRunByHost(name string) bool {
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

func (s *Sandbox) explainSocket(name string) {
	place := hostfs.Resolve(name)
	if place.Mode&fs.ModeSocket == 0 || isWithinAny(place.Path, routineSockets) {
		return
	}
	if hint := s.plan.Hiding(place.Path); hint != "" {
		s.blocks.Add(Block{Category: "socket", What: name, Hint: hint})
		return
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
	s.blocks.Add(Block{"socket", name, hint, grant})
}

func (s *Sandbox) explainDatagrams(name string) {
	const hint = "this kernel cannot confine a Unix datagram socket; " +
		"use a stream socket, or a kernel with Landlock ABI 9"
	if !isWithinAny(hostfs.Resolve(name).Path, routineSockets) {
		s.blocks.Add(Block{Category: "socket", What: name, Hint: hint})
	}
}
