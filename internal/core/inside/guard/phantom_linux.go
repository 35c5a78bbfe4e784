package guard

import (
	"path"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// A phantom is a file that only the sandbox has, at a path that the host lacks, such as an agent's
// managed settings. Programs look before they open, so with no mounts the guard answers that too.

// phantoms returns what stands for each such file, and for each absent folder above it.
// Such a folder lists the file only if that is kept under folders of the same names.
func phantoms(mounts []link.Mount) map[string]string {
	found := map[string]string{}
	for _, m := range mounts {
		if m.Op != link.Bind || m.Source == m.Path || m.Flags&link.IsFile == 0 {
			continue
		}
		for name, source := m.Path, m.Source; hostfs.Lstat(name).Mode == 0; name, source = path.Dir(name), path.Dir(source) {
			if found[name] = source; name != m.Path && !strings.HasSuffix(m.Source, m.Path) {
				found[name] = emptyFolder(mounts)
			}
		}
	}
	return found
}

// lookAtPhantom reports whether the call was a look at one, and then has served it.
func (g *Guard) lookAtPhantom(a *arguments) (bool, error) {
	call, dirfd, rest := g.now.call, a.fd(0), a[1:]
	if slices.Contains(archLookups(), call) {
		dirfd, rest = cwd, a[:]
	} else if !slices.Contains(lookupsAt, call) {
		return false, nil
	}
	text, _ := g.text(rest[0])
	if !path.IsAbs(text) || g.phantoms[path.Clean(text)] == "" {
		return false, nil
	}
	source := g.phantoms[path.Clean(text)]
	switch {
	case call == unix.SYS_STATX:
		var stat unix.Statx_t
		return true, answerWith(g, a[4], &stat, unix.Statx(dirfd, source, 0, a.fd(3), &stat))
	case call == unix.SYS_FACCESSAT || call == unix.SYS_FACCESSAT2 || isOldAccess(call):
		return true, unix.Access(source, uint32(rest[1]))
	}
	var stat unix.Stat_t
	return true, answerWith(g, rest[1], &stat, unix.Stat(source, &stat))
}

func answerWith[T any](g *Guard, address uint64, value *T, err error) error {
	if err != nil {
		return err
	}
	return g.transfer(unix.SYS_PROCESS_VM_WRITEV, address, unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value)))
}
