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

// view is a plan's mounts for an init that makes none. Each says what may be reached at a path.
type view struct {
	mounts []link.Mount
	rules  []link.Rule
}

// unshown are the top names of an image that the sandbox has its own of, or has no use for.
var unshown = []string{"/boot", "/dev", "/home", "/media", "/mnt", "/proc", "/root", "/run", "/sys", "/tmp"}

// newView writes the sandbox's own files.
func newView(planned []link.Mount, home string) (*view, error) {
	v := new(view)
	v.show(link.OwnDir, 0) // the guard takes the first for that
	v.showImage(planned)
	user := strconv.Itoa(os.Geteuid())
	accounts := []link.Mount{account("/etc/group", "cordon:x:"+strconv.Itoa(os.Getegid())+":")}
	if !strings.ContainsAny(home, ":\n") {
		accounts = append(accounts, account("/etc/passwd", "cordon:x:"+user+":"+strconv.Itoa(os.Getegid())+"::"+home+":/bin/sh"))
	}
	for i, m := range append(accounts, planned...) {
		if err := v.add(m, link.OwnDir+"/file-"+strconv.Itoa(i)); err != nil {
			return nil, fmt.Errorf("cannot set up %s: %w", m.Path, err)
		}
	}
	return v, nil
}

func (v *view) show(name string, flags link.Flags) {
	if flags&(link.Writable|link.Device) == link.Writable {
		flags |= link.GuardWritten
	}
	v.mounts = append(v.mounts, link.Mount{Op: link.Bind, Flags: flags, Path: name, Source: name})
}

// showImage leaves out a top folder that is a volume, as that holds only what is granted.
func (v *view) showImage(planned []link.Mount) {
	tops, _, _ := hostfs.List("/", 0)
	names := []string{"/sys/devices/system/cpu"} // runtimes count cores and caches here
	for _, top := range tops {
		name := "/" + top.Name()
		isVolume := !IsSystem(name) && slices.ContainsFunc(planned, func(m link.Mount) bool { return transfer.Travels(m) && paths.Within(m.Path, name) })
		if top.Type()&os.ModeSymlink == 0 && !isVolume && !slices.Contains(unshown, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		v.show(name, 0)
	}
}

func account(file, line string) link.Mount {
	others, _ := os.ReadFile(file)
	return link.Mount{Op: link.File, Path: file, Source: line + "\n" + string(others)}
}

// add keeps a file's content at spare if it cannot be at its own path.
func (v *view) add(m link.Mount, spare string) error {
	switch m.Op {
	case link.File:
		if paths.Within(m.Path, link.OwnDir) {
			return errors.Join(os.MkdirAll(path.Dir(m.Path), 0o755), os.WriteFile(m.Path, []byte(m.Source), 0o444))
		}
		v.mounts = append(v.mounts, link.Mount{Op: link.Bind, Flags: link.IsFile, Path: m.Path, Source: spare})
		return os.WriteFile(spare, []byte(m.Source), 0o444)
	case link.Copy:
		v.mounts = append(v.mounts, link.Mount{Op: link.Bind, Flags: link.IsFile, Path: m.Path, Source: m.Source})
	case link.Folder:
		return os.MkdirAll(m.Path, 0o755)
	case link.Symlink: // the image has its own, where this fails
		_, _ = os.MkdirAll(path.Dir(m.Path), 0o755), os.Symlink(m.Source, m.Path)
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
	} else if unix.Statfs(m.Path, &stat) == nil && stat.Type == unix.TMPFS_MAGIC && !isOnNodeDisk(m.Path) {
		v.mounts = append(v.mounts, m) // which has init count what is in it
	}
	v.show(m.Path, m.Flags)
	if limit, err := strconv.ParseUint(m.Source, 10, 64); err == nil && (stat.Blocks == 0 || stat.Blocks-1 > limit/uint64(stat.Bsize)) {
		return fmt.Errorf("%s cannot be enforced, as the node has not held the volume to it; drop the limit", policy.TmpSize)
	}
	return nil
}

// isOnNodeDisk is for a node whose disk is itself a tmpfs, which other pods share.
func isOnNodeDisk(name string) bool { return hostfs.Lstat(name).Device == hostfs.Lstat(Dir).Device }
