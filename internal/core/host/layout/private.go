package layout

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// ExecTmp is a whole agent's TMPDIR. Programs can run from it, though they cannot from its /tmp.
const ExecTmp = link.OwnDir + "/tmp"

// InsideSandbox reports whether this process runs in a Cordon sandbox.
func InsideSandbox() bool {
	// With no mounts, the sandbox's own files lie beside its git config.
	_, exists := hostfs.Owner(link.EmptyFile)
	if beside := os.Getenv("GIT_CONFIG_SYSTEM"); !exists && os.Getenv("CORDON") == "1" && beside != "" {
		_, exists = hostfs.Owner(path.Join(path.Dir(beside), path.Base(link.EmptyFile)))
	}
	return exists
}

func (p *planner) addOwn(mount link.Mount) { p.private[mount.Path] = mount }

func (p *planner) addPrivate() {
	p.addOwn(link.Mount{Op: link.File, Path: link.EmptyFile})
	p.addOwn(link.Mount{Op: link.Folder, Path: link.EmptyFolder})
	proc := link.Mount{Op: link.Proc, Path: "/proc"}
	// Much of /proc obeys user 0 with no capability, so root gets it read-only.
	if os.Geteuid() != 0 {
		proc.Flags = link.Writable
	}
	p.addOwn(proc)
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		device := "/dev/" + name
		p.addOwn(link.Mount{Op: link.Bind, Flags: link.Device | link.IsFile, Path: device, Source: device})
	}
	p.addOwn(link.Mount{Op: link.Devpts, Flags: link.Writable | link.Device, Path: "/dev/pts"})
	for _, symlink := range []hostfs.Link{
		{Path: "/dev/ptmx", Target: "pts/ptmx"}, {Path: "/dev/fd", Target: "/proc/self/fd"},
		{Path: "/dev/stdin", Target: "fd/0"},
		{Path: "/dev/stdout", Target: "fd/1"},
		{Path: "/dev/stderr", Target: "fd/2"},
		{Path: "/var/tmp", Target: "/tmp"},
	} {
		p.links[symlink.Path] = symlink.Target
	}
	for _, name := range []string{"/tmp", "/dev/shm"} {
		p.addOwn(link.Mount{Op: link.Tmpfs, Flags: link.Writable | p.tmpFlags(), Path: name, Source: p.tmpSize()})
	}
	p.plan.Env["TMPDIR"] = "/tmp"
	if p.shape.ExecTmp || p.Launch != nil {
		p.addOwn(link.Mount{Op: link.Tmpfs, Flags: link.Writable, Path: ExecTmp, Source: p.tmpSize()})
		p.plan.Env["TMPDIR"] = ExecTmp
	}
	if p.shape.Init != "" {
		p.addOwn(link.Mount{Op: link.Bind, Flags: link.IsFile, Path: link.InitPath, Source: p.shape.Init})
	}
}

// restrictPrivate applies the denials that name the sandbox's own file systems.
func (p *planner) restrictPrivate() error {
	for _, entry := range slices.Concat(p.Policy.Entries(policy.DenyRead), p.Policy.Entries(policy.DenyWrite)) {
		root := entry.Path().Root
		at, own, found := nearest(p.private, root)
		switch {
		case !found, p.scratch[at]: // a denial in the home is meant for the user's own files
		case own.Op != link.Tmpfs:
			const format = "%s: %s cannot be enforced on %s, which is the sandbox's own; remove %s"
			return fmt.Errorf(format, entry.Origin, entry.Key, at, entry.Text)
		case at == root && entry.Path().Glob == "":
			own.Flags &^= link.Writable
			p.addOwn(own)
		}
	}
	return nil
}

func (p *planner) tmpFlags() link.Flags {
	if p.Policy.On(policy.TmpExec) {
		return 0
	}
	return link.NoExec
}

func (p *planner) tmpSize() string {
	if size := p.Policy.Limits().TmpSize; size > 0 {
		return strconv.FormatInt(size, 10)
	}
	return ""
}
