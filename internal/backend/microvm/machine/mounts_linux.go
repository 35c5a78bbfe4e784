package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/backend/remote/transfer"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// notFromImage are the top-level folders that the sandbox replaces with its own, or does not need.
var notFromImage = []string{
	"/boot", "/dev", "/home", "/lost+found", "/media", "/mnt", "/proc", "/root", "/run", "/sys", "/tmp",
	copiesDir, recordsDir,
}

// withImage translates a plan's mounts for the guest: first the image's folders, and then the copies in place of the
// host's files. Whatever the plan would make inside the image's folders is made in the writable layer.
func withImage(planned []link.Mount) ([]link.Mount, error) {
	isMounted := map[string]bool{}
	for _, m := range planned {
		isMounted[m.Path] = true
	}
	tops, _, err := hostfs.List("/", 0)
	var mounts []link.Mount
	if !isMounted["/sys"] && !isMounted[cpusDir] {
		mounts = append(mounts, link.Mount{Op: link.Bind, Flags: link.Create, Path: cpusDir, Source: cpusDir})
	}
	fromImage := map[string]bool{}
	for _, top := range tops {
		name := "/" + top.Name()
		if slices.Contains(notFromImage, name) || isMounted[name] {
			continue
		}
		if target, err := os.Readlink(name); err == nil {
			mounts = append(mounts, link.Mount{Op: link.Symlink, Path: name, Source: target})
		} else if top.IsDir() {
			mounts = append(mounts, link.Mount{Op: link.Bind, Flags: link.Create, Path: name, Source: name})
		}
		fromImage[name] = true
	}
	for _, m := range planned {
		if transfer.Travels(m) {
			m.Source = copiesDir + m.Source
		}
		top := m.Path
		for !fromImage[top] && top != "/" && (top == m.Path || !isMounted[top]) {
			top = path.Dir(top)
		}
		if fromImage[top] {
			if err := makeInImage(m); err != nil {
				return nil, fmt.Errorf("cannot set up %s: %w", m.Path, err)
			}
			if m.Op == link.File || m.Op == link.Symlink || m.Op == link.Folder {
				continue
			}
		}
		mounts = append(mounts, m)
	}
	return mounts, err
}

// cpusDir is where runtimes count cores and caches.
const cpusDir = "/sys/devices/system/cpu"

// makeInImage makes a planned file, folder or link, or a mount point, in place of whatever the image has there.
//
//nolint:forbidigo // the guest's own root, before any command runs
func makeInImage(m link.Mount) error {
	if links := hostfs.Resolve(path.Dir(m.Path)).Links; len(links) > 0 {
		return errors.New("the image has a link at " + links[0].Path)
	}
	if err := os.MkdirAll(path.Dir(m.Path), 0o755); err != nil {
		return err
	}
	isFolder := m.Op != link.File && m.Op != link.Symlink && m.Flags&link.IsFile == 0
	if info, err := os.Lstat(m.Path); err == nil && isFolder && info.IsDir() {
		return nil
	}
	if err := os.RemoveAll(m.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	switch {
	case isFolder:
		return os.Mkdir(m.Path, 0o755)
	case m.Op == link.Symlink:
		return os.Symlink(m.Source, m.Path)
	case m.Op == link.File:
		return os.WriteFile(m.Path, []byte(m.Source), 0o444)
	}
	return os.WriteFile(m.Path, nil, 0o444)
}
