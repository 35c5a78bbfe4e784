package emulate

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// A virtual file exists only in the sandbox, at a path that the host lacks. An agent's managed settings are one.
// Programs look before they open, so the guard answers stat and access for these too.

// findVirtualFiles returns what stands for each virtual file, and for each absent folder above it. Such a folder lists
// the file only if the real file is kept under folders of the same names.
func findVirtualFiles(mounts []link.Mount, emptyFolder string) map[string]string {
	found := map[string]string{}
	for _, m := range mounts {
		if !substitutesFile(m) {
			continue
		}
		name, source := m.Path, m.Source
		for hostfs.Lstat(name).Mode == 0 {
			found[name] = source
			if name != m.Path && !strings.HasSuffix(m.Source, m.Path) {
				found[name] = emptyFolder
			}
			name, source = path.Dir(name), path.Dir(source)
		}
	}
	return found
}

func (v *view) HasVirtualFiles() bool { return len(v.virtualFiles) > 0 }

func (v *view) StatVirtual(lookup guard.Lookup) (bool, error) {
	if !v.HasVirtualFiles() || lookup.Kind == guard.Chdir {
		return false, nil
	}
	caller, args := &v.call.Caller, lookup.Args
	name, _ := caller.ReadString(args[0])
	source := v.virtualFiles[path.Clean(name)]
	if !path.IsAbs(name) || source == "" {
		return false, nil
	}
	switch lookup.Kind {
	case guard.Access:
		return true, unix.Access(source, uint32(args[1]))
	case guard.Statx:
		var stat unix.Statx_t
		if err := unix.Statx(unix.AT_FDCWD, source, 0, int(int32(args[2])), &stat); err != nil {
			return true, err
		}
		return true, notify.WriteValue(caller, args[3], &stat)
	default:
		var stat unix.Stat_t
		if err := unix.Stat(source, &stat); err != nil {
			return true, err
		}
		return true, notify.WriteValue(caller, args[1], &stat)
	}
}
