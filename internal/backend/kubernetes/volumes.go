package kubernetes

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/backend/kubernetes/keeper"
	"github.com/cordon/cordon/internal/backend/launcher"
	"github.com/cordon/cordon/internal/backend/remote/transfer"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// volume is an emptyDir. Those are the only places that a restricted pod can write to.
type volume struct {
	Path     string
	InMemory bool
	// Size is in bytes, or "".
	Size string
}

// volumesFor returns the volumes that let each of a plan's files be at its own path, parents first.
func volumesFor(mounts []link.Mount) ([]volume, error) {
	volumes := []volume{{Path: link.OwnDir}, {Path: keeper.Dir}}
	add := func(v volume) {
		if !slices.ContainsFunc(volumes, func(other volume) bool { return other.Path == v.Path }) {
			volumes = append(volumes, v)
		}
	}
	var copied []string
	for _, m := range mounts {
		isCovered := slices.ContainsFunc(copied, func(above string) bool { return paths.Within(m.Path, above) })
		switch {
		case launcher.IsHostDevice(m):
			return nil, fmt.Errorf("the grant of %s cannot be enforced, as a pod has none of the host's devices; "+
				"drop it, or use the native backend", m.Path)
		case m.Op == link.Tmpfs && (m.Flags&link.Writable != 0 || m.Path == "/tmp"):
			add(volume{m.Path, true, m.Source})
		case transfer.Travels(m) && !isCovered && !paths.Within(m.Path, link.OwnDir):
			name := volumeFor(m)
			if name == "" {
				return nil, fmt.Errorf("the grant of %s cannot be enforced, as a pod cannot add that to its image; "+
					"put it in the image, or grant a folder beneath a top one", m.Path)
			}
			// Root owns a volume's top folder. So a grant directly under /tmp goes into the volume of /tmp, which then
			// moves to the node's disk. That is not done if /tmp has a size.
			tmp := slices.Index(volumes, volume{Path: "/tmp", InMemory: true})
			if name == m.Path && path.Dir(name) == "/tmp" && tmp >= 0 {
				volumes[tmp].InMemory = false
			}
			if !slices.Contains(volumes, volume{Path: path.Dir(name)}) || path.Dir(name) != "/tmp" {
				add(volume{Path: name})
			}
			copied = append(copied, m.Path)
		}
	}
	slices.SortFunc(volumes, func(a, b volume) int { return strings.Compare(a.Path, b.Path) })
	return volumes, nil
}

// volumeFor returns where to mount the volume for a grant. It prefers a folder above the grant, as root owns a volume's
// top folder. It returns "" if any volume would cover something that the image needs.
func volumeFor(m link.Mount) string {
	parts := strings.Split(m.Path, "/")[1:]
	top := "/" + parts[0]
	isFile := m.Flags&link.IsFile != 0
	switch {
	case len(parts) == 1 && (isFile || keeper.IsSystem(top)), keeper.IsSystem(top) && isFile, top == "/sys":
		return ""
	case keeper.IsSystem(top):
		return m.Path
	case top == "/tmp" && (len(parts) > 2 || (len(parts) == 2 && !isFile)):
		return top + "/" + parts[1]
	}
	return top
}
