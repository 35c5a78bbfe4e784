package native

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/kernel"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
)

// Start starts init as PID 1.
func (Backend) Start(*layout.Plan) (*initproc.Process, error) {
	return initproc.Adopt(forkinit.Walled())
}

// Describe lists the mechanisms, and the limit of an older Landlock.
func (Backend) Describe() []string {
	abi := kernel.LandlockABI()
	lines := []string{fmt.Sprintf("namespaces, Landlock ABI %d, seccomp allowlist", abi)}
	if abi < 2 {
		lines = append(lines, "this Landlock refuses to move a file to another folder (EXDEV); Linux 5.19 lifts that")
	}
	return lines
}

// Diagnose finds the host's setting that prevents the walls.
func (Backend) Diagnose(cause error) error {
	isRoot := os.Geteuid() == 0
	inDocker := hostfs.Lstat("/.dockerenv").Mode&syscall.S_IFMT == syscall.S_IFREG
	switch {
	case sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1" && !isRoot && !inDocker:
		return fmt.Errorf("AppArmor bars user namespaces here, as on Ubuntu 24.04 (%w). "+
			"Allow them for this program alone with `%s`", cause, appArmorFix())
	case sysctl("kernel/unprivileged_userns_clone") == "0" && !isRoot:
		return fmt.Errorf("user namespaces are off (%w); "+
			"switch them on with `sudo sysctl kernel.unprivileged_userns_clone=1`", cause)
	case errors.Is(cause, syscall.ENOSPC):
		return fmt.Errorf("no more user namespaces may be made here (%w); "+
			"raise the limit with `sudo sysctl user.max_user_namespaces=15000`", cause)
	case kernel.LandlockABI() == 0:
		return fmt.Errorf("this kernel has no Landlock (%w); "+
			"use Linux 5.15 or later, with landlock in its lsm= boot list", cause)
	}
	return fmt.Errorf("cannot make user namespaces here (%w); "+
		"in Docker, run with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`", cause)
}

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + name) //nolint:forbidigo // no sandbox can shape the host's /proc
	return strings.TrimSpace(string(value))
}

// appArmorFix returns a shell command that lets this binary make user namespaces.
func appArmorFix() string {
	self, _ := os.Executable()
	profile := fmt.Sprintf("abi <abi/4.0>, profile cordon %q flags=(unconfined) { userns, }", self)
	return "echo " + printable.ShellWord(profile) +
		" | sudo tee /etc/apparmor.d/cordon && sudo apparmor_parser -r /etc/apparmor.d/cordon"
}
