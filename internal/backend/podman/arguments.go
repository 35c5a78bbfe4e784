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

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/image"
	"github.com/cordon/cordon/internal/feature/limits/cgroup"
)

// fixed spells out each choice that the user's containers.conf, or the image, could otherwise make.
const fixed = `run --rm --pull=never --log-driver=none --sig-proxy=false --init=false --systemd=false --no-healthcheck
	--cap-drop=all --security-opt=no-new-privileges --security-opt=label=disable --read-only --read-only-tmpfs=false --image-volume=ignore
	--network=none --no-hosts --pid=private --ipc=private --uts=private --hostname=localhost --http-proxy=false --workdir=/
	--sysctl=net.ipv4.ip_unprivileged_port_start=0`

func (b Backend) arguments(name string, plan *layout.Plan) (list []string, err error) {
	if !b.isRemote {
		list = append(list, "--default-mounts-file="+os.DevNull) // where a distribution passes its subscription's keys
	}
	list = append(list, b.runtimeFlags()...)
	list = append(append(list, strings.Fields(fixed)...), "--name="+name, "--entrypoint="+link.InitPath)
	user := strconv.Itoa(os.Geteuid()) + ":" + strconv.Itoa(os.Getegid())
	if os.Geteuid() == 0 {
		// keep-id would make the command root. This way it owns root's files, and is not root to any program.
		user = "1000:1000"
		for _, kind := range []string{"--uidmap=", "--gidmap="} {
			list = append(list, kind+"0:1:1000", kind+"1000:0:1", kind+"1001:1001:64535")
		}
	} else {
		list = append(list, "--userns=keep-id")
	}
	if uid, gid, _ := strings.Cut(user, ":"); b.onGVisor() {
		// gVisor gives a capability to no other user. Init takes the right one before all else.
		user, list = "0:"+gid, append(list, "--env="+link.UserVariable+"="+uid)
	}
	if list = append(list, "--user="+user); !b.onGVisor() && !strings.ContainsAny(plan.Env["HOME"], ":\n$") && !b.isRemote {
		list = append(list, "--passwd-entry=cordon:x:$UID:$GID::"+plan.Env["HOME"]+":/bin/sh")
	}
	list = append(list, b.limits()...)
	if slices.ContainsFunc(plan.Walls.Mounts, func(m link.Mount) bool { return strings.HasPrefix(m.Path, "/root/") }) &&
		!slices.ContainsFunc(plan.Walls.Mounts, func(m link.Mount) bool { return m.Path == "/root" }) {
		list = append(list, "--mount=type=tmpfs,destination=/root,notmpcopyup,tmpfs-mode=755,U=true,ro") // only root may enter the image's
	}
	for _, m := range plan.Walls.Mounts {
		if m.Op != link.Bind && m.Op != link.Tmpfs || initproc.IsStandardDevice(m) {
			continue
		} else if strings.ContainsAny(m.Path+m.Source, "\r\n") || !utf8.ValidString(m.Path+m.Source) {
			return nil, fmt.Errorf("a mount at %q cannot be enforced, as podman cannot spell that; rename it, or name its folder instead", m.Path)
		}
		list = append(list, "--mount="+mount(m))
	}
	if b.onGVisor() {
		list = append(list, "--cap-add=SETUID") // gVisor's own, which init uses once to get out of the command's reach
	}
	if b.isBridged() {
		// A remote podman must have some keys to detach on, so it gets ones that will not come.
		keys := ""
		if b.isRemote {
			keys = "ctrl-_," + strings.Join(strings.Split(rand.Text(), ""), ",")
		}
		return append(list, "--interactive", "--detach-keys="+keys, "--", b.image, link.Bridged), nil
	}
	return append(list, "--preserve-fds=1", "--env=GOMAXPROCS=1", "--", b.image, link.Adopted), nil
}

func (b Backend) runtimeFlags() []string {
	if b.runtime == "" {
		return nil
	} else if !b.onGVisor() {
		return []string{"--runtime=" + b.runtime}
	}
	flags := []string{"--runtime-flag=ignore-cgroups", "--runtime-flag=network=none", "--runtime-flag=overlay2=none"}
	found, _, err := b.config.BackendProgram("runsc")
	if err != nil {
		found = "runsc" // podman has places of its own to look in
	}
	if flags = append(flags, "--runtime="+found); err == nil && initproc.LacksDirectFS(b.config.Host.StateDir(), found) {
		return flags
	}
	return append(flags, "--runtime-flag=directfs=false")
}

// limits stand behind init's, which hold even where podman ignores these. Init is in the cgroup too, and so gets some room.
func (b Backend) limits() []string {
	const initMemory, initThreads, mostPids = 64 << 20, 64, 1 << 22
	limits, list := b.config.Policy.Limits(), []string{"--pids-limit=0"}
	if !b.isRemote {
		list = append(list, image.RootsUlimits()...)
	}
	has := func(controller string) bool {
		return !b.onGVisor() && (b.isRemote || cgroup.Find(b.config.BackendHost().PathVariable("XDG_RUNTIME_DIR", "")).Has(controller))
	}
	// "No limit" has no safe spelling: podman before 5.4.1 turns -1 into 0, which runc from 1.4 takes for one process.
	if has(cgroup.Pids) {
		list[0] = fmt.Sprint("--pids-limit=", min(cmp.Or(limits.Pids, mostPids)+initThreads, mostPids))
	}
	if limits.Memory > 0 && has(cgroup.Memory) {
		list = append(list, fmt.Sprint("--memory=", limits.Memory+initMemory), fmt.Sprint("--memory-swap=", limits.Memory+initMemory))
	}
	if limits.CPUs != float64(initproc.Cores(limits)) {
		list = append(list, fmt.Sprint("--cpus=", limits.CPUs))
	}
	return list
}

// mount returns a line of CSV, which is what podman reads.
func mount(m link.Mount) string {
	fields := []string{"type=bind", "source=" + m.Source, "destination=" + m.Path, "nosuid"}
	if m.Op == link.Tmpfs {
		if fields = []string{"type=tmpfs", "destination=" + m.Path, "nosuid", "notmpcopyup", "tmpfs-mode=1777", "U=true"}; m.Source != "" {
			fields = append(fields, "tmpfs-size="+m.Source)
		}
	}
	pick := func(flag link.Flags, with, without string) string {
		if m.Flags&flag != 0 {
			return with
		}
		return without
	}
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{append(fields, pick(link.Writable, "rw", "ro"), pick(link.NoExec, "noexec", "exec"), pick(link.Device, "dev", "nodev"))})
	return strings.TrimSuffix(line.String(), "\n")
}
