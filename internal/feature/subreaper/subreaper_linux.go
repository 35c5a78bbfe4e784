package subreaper

import (
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// AdoptOrphans makes orphans this process's children, and lets it survive a hang-up.
func AdoptOrphans() error {
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// Children lists the children of a process. For a subreaper, they include every orphan.
func Children(pid int) (pids []int) {
	dir := "/proc/" + strconv.Itoa(pid) + "/task/"
	for _, thread := range spawn.NumberedEntries(dir) {
		list, _ := os.ReadFile(dir + strconv.Itoa(thread) + "/children") //nolint:forbidigo // in /proc
		for field := range strings.FieldsSeq(string(list)) {
			if child, err := strconv.Atoi(field); err == nil {
				pids = append(pids, child)
			}
		}
	}
	return pids
}

// Descendants lists every process under this one. Processes may come and go while it reads.
func Descendants() []int {
	pids := Children(os.Getpid())
	for i := 0; i < len(pids); i++ {
		pids = append(pids, Children(pids[i])...)
	}
	return pids
}
