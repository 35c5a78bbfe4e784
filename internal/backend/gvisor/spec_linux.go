package gvisor

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

type object = map[string]any

// specFor returns an OCI config whose root is the tree that the mounts have built. gVisor caches its root as if
// nothing else could change it, so the workspace and each writable place are separate mounts.
func specFor(mounts []link.Mount, workspace string, memory int64) string {
	list := []object{{"destination": "/proc", "type": "proc"}}
	var separate []link.Mount
	for _, m := range mounts {
		var above link.Mount
		for _, outer := range separate {
			if paths.Within(m.Path, outer.Path) {
				above = outer
			}
		}
		isWritable := m.Flags&link.Writable != 0
		isInSeparateBind := above.Path != "" && above.Op != link.Tmpfs
		switch {
		case m.Op == link.Tmpfs && (isWritable || m.Path == "/tmp" || m.Path == "/dev/shm"):
			list = append(list, object{"destination": m.Path, "type": "tmpfs", "options": tmpfsOptions(m, memory)})
		case isInSeparateBind, m.Flags&link.Device != 0, m.Op == link.Pin, m.Op == link.Symlink, m.Op == link.Proc:
			continue
		case isWritable || above.Path != "" || m.Path == workspace:
			// The host's mounts say what is read-only.
			options := []string{"rbind", "rw"}
			list = append(list, object{"destination": m.Path, "source": m.Path, "type": "bind", "options": options})
			m.Op = link.Bind
		default:
			continue
		}
		separate = append(separate, m)
	}
	forInit := []string{"CAP_SETUID"}
	spec, _ := json.Marshal(object{
		"ociVersion": "1.0.2", "root": object{"path": "/", "readonly": true}, "mounts": list,
		"process": object{
			"args": []string{link.InitPath, string(link.Bridged)}, "cwd": "/",
			"user": object{"uid": 0, "gid": 0}, "noNewPrivileges": true,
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
	sizes := slices.DeleteFunc([]int64{size, memory}, func(size int64) bool { return size == 0 })
	if len(sizes) > 0 {
		options = append(options, "size="+strconv.FormatInt(slices.Min(sizes), 10))
	}
	return options
}
