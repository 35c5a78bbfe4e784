package podman

import (
	"cmp"
	"crypto/rand"
	"encoding/csv"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/backend/gvisor/runsc"
	"github.com/cordon/cordon/internal/backend/launcher"
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/image"
	"github.com/cordon/cordon/internal/feature/limits/cgroup"
	"github.com/cordon/cordon/internal/feature/program"
)

// fixedArguments spells out each choice that the user's containers.conf, or the image, could otherwise make.
const fixedArguments = `run --rm --pull=never --log-driver=none --sig-proxy=false --init=false --systemd=false
	--no-healthcheck --cap-drop=all --security-opt=no-new-privileges --security-opt=label=disable
	--read-only --read-only-tmpfs=false --image-volume=ignore
	--network=none --no-hosts --pid=private --ipc=private --uts=private --hostname=localhost --http-proxy=false
	--workdir=/ --sysctl=net.ipv4.ip_unprivileged_port_start=0`

// arguments returns podman's command line for a container of this name.
func (b Backend) arguments(name string, plan *layout.Plan) ([]string, error) {
	mounts, err := mountFlags(plan.Walls.Mounts)
	if err != nil {
		return nil, err
	}
	var global []string
	if !b.isRemote {
		// Some distributions list their subscription's keys in that file.
		global = []string{"--default-mounts-file=" + os.DevNull}
	}
	return slices.Concat(
		global, b.runtimeFlags(),
		strings.Fields(fixedArguments), []string{"--name=" + name, "--entrypoint=" + link.InitPath},
		b.userFlags(plan.Env["HOME"]), b.limitFlags(), mounts, b.initArguments(),
	), nil
}

func (b Backend) runtimeFlags() []string {
	if b.runtime == "" {
		return nil
	}
	if !b.onGVisor() {
		return []string{"--runtime=" + b.runtime}
	}
	found, _, err := program.ForBackend(b.config, "runsc")
	if err != nil {
		found = "runsc" // podman has places of its own to look in
	}
	flags := []string{
		"--runtime-flag=ignore-cgroups", "--runtime-flag=network=none", "--runtime-flag=overlay2=none",
		"--runtime=" + found,
	}
	if err == nil && runsc.LacksDirectFS(b.config.Host.StateDir(), found) {
		return flags
	}
	return append(flags, "--runtime-flag=directfs=false")
}

// userFlags makes the command the owner of the user's files.
func (b Backend) userFlags(home string) (flags []string) {
	uid, gid := strconv.Itoa(os.Geteuid()), strconv.Itoa(os.Getegid())
	if os.Geteuid() == 0 {
		// keep-id would make the command root. This way it owns root's files, and is not root to any program.
		uid, gid = "1000", "1000"
		for _, kind := range []string{"--uidmap=", "--gidmap="} {
			flags = append(flags, kind+"0:1:1000", kind+"1000:0:1", kind+"1001:1001:64535")
		}
	} else {
		flags = append(flags, "--userns=keep-id")
	}
	if b.onGVisor() {
		// gVisor gives capabilities only to root. Init becomes the right user before it does anything else.
		return append(flags, "--env="+link.UserVariable+"="+uid, "--user=0:"+gid)
	}
	flags = append(flags, "--user="+uid+":"+gid)
	if !strings.ContainsAny(home, ":\n$") && !b.isRemote {
		flags = append(flags, "--passwd-entry=cordon:x:$UID:$GID::"+home+":/bin/sh")
	}
	return flags
}

// limitFlags backs up init's limits, which hold even where podman ignores these. Init is in the container's cgroup too,
// and so gets some room.
func (b Backend) limitFlags() []string {
	const initMemory, initThreads, maxPids = 64 << 20, 64, 1 << 22
	limits := b.config.Policy.Limits()
	// "No limit" has no safe spelling: podman before 5.4.1 turns -1 into 0, which runc from 1.4 takes for one process.
	pids := int64(0)
	if b.hasController(cgroup.Pids) {
		pids = min(cmp.Or(limits.Pids, maxPids)+initThreads, maxPids)
	}
	flags := []string{fmt.Sprint("--pids-limit=", pids)}
	if !b.isRemote {
		flags = append(flags, image.UlimitsForRoot()...)
	}
	if limits.Memory > 0 && b.hasController(cgroup.Memory) {
		memory := limits.Memory + initMemory
		flags = append(flags, fmt.Sprint("--memory=", memory), fmt.Sprint("--memory-swap=", memory))
	}
	if limits.CPUs != float64(backend.Cores(limits)) {
		flags = append(flags, fmt.Sprint("--cpus=", limits.CPUs))
	}
	return flags
}

// hasController reports whether podman can give the container a cgroup with this controller.
func (b Backend) hasController(controller string) bool {
	if b.onGVisor() {
		return false
	}
	return b.isRemote || cgroup.Find(program.BackendHost(b.config).PathVariable("XDG_RUNTIME_DIR", "")).Has(controller)
}

// initArguments ends the command line. It passes the link in, and names the image and init's mode.
func (b Backend) initArguments() (list []string) {
	if b.onGVisor() {
		// The capability is gVisor's own. Init uses it once, to get out of the command's reach.
		list = append(list, "--cap-add=SETUID")
	}
	if !b.Transport().IsBridged() {
		return append(list, "--preserve-fds=1", "--env=GOMAXPROCS=1", "--", b.image, string(link.Adopted))
	}
	keys := ""
	if b.isRemote {
		// A remote podman must have some keys to detach on, so it gets a sequence that will not come.
		keys = "ctrl-_," + strings.Join(strings.Split(rand.Text(), ""), ",")
	}
	return append(list, "--interactive", "--detach-keys="+keys, "--", b.image, string(link.Bridged))
}

func mountFlags(mounts []link.Mount) (flags []string, err error) {
	isUnderRoot := func(m link.Mount) bool { return strings.HasPrefix(m.Path, "/root/") }
	isRoot := func(m link.Mount) bool { return m.Path == "/root" }
	if slices.ContainsFunc(mounts, isUnderRoot) && !slices.ContainsFunc(mounts, isRoot) {
		// Only root may enter the image's /root.
		flags = append(flags, "--mount=type=tmpfs,destination=/root,notmpcopyup,tmpfs-mode=755,U=true,ro")
	}
	for _, m := range mounts {
		if (m.Op != link.Bind && m.Op != link.Tmpfs) || launcher.IsStandardDevice(m) {
			continue
		}
		if strings.ContainsAny(m.Path+m.Source, "\r\n") || !utf8.ValidString(m.Path+m.Source) {
			return nil, fmt.Errorf("a mount at %q cannot be enforced, as podman cannot spell that; "+
				"rename it, or name its folder instead", m.Path)
		}
		flags = append(flags, "--mount="+mountValue(m))
	}
	return flags, nil
}

// mountValue returns a line of CSV, which is what podman reads.
func mountValue(m link.Mount) string {
	fields := []string{"type=bind", "source=" + m.Source, "destination=" + m.Path, "nosuid"}
	if m.Op == link.Tmpfs {
		fields = []string{"type=tmpfs", "destination=" + m.Path, "nosuid", "notmpcopyup", "tmpfs-mode=1777", "U=true"}
		if m.Source != "" {
			fields = append(fields, "tmpfs-size="+m.Source)
		}
	}
	pick := func(flag link.Flags, with, without string) string {
		if m.Flags&flag != 0 {
			return with
		}
		return without
	}
	fields = append(fields,
		pick(link.Writable, "rw", "ro"), pick(link.NoExec, "noexec", "exec"), pick(link.Device, "dev", "nodev"))
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields})
	return strings.TrimSuffix(line.String(), "\n")
}
