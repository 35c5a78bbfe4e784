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

// refused turns what the guard saw fail into a block, if the sandbox was the cause.
func (r *Run) refused(message *link.Message) {
	name := path.Join("/", message.Text)
	switch message.Number {
	case link.RefusedWrite:
		r.blocks.add(r.protectedBlock(name, message.Hint))
	case link.RefusedCommand:
		r.blocks.add(Block{Category: "command", What: message.Text, Hint: message.Hint})
	case link.RefusedNetwork:
		r.blocks.add(Block{Category: "network", What: message.Text, Hint: message.Hint})
	case link.DeniedWrite:
		r.blocks.add(Block{Category: "write", What: name, Hint: message.Hint})
	case link.Quarantined:
		if to := message.Hint; r.traits.Copies { // that quarantine is out of reach
			r.blocks.force(r.protectedBlock(name, r.keepHint(name, newRepositoryReason)))
		} else if r.record != nil {
			if !path.IsAbs(to) {
				to = r.record.RecordsDir + "/" + to
			}
			r.blocks.force(r.quarantinedBlock(name, r.keepHint(name, newRepositoryReason), to))
		}
	case link.MissingFolder:
		if hostfs.Resolve(path.Dir(name)).Mode.IsDir() {
			r.blockWrite(name, false)
		}
	case link.ReadOnly, link.ReadOnlyFile:
		r.blockWrite(name, message.Number == link.ReadOnlyFile)
	case link.ForeignSocket:
		r.blockSocket(name)
	case link.DatagramSocket:
		r.blockDatagrams(name)
	case link.HostDatagrams:
		r.blocks.add(Block{Category: "network", What: "UDP port " + message.Text, Hint: "the " + r.backend.Name() + " backend has no UDP; use another"})
	case link.Unreadable:
		if r.Explain {
			r.blockRead(name)
		}
	}
}

func (r *Run) protectedBlock(name, hint string) Block {
	reason, _, _ := strings.Cut(hint, ";")
	return Block{"write", name, hint, policy.Grant{
		Key: policy.Unprotect, Value: paths.Spell(name, r.Config.Workspace), Path: name,
		Warning: "this lets the command run code on the host: " + reason,
	}}
}

func (r *Run) blockWrite(name string, isFile bool) {
	if hint, grant := r.plan.Restriction(name); hint != "" && grant == "" {
		r.blocks.add(Block{Category: "write", What: name, Hint: hint})
		return
	}
	if r.traits.Unmounted && (path.Dir(name) == "/tmp" || path.Dir(name) == "/var/tmp") {
		r.blocks.add(Block{Category: "write", What: name, Hint: "this backend has no /tmp of its own; use $TMPDIR"})
		return
	}
	// A grant must name something that exists.
	place := hostfs.Resolve(name)
	for !place.Mode.IsDir() && (!isFile || !place.Exists) {
		place = hostfs.Resolve(path.Dir(place.Path))
	}
	if isProbe, _ := path.Match(pnpmProbe, path.Base(name)); !isProbe {
		r.blocks.add(r.grantable("write", name, policy.Write, place.Path))
	}
}

// pnpmProbe is the file that pnpm tries in each folder from / down, to find a place for its store.
const pnpmProbe = "_tmp_[0-9]*_????????????????????????????????"

// routineProbes are what runtimes look at as they start, and do well without.
var routineProbes = []string{"/sys/kernel", "/sys/fs", "/sys/devices/system", "/run/nscd", "/run/systemd"}

func (r *Run) blockRead(name string) {
	place := hostfs.Resolve(name)
	if !place.Exists || unix.Access(place.Path, unix.R_OK) != nil ||
		slices.ContainsFunc(routineProbes, func(dir string) bool { return paths.Within(place.Path, dir) }) {
		return
	}
	switch hint, grant := r.plan.Restriction(place.Path); {
	case grant != "":
		r.blocks.add(r.grantable("read", name, policy.Read, grant))
	case hint != "":
		r.blocks.add(Block{Category: "read", What: name, Hint: hint})
	default:
		r.blocks.add(r.grantable("read", name, policy.Read, name))
	}
}

func (r *Run) grantable(category, name string, key policy.Key, granted string) Block {
	grant := policy.Grant{Key: key, Value: paths.Spell(granted, r.Config.Workspace), Path: granted}
	hint := "allow it with --" + category + " " + printable.ShellWord(grant.Value)
	switch {
	case r.mayHoldCredentials(granted):
		grant.Warning, hint = granted+" may hold credentials", hint+", but it may hold credentials"
	case key == policy.Write && r.isRunByHost(granted):
		grant.Warning = "the host runs what is in " + granted
	}
	return Block{category, name, hint, grant}
}

func (r *Run) mayHoldCredentials(name string) bool {
	const mostEntries = 500
	home := r.Config.Host.Home
	entries, _, _ := hostfs.List(name, mostEntries)
	return policy.MayHoldCredentials(name, home) || policy.MayHoldCredentials(hostfs.Resolve(name).Path, hostfs.Resolve(home).Path) ||
		slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return policy.MayHoldCredentials(path.Join(name, entry.Name()), home) })
}

func (r *Run) isRunByHost(name string) bool {
	search, _ := r.Config.Host.Getenv("PATH")
	return slices.ContainsFunc(append(strings.Split(search, ":"), "/etc", "/usr", "/opt", r.Config.Host.XDG("CONFIG", "")), func(dir string) bool {
		return path.IsAbs(dir) && (paths.Within(name, path.Clean(dir)) || paths.Within(path.Clean(dir), name))
	})
}
