package gvisor

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

type object = map[string]any

// specFor returns an OCI config whose root is the tree that the mounts have built. gVisor caches
// that as if nothing else changed it, so the workspace and what is writable are mounts of their own.
func specFor(mounts []link.Mount, workspace string, memory int64) string {
	list := []object{{"destination": "/proc", "type": "proc"}}
	var own []link.Mount
	for _, m := range mounts {
		var above link.Mount
		for _, outer := range own {
			if paths.Within(m.Path, outer.Path) {
				above = outer
			}
		}
		switch isWritable := m.Flags&link.Writable != 0; {
		case m.Op == link.Tmpfs && (isWritable || m.Path == "/tmp" || m.Path == "/dev/shm"):
			list = append(list, object{"destination": m.Path, "type": "tmpfs", "options": tmpfsOptions(m, memory)})
		case above.Path != "" && above.Op != link.Tmpfs, m.Flags&link.Device != 0, m.Op == link.Pin, m.Op == link.Symlink, m.Op == link.Proc:
			continue
		case isWritable || above.Path != "" || m.Path == workspace:
			// The host's mounts say what is read-only.
			list, m.Op = append(list, object{"destination": m.Path, "source": m.Path, "type": "bind", "options": []string{"rbind", "rw"}}), link.Bind
		default:
			continue
		}
		own = append(own, m)
	}
	forInit := []string{"CAP_SETUID"}
	spec, _ := json.Marshal(object{
		"ociVersion": "1.0.2", "root": object{"path": "/", "readonly": true}, "mounts": list,
		"process": object{
			"args": []string{link.InitPath, string(link.Bridged)}, "cwd": "/", "user": object{"uid": 0, "gid": 0}, "noNewPrivileges": true,
			"capabilities": object{"bounding": forInit, "permitted": forInit, "effective": forInit},
		},
	})
	return string(spec)
}

// tmpfsOptions keeps a tmpfs within the memory limit, as the watchdog cannot see how full gVisor's is.
func tmpfsOptions(m link.Mount, memory int64) []string {
	options := []string{"mode=1777"}
	if m.Flags&link.Writable == 0 {
		options = append(options, "ro")
	}
	if m.Flags&link.NoExec != 0 {
		options = append(options, "noexec")
	}
	size, _ := strconv.ParseInt(m.Source, 10, 64)
	if sizes := slices.DeleteFunc([]int64{size, memory}, func(size int64) bool { return size == 0 }); len(sizes) > 0 {
		options = append(options, "size="+strconv.FormatInt(slices.Min(sizes), 10))
	}
	return options
}
