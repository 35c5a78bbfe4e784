package sandboxinit

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// checkUnplanned refuses a container with a mount that the policy knows nothing of.
func (w *walls) checkUnplanned() error {
	own := []string{"/", "/etc/group", "/etc/hostname", "/etc/hosts", "/etc/localtime", "/etc/passwd", "/etc/resolv.conf", "/run/.containerenv"}
	if w.mode == link.Bridged && !w.onGVisor {
		own = append(own, "/run/secrets") // a remote podman cannot be told to leave out its distribution's
	}
	table, err := os.ReadFile("/proc/self/mountinfo")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	planned := map[string]link.Mount{"/dev": {Op: link.Bind}, "/proc": {Op: link.Bind}, "/sys": {Op: link.Bind}}
	for _, m := range w.plan.Mounts {
		if !paths.Within(m.Path, "/dev") && m.Op != link.Proc && m.Op != link.Symlink {
			planned[realPath(m.Path)] = m
		}
	}
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		name := unescape(fields[4])
		if !isPlanned(planned, name) && !slices.Contains(own, name) && (name != "/root" || !strings.Contains(line, " - tmpfs ")) {
			return fmt.Errorf("podman has also mounted %s, which the policy does not grant; take it out of the volumes in containers.conf", name)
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
