package remains

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// process is one that is alive, and has not been told to end.
type process struct {
	pid, parent int
	argv        []string
	isBusy      bool
	// sleeps counts the times that it has gone to sleep.
	sleeps string
}

// leftRunning names the processes that someone may miss. A busy one gets a moment first: it may be about to end, as the
// reader of a pipe is, or about to start the program that it should be named for.
func leftRunning(doomed func() []int) (clues []*link.Message) {
	const patience, most, longest = 50 * time.Millisecond, 20, 2048
	if doomed == nil || !hasChildren() {
		return nil
	}
	found := missed(doomed())
	var earlier []process
	for start := time.Now(); !slices.EqualFunc(earlier, found, hasSlept) && time.Since(start) < patience; {
		time.Sleep(time.Millisecond)
		earlier, found = found, missed(doomed())
	}
	found = slices.DeleteFunc(found, func(p process) bool { return p.argv[0] == "" })
	for _, p := range found[:min(len(found), most)] {
		text := strings.Join(p.argv, "\x00")
		clues = append(clues, link.NewClue(link.LeftRunning, text[:min(len(text), longest)]))
	}
	return clues
}

// hasSlept reports whether a process has done nothing between two looks.
func hasSlept(before, after process) bool {
	return before.pid == after.pid && before.sleeps == after.sleeps && !before.isBusy && !after.isBusy
}

func hasChildren() bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) == nil
}

// missed returns one process for each job, but none for a helper's.
func missed(pids []int) (jobs []process) {
	const most = 200
	slices.Sort(pids)
	var all []process
	for _, pid := range pids[:min(len(pids), most)] {
		if p, isAlive := read(pid); isAlive {
			all = append(all, p)
		}
	}
	self := os.Getpid()
	for _, p := range all {
		if p.parent != self {
			continue
		}
		if job := withoutShell(p, all); !isHelper(job.argv) {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

// withoutShell returns the program that a shell is waiting for, as a subshell has the whole script for its arguments.
func withoutShell(p process, all []process) process {
	shells := []string{"sh", "bash", "dash", "zsh"}
	for range all {
		child := slices.IndexFunc(all, func(other process) bool { return other.parent == p.pid })
		isInline := slices.Contains(shells, path.Base(p.argv[0])) && slices.Contains(p.argv, "-c")
		if !isInline {
			break
		}
		if child < 0 {
			p.argv = p.argv[:1]
			break
		}
		p = all[child]
	}
	return p
}

func read(pid int) (p process, isAlive bool) {
	const ending = 1<<(unix.SIGKILL-1) | 1<<(unix.SIGTERM-1) | 1<<(unix.SIGINT-1) | 1<<(unix.SIGHUP-1)
	p.pid = pid
	for line := range strings.Lines(readProc(pid, "status")) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ":\t")
		switch key {
		case "State":
			p.isBusy = strings.HasPrefix(value, "R") || strings.HasPrefix(value, "D")
		case "voluntary_ctxt_switches":
			p.sleeps = value
		case "PPid":
			p.parent, _ = strconv.Atoi(value)
		case "SigPnd", "ShdPnd":
			if pending, _ := strconv.ParseUint(value, 16, 64); pending&ending != 0 {
				return p, false
			}
		}
	}
	p.isBusy = p.isBusy || strings.Contains(readProc(pid, "wchan"), "seccomp") // it waits for the guard
	// A process has no arguments once it has begun to exit, and for an instant in an exec, when it is busy.
	arguments := strings.TrimRight(readProc(pid, "cmdline"), "\x00")
	p.argv = strings.Split(arguments, "\x00")
	return p, arguments != "" || p.isBusy
}

func readProc(pid int, name string) string {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	buffer := make([]byte, 32<<10) // Java names its main class after the class path
	size, _ := unix.Read(fd, buffer)
	return string(buffer[:max(size, 0)])
}
