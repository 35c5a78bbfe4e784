package emulate

import (
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/core/shared/reach"
)

// view is the guard.View: it says what the plan's mounts would have shown at each path, and performs every open.
// Landlock cannot hide a file inside a folder that it allows, so no open that can read may go back to the kernel.
type view struct {
	call        *notify.Call
	files       guard.FileService
	reporter    guard.ReportService
	explains    bool
	procSecrets []string

	mounts *reach.Map
	// ancestors are the folders that lead to a mount.
	ancestors map[string]bool
	ownDir    string
	// emptyFolder is opened in place of a folder that would show nothing of the host's.
	emptyFolder string
	// virtualFiles maps each virtual path to the real one that stands for it.
	virtualFiles map[string]string
	terminals    terminals
	streams      streams
}

func newView(o *guard.EmulatorOptions) *view {
	v := &view{
		call: o.Call, files: o.Files, reporter: o.Reporter, explains: o.Explain, procSecrets: o.ProcSecrets,
		mounts: reach.New(o.Mounts), ancestors: map[string]bool{}, terminals: terminals{}, streams: streams{},
	}
	// The first mount has the sandbox's own files.
	v.ownDir = o.Mounts[0].Source
	v.emptyFolder = path.Join(v.ownDir, path.Base(link.EmptyFolder))
	v.virtualFiles = findVirtualFiles(o.Mounts, v.emptyFolder)
	for _, m := range o.Mounts {
		for dir := m.Path; dir != "/"; {
			dir = path.Dir(dir)
			v.ancestors[dir] = true
		}
	}
	return v
}

// deleted is what the kernel adds to the path of an open file that has lost its name.
const deleted = " (deleted)"

// mountAt returns an empty Tmpfs for a path that is absent or hidden.
func (v *view) mountAt(name string) link.Mount {
	// A descriptor may lead to a hidden file that the host has replaced since.
	if was, isGone := strings.CutSuffix(name, deleted); isGone {
		if m := v.mountAt(was); !showsHost(m) {
			return m
		}
		if paths.CredentialFormat(was) != paths.NoFormat {
			return link.Mount{Op: link.Tmpfs} // its mark can no longer be found
		}
	}
	m := v.mounts.MountAt(name)
	// The supervisor marks the credential files that appear during the run.
	if mark := protect.CopyName(name); mark != "" && showsHost(m) {
		if source := path.Join(v.ownDir, mark); hostfs.Lstat(source).Mode != 0 {
			return link.Mount{Op: link.Bind, Flags: link.IsFile, Path: name, Source: source}
		}
	}
	return m
}

// showsHost reports whether a mount would show the host's own file at each of its paths.
func showsHost(m link.Mount) bool { return reach.Of(m) != reach.None }

func (v *view) IsWritable(name string) bool {
	if v.files.IsDisguised(name) {
		name = path.Dir(name)
	}
	return reach.Of(v.mountAt(name)) == reach.Write
}

func (v *view) IsPrivate(p *guard.Place) bool { return isNameless(p) || v.terminals.has(p.Path) }

func (v *view) MayRun(p *guard.Place) bool { return isNameless(p) || showsHost(v.mountAt(p.Path)) }

// Redirect gives /dev/shm a folder of the sandbox's own. The C library only opens, links and removes files there.
func (v *view) Redirect(name string) string {
	const shared = "/dev/shm"
	if !strings.HasPrefix(name, shared+"/") {
		return name
	}
	if m := v.mounts.MountAt(shared); m.Path == shared {
		return m.Source + name[len(shared):]
	}
	return name
}

// isNameless is true for a pipe, a socket or a memfd.
func isNameless(p *guard.Place) bool {
	return p.Name == "" && (!path.IsAbs(p.Path) || (strings.HasPrefix(p.Path, "/memfd:") && p.Info.Links == 0))
}
