package runsc

import (
	"bytes"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// LacksDirectFS reports whether a runsc is too old to know the flag --directfs. Any other runsc must have that feature
// turned off: it renames from a namespace that lacks Cordon's mounts, and so can replace a protected file.
//
// Asking runsc would take a sixth of a start, and so would searching its binary each time. So the answer is cached.
func LacksDirectFS(stateDir, program string) bool {
	cache := hostfs.Resolve(path.Join("/", stateDir, "backends/v1/runsc")).Path
	identity := fmt.Sprintln(program, hostfs.Lstat(hostfs.Resolve(program).Path))
	known, _ := hostfs.ReadFile(cache, unix.PathMax)
	if answer, found := strings.CutPrefix(string(known), identity); found && stateDir != "" {
		return answer == "true"
	}
	lacks := binaryLacksDirectFS(program)
	if stateDir != "" {
		_ = hostfs.WriteState(cache, fmt.Append(nil, identity, lacks))
	}
	return lacks
}

// binaryLacksDirectFS is true only for a file that is surely runsc itself, and not a script that wraps it.
func binaryLacksDirectFS(program string) bool {
	fd, err := unix.Open(program, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	size := int(hostfs.Lstat(hostfs.Resolve(program).Path).Size)
	data, err := unix.Mmap(fd, 0, size, unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(data) }()
	isRunsc := bytes.HasPrefix(data, []byte("\x7fELF")) && bytes.Contains(data, []byte("ignore-cgroups"))
	return isRunsc && !bytes.Contains(data, []byte("directfs"))
}
