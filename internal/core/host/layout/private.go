package layout

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

const (
	homeDir = link.OwnDir + "/home"
	// ExecTmp is a whole agent's TMPDIR. Programs can run from it, though they cannot from its /tmp.
	ExecTmp = link.OwnDir + "/tmp"
	// HomesDir is in the state directory. Its last name is the format's version.
	HomesDir = "homes/v1"
)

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
		case !found:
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

func (p *planner) addHome() error {
	home := homeDir
	switch kind := p.Policy.Text(policy.Home); {
	case p.Launch != nil:
		p.plan.Folders = append(p.plan.Folders, Folder{p.Launch.Home, 0o700})
		p.addOwn(link.Mount{Op: link.Bind, Flags: link.Writable, Path: home, Source: p.Launch.Home})
	case kind == "workspace":
		home = p.Workspace
	case kind == "ephemeral":
		p.addOwn(link.Mount{Op: link.Tmpfs, Flags: link.Writable, Path: home, Source: p.tmpSize()})
	default:
		if p.Host.StateDir() == "" {
			return errors.New("there is nowhere to keep a private home; " +
				`set HOME or XDG_STATE_HOME, or set filesystem.home = "ephemeral"`)
		}
		place := p.fs.Resolve(path.Join(p.Host.StateDir(), HomesDir, homeName(p.Origin, p.Agent)))
		if !place.Exists {
			p.plan.Folders = append(p.plan.Folders, Folder{place.Path, 0o700})
		}
		p.addOwn(link.Mount{Op: link.Bind, Flags: link.Writable, Path: home, Source: place.Path})
	}
	p.plan.Env["HOME"] = home
	if uid, _ := p.identity(); uid == 0 && p.findProgram("yarn") != "" {
		p.plan.Env["XDG_CACHE_HOME"] = home + "/.cache" // for root, Yarn 1 takes /usr/local/share for the home
	}
	p.addPasswd(home)
	return nil
}

// homeName is where a workspace's home for one agent is kept. It is stored
// state: changing it would orphan every home.
func homeName(workspace, agent string) string {
	name := journal.WorkspaceName(workspace) + "/"
	if agent == "" {
		return name + "default"
	}
	if server, found := strings.CutPrefix(agent, policy.MCPPrefix); found {
		return name + "mcp-" + server
	}
	return name + "agent-" + agent
}

// addPasswd gives the user's account the sandbox's home: Java and ssh look
// there, not at HOME. It also covers accounts that come from a directory service.
func (p *planner) addPasswd(home string) {
	place := p.fs.Resolve("/etc/passwd")
	data, err := hostfs.ReadFile(place.Path, 16<<20)
	if err != nil || p.shape.Image || strings.ContainsAny(home, ":\n") {
		return
	}
	user, group := p.identity()
	uid := strconv.Itoa(user)
	name := p.plan.Env["USER"]
	if name == "" || strings.ContainsAny(name, ":\n") {
		name = "user" + uid
	}
	own := []string{name, "x", uid, strconv.Itoa(group), "", home, "/bin/sh"}
	var others []string
	for line := range strings.Lines(string(data)) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) == len(own) && fields[2] == uid {
			// The guard can read only the file that is made here, so it is told the real home.
			p.addRule(link.HostHome, fields[5], "", fields[0])
			own = fields
			own[1] = "x"
			own[5] = home
		} else {
			others = append(others, line)
		}
	}
	p.plan.Env["USER"] = own[0]
	passwd := fmt.Sprintln(strings.Join(own, ":")) + strings.Join(others, "")
	p.addOwn(link.Mount{Op: link.File, Path: link.OwnDir + "/passwd", Source: passwd})
	if _, g, visible := nearest(p.grants, place.Path); visible && !g.writable {
		p.addOwn(link.Mount{Op: link.Copy, Flags: link.IsFile, Path: place.Path, Source: link.OwnDir + "/passwd"})
		p.standIns = append(p.standIns, place.Path)
	}
}
