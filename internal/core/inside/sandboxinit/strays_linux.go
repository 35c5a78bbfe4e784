package sandboxinit

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// dismiss goes on for as long as these walls stand: the children of one that it kills come to init in their turn.
func (w *warm) dismiss() {
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second) {
		w.mu.Lock()
		for _, pid := range spawn.Children(os.Getpid()) {
			group, _ := unix.Getpgid(pid)
			if session, _ := unix.Getsid(pid); w.byPID[pid] == nil && w.byPID[group] == nil && w.byPID[session] == nil {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
		w.mu.Unlock()
		time.Sleep(pause)
	}
}

// suspend stops a command that leads its session, for which the kernel drops a SIGTSTP. One that handles or ignores that is left to it.
func suspend(pid int) {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	for _, field := range []string{"\nSigIgn:\t", "\nSigCgt:\t"} {
		_, rest, _ := strings.Cut(string(status), field)
		digits, _, _ := strings.Cut(rest, "\n")
		if set, err := strconv.ParseUint(digits, 16, 64); err != nil || set&(1<<(syscall.SIGTSTP-1)) != 0 {
			return
		}
	}
	signalGroup(pid, syscall.SIGSTOP)
}
