package layout

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Shape is what a plan must know of the backend that it is for. The zero value is for init's own mounts, with no
// guard.
type Shape struct {
	// Guarded means that the write guard runs.
	Guarded bool
	// Copied means that the command works on copies of the host's files.
	Copied bool
	// SweepDir, if it is set, is where a run with no guard may keep private copies of protected paths.
	SweepDir string
	// Image means that the system's folders and programs are an image's, and not the host's.
	Image bool
	// Unmounted means that nothing can be shown at another path than its own. It needs Scratch.
	Unmounted bool
	// Scratch, if it is set, is a folder of the host's for the sandbox's own files, where init cannot make them.
	// The plan then has only Bind, Tmpfs, Symlink, Proc and Devpts, and if Unmounted, Pin.
	Scratch string
	// Init, if it is set, is the program to show at link.InitPath.
	Init string
	// AsRoot means that the user is number 0 inside.
	AsRoot bool
	// Renumbered means that files have other inodes or owners inside than on the host.
	Renumbered bool
	// ExecTmp adds a TMPDIR that programs can run from, though they cannot from /tmp.
	ExecTmp bool
	// Overlays means that init may mount an overlay.
	Overlays bool
	// Command is the one command that the sandbox is for, or "" if any may follow.
	Command string
}

// Minimal plans walls with no workspace, to try whether a backend works at all.
func Minimal(shape Shape) (*Plan, error) {
	p := newPlanner(&config.Config{Policy: policy.Defaults()})
	p.shape = shape
	p.plan.IsTrial = true
	p.addPrivate()
	p.grantSystem()
	return &p.plan, p.each(p.relocate, p.assemble, p.materialize)
}

// onHost returns where one of the sandbox's own files is kept.
func (p *planner) onHost(name string) string {
	return p.shape.Scratch + "/own" + strings.TrimPrefix(name, link.OwnDir)
}

// OwnDirOnHost returns the folder that has the sandbox's own files, for a shape with Scratch.
func (p *Plan) OwnDirOnHost() string { return p.planner.onHost("") }

// relocate gives the sandbox's own places their real paths, where there are no mounts to give them others.
func (p *planner) relocate() error {
	if !p.shape.Unmounted {
		return nil
	}
	var renames []string
	for name, own := range maps.Clone(p.private) {
		kept := own.Source
		if own.Op == link.Tmpfs {
			flat := strings.ReplaceAll(strings.Replace(name, link.OwnDir, "/own", 1)[1:], "/", "-")
			kept = p.shape.Scratch + "/" + flat
			p.plan.Folders = append(p.plan.Folders, Folder{kept, 0o700})
		} else if name != spareHome {
			continue
		}
		delete(p.private, name)
		p.addOwn(link.Mount{Op: link.Bind, Flags: own.Flags, Path: kept, Source: kept})
		p.scratch[kept] = true
		if name == spareHome {
			p.home.kept = kept
		}
		switch name {
		case "/dev/shm":
			p.addOwn(link.Mount{Op: link.Bind, Path: name, Source: kept})
		case "/tmp":
			if p.plan.Env["TMPDIR"] == name {
				p.plan.Env["TMPDIR"] = kept
			}
		default:
			renames = append(renames, name, kept)
		}
	}
	rename := strings.NewReplacer(append(renames, link.OwnDir+"/", p.onHost("")+"/")...).Replace
	for name, value := range p.plan.Env {
		p.plan.Env[name] = rename(value)
	}
	for _, own := range p.private {
		if own.Op == link.File {
			own.Source = rename(own.Source)
			p.addOwn(own)
		}
	}
	return nil
}

// materialize is for backends where init cannot make files. It turns each into a file of the host's, and a bind mount.
func (p *planner) materialize() error {
	if p.shape.Scratch == "" {
		return nil
	}
	own := link.Mount{Op: link.Bind, Flags: link.Create, Path: link.OwnDir, Source: p.onHost("")}
	if p.shape.Unmounted {
		own.Path = own.Source
	}
	p.plan.Files, p.plan.Links = map[string]string{}, map[string]string{}
	p.plan.Folders = append(p.plan.Folders, Folder{own.Source, 0o755})
	mounts := []link.Mount{own}
	var late []link.Mount
	for i, m := range p.plan.Walls.Mounts {
		isOwn := paths.Within(m.Path, link.OwnDir)
		switch {
		case m.Op == link.File && isOwn:
			p.plan.Files[p.onHost(m.Path)] = m.Source
			continue
		case m.Op == link.File:
			name := p.onHost("/file-" + strconv.Itoa(i))
			p.plan.Files[name] = m.Source
			late = append(late, link.Mount{Op: link.Bind, Flags: m.Flags | link.IsFile, Path: m.Path, Source: name})
			continue
		case m.Op == link.Symlink && isOwn:
			p.plan.Links[p.onHost(m.Path)] = m.Source
			continue
		case m.Op == link.Copy:
			m.Op, m.Source = link.Bind, p.onHost(m.Source)
		case isOwn && m.Flags&link.IsFile != 0:
			p.plan.Files[p.onHost(m.Path)] = ""
		case isOwn:
			p.plan.Folders = append(p.plan.Folders, Folder{p.onHost(m.Path), 0o755})
		}
		if m.Op != link.Folder {
			mounts = append(mounts, m)
		}
	}
	p.plan.Walls.Mounts = slices.Concat(mounts, late)
	return nil
}

// pinWithoutPinMounts is for backends that cannot mount one path twice, or mount on a link. It leaves the pins to the
// guard, or returns the folders to mount on themselves.
func (p *planner) pinWithoutPinMounts() (folders []string, err error) {
	for _, name := range parentsFirst(p.pins) {
		switch place := p.fs.Resolve(name); {
		case p.shape.Guarded:
			p.addRule(link.Pinned, name, "", "")
		case len(place.Links) > 0:
			return nil, fmt.Errorf("a protected or denied path leads through the link %s, which cannot be enforced "+
				"here without the write guard; replace the link, or use the native backend", name)
		case place.Mode&fs.ModeDir != 0:
			folders = append(folders, name)
		}
	}
	return folders, nil
}

func (p *planner) identity() (uid, gid int) {
	if p.shape.AsRoot {
		return 0, 0
	}
	return os.Geteuid(), os.Getegid()
}

func (p *planner) isInScratchFolder(name string) bool {
	return p.shape.Scratch != "" && paths.Within(name, p.shape.Scratch)
}
