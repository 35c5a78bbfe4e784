package keeper

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/backend/remote/transfer"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// view is the plan, translated for an init that makes no mounts. Each entry only says what may be reached at a path.
type view struct {
	mounts []link.Mount
	rules  []link.Rule
}

// notFromImage are the image's top-level folders that the sandbox replaces with its own, or does not need.
var notFromImage = []string{"/boot", "/dev", "/home", "/media", "/mnt", "/proc", "/root", "/run", "/sys", "/tmp"}

// newView translates a plan, and writes the sandbox's own files.
func newView(planned []link.Mount, home string) (*view, error) {
	v := new(view)
	v.show(link.OwnDir, 0) // the guard expects the sandbox's own folder first
	v.showImage(planned)
	user, group := strconv.Itoa(os.Geteuid()), strconv.Itoa(os.Getegid())
	accounts := []link.Mount{account("/etc/group", "cordon:x:"+group+":")}
	if !strings.ContainsAny(home, ":\n") {
		accounts = append(accounts, account("/etc/passwd", "cordon:x:"+user+":"+group+"::"+home+":/bin/sh"))
	}
	for i, m := range append(accounts, planned...) {
		if err := v.add(m, link.OwnDir+"/file-"+strconv.Itoa(i)); err != nil {
			return nil, fmt.Errorf("cannot set up %s: %w", m.Path, err)
		}
	}
	return v, nil
}

// show lets the command reach a path. The guard performs any writes there.
func (v *view) show(name string, flags link.Flags) {
	if flags&(link.Writable|link.Device) == link.Writable {
		flags |= link.GuardWritten
	}
	v.mounts = append(v.mounts, link.Mount{Op: link.Bind, Flags: flags, Path: name, Source: name})
}

// showImage shows the image's top-level folders. It leaves out those that are volumes, as only their granted parts may
// be reached.
func (v *view) showImage(planned []link.Mount) {
	tops, _, _ := hostfs.List("/", 0)
	names := []string{"/sys/devices/system/cpu"} // runtimes count cores and caches here
	for _, top := range tops {
		name := "/" + top.Name()
		isCopiedHere := func(m link.Mount) bool { return transfer.Travels(m) && paths.Within(m.Path, name) }
		isVolume := !IsSystem(name) && slices.ContainsFunc(planned, isCopiedHere)
		if top.Type()&os.ModeSymlink == 0 && !isVolume && !slices.Contains(notFromImage, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		v.show(name, 0)
	}
}

// account returns one of the image's account files, with a line in front.
func account(file, line string) link.Mount {
	others, _ := os.ReadFile(file) //nolint:forbidigo // the image's own file
	return link.Mount{Op: link.File, Path: file, Source: line + "\n" + string(others)}
}

// add translates one mount. A file that cannot be written at its own path is written at spare.
//
//nolint:forbidigo // the paths are in the pod's own tree, and no command has run yet
func (v *view) add(m link.Mount, spare string) error {
	switch m.Op {
	case link.File:
		if paths.Within(m.Path, link.OwnDir) {
			mode := os.FileMode(link.FileMode(m.Source) & 0o555)
			return errors.Join(os.MkdirAll(path.Dir(m.Path), 0o755), os.WriteFile(m.Path, []byte(m.Source), mode))
		}
		v.mounts = append(v.mounts, link.Mount{Op: link.Bind, Flags: link.IsFile, Path: m.Path, Source: spare})
		return os.WriteFile(spare, []byte(m.Source), 0o444)
	case link.Copy:
		v.mounts = append(v.mounts, link.Mount{Op: link.Bind, Flags: link.IsFile, Path: m.Path, Source: m.Source})
	case link.Folder:
		return os.MkdirAll(m.Path, 0o755)
	case link.Symlink: // where this fails, the image has its own
		_ = os.MkdirAll(path.Dir(m.Path), 0o755)
		_ = os.Symlink(m.Source, m.Path)
	case link.Pin:
		v.rules = append(v.rules, link.Rule{Kind: link.Pinned, Path: m.Path})
	case link.Bind:
		v.show(m.Path, m.Flags)
	case link.Tmpfs:
		return v.addScratch(m)
	default:
		v.mounts = append(v.mounts, m)
	}
	return nil
}

func (v *view) addScratch(m link.Mount) error {
	var stat unix.Statfs_t
	if m.Flags&link.Writable == 0 {
		v.mounts = append(v.mounts, m) // which hides the path
		return nil
	}
	if unix.Statfs(m.Path, &stat) == nil && stat.Type == unix.TMPFS_MAGIC && !isOnNodeDisk(m.Path) {
		v.mounts = append(v.mounts, m) // so that init counts its contents as memory
	}
	v.show(m.Path, m.Flags)
	limit, err := strconv.ParseUint(m.Source, 10, 64)
	if err == nil && (stat.Blocks == 0 || stat.Blocks-1 > limit/uint64(stat.Bsize)) {
		return fmt.Errorf("%s cannot be enforced, as the node has not held the volume to it; drop the limit",
			policy.TmpSize)
	}
	return nil
}

// isOnNodeDisk tells the node's disk, which may itself be a tmpfs and which other pods share, from the pod's own tmpfs.
func isOnNodeDisk(name string) bool { return hostfs.Lstat(name).Device == hostfs.Lstat(Dir).Device }
