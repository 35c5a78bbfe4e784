package undo

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// In a sandbox, a credential file may be masked by a copy with placeholders. A Saver must save the real file, or an
// undo would put the placeholders in its place.

// onHost returns the entry for a path as the host has it mounted. The kernel follows links on the way to it.
func (s *Saver) onHost(name string) hostfs.Entry {
	entry := hostfs.Own(name)
	for root, fd := range s.Mounts {
		if paths.Within(name, root) {
			entry = hostfs.Entry{Dir: fd, Name: "." + strings.TrimPrefix(name, strings.TrimSuffix(root, "/"))}
		}
	}
	return entry
}

func (s *Saver) isMasked(name string) bool {
	return s.Disguised != nil && (s.Disguised[name] || paths.MayBeMasked(name)) && hostfs.IsMountedFile(name)
}

// unmasked returns the status of the real file at a path, given the status that the sandbox sees.
func (s *Saver) unmasked(name string, info hostfs.Info) hostfs.Info {
	if info.Kind() == unix.S_IFREG && s.isMasked(name) {
		info, _ = s.onHost(name).Stat()
	}
	return info
}

// copyMasked is copyFile for the real file, given its status. It fails if only the mask is in reach.
func (s *Saver) copyMasked(name string, was hostfs.Info, to hostfs.Entry) error {
	from := s.onHost(name)
	if info, _ := from.Stat(); from == hostfs.Own(name) || inodeOf(info) != inodeOf(was) {
		return unix.EBUSY
	}
	file, err := to.Create(0o600)
	if err != nil {
		return err
	}
	return errors.Join(from.CopyInto(file), file.Close())
}
