package adoptinit

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// podmanMounts returns the mounts that podman makes in every container.
func podmanMounts() []string {
	return []string{
		"/", "/etc/group", "/etc/hostname", "/etc/hosts", "/etc/localtime", "/etc/passwd", "/etc/resolv.conf",
		"/run/.containerenv",
	}
}

// checkUnplanned refuses a container that has a mount which is neither in the plan nor in tolerated.
func checkUnplanned(plan []link.Mount, tolerated []string) error {
	table, err := os.ReadFile("/proc/self/mountinfo") //nolint:forbidigo // in /proc
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	planned := map[string]link.Mount{"/dev": {Op: link.Bind}, "/proc": {Op: link.Bind}, "/sys": {Op: link.Bind}}
	for _, m := range plan {
		if !paths.Within(m.Path, "/dev") && m.Op != link.Proc && m.Op != link.Symlink {
			planned[realPath(m.Path)] = m
		}
	}
	for line := range strings.Lines(string(table)) {
		const mountPointField = 4
		name := unescape(strings.Fields(line)[mountPointField])
		isTmpfsHome := name == "/root" && strings.Contains(line, " - tmpfs ")
		if !isPlanned(planned, name) && !slices.Contains(tolerated, name) && !isTmpfsHome {
			return fmt.Errorf("podman has also mounted %s, which the policy does not grant; "+
				"take it out of the volumes in containers.conf", name)
		}
	}
	return err
}

// isPlanned is also true beneath a bind, which brings the host's mounts along.
func isPlanned(planned map[string]link.Mount, name string) bool {
	for above := name; above != "/"; above = filepath.Dir(above) {
		if m, found := planned[above]; found && (above == name || m.Op == link.Bind) {
			return true
		}
	}
	return false
}

// realPath follows the image's links.
func realPath(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	return name
}
