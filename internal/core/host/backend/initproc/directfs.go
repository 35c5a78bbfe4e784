package initproc

import (
	"bytes"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// LacksDirectFS is true only for a runsc that has never heard of it. Asking that would take a sixth of a start.
// Any other must have it turned off: it renames from a namespace that lacks our mounts, and so can replace a protected file.
func LacksDirectFS(stateDir, program string) bool {
	// So would reading it through each time.
	cache := hostfs.Resolve(path.Join("/", stateDir, "backends/v1/runsc")).Path
	identity := fmt.Sprintln(program, hostfs.Lstat(hostfs.Resolve(program).Path))
	known, _ := hostfs.ReadFile(cache, unix.PathMax)
	if answer, found := strings.CutPrefix(string(known), identity); found && stateDir != "" {
		return answer == "true"
	}
	lacks := searchForDirectFS(program)
	if stateDir != "" {
		_ = hostfs.WriteState(cache, fmt.Append(nil, identity, lacks))
	}
	return lacks
}

func searchForDirectFS(program string) bool {
	fd, err := unix.Open(program, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	data, err := unix.Mmap(fd, 0, int(hostfs.Lstat(hostfs.Resolve(program).Path).Size), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(data) }()
	return bytes.Contains(data, []byte("ignore-cgroups")) && bytes.HasPrefix(data, []byte("\x7fELF")) && !bytes.Contains(data, []byte("directfs"))
}
