package sandboxinit

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// keeper is a shell within the profile. macOS does not tell init which processes are the command's, but it lets the
// keeper signal only those. The command can kill it, so it is no wall.
type keeper struct{ file *os.File }

// keeperScript prints the keeper's number. That then kills the processes on each line, and says whether it could kill any.
// It gives up if it can signal init, as it could then kill anything. It is an orphan, so that no command waits for it.
const keeperScript = `exec 3<&0
(
	kill -0 "$1" && exit
	while read -r list; do
		found=no
		for pid in $list; do kill -9 "$pid" && found=yes; done
		echo "$found"
	done
) <&3 2>/dev/null &
echo "$!"`

func newKeeper(fd int) *keeper {
	_ = syscall.SetNonblock(fd, true) // for deadlines
	return &keeper{os.NewFile(uintptr(fd), "keeper")}
}

// startKeeper runs within the profile.
func startKeeper() error {
	argv := []string{"/bin/sh", "-c", keeperScript, "cordon-keeper", strconv.Itoa(os.Getppid())}
	pid, err := syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{Dir: "/", Files: descriptors(keeperFD, keeperFD, 1), Sys: &syscall.SysProcAttr{Setsid: true}})
	if err == nil {
		for _, err = syscall.Wait4(pid, nil, 0, nil); errors.Is(err, syscall.EINTR); {
			_, err = syscall.Wait4(pid, nil, 0, nil)
		}
	}
	return err
}

// newerProcesses returns the user's living processes that started after init.
func newerProcesses() (pids []int, err error) {
	const zombie = 5
	own, err := unix.SysctlKinfoProc("kern.proc.pid", os.Getpid())
	if err != nil {
		return nil, err
	}
	all, err := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid())
	for i := range all {
		if p := &all[i].Proc; p.P_stat != zombie && p.P_pid != own.Proc.P_pid && p.P_starttime.Nano() >= own.Proc.P_starttime.Nano() {
			pids = append(pids, int(p.P_pid))
		}
	}
	return pids, err
}

// endStrays returns false, once, if it cannot be sure that nothing of the command's is left.
func (w *walls) endStrays() (isSure bool) {
	isSure = true
	w.ended.Do(func() {
		// Init's session needs no keeper.
		pids, _ := newerProcesses()
		for _, pid := range pids {
			if session, err := unix.Getsid(pid); err == nil && session == os.Getpid() {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
		isSure = w.keeper == nil || w.keeper.endAll() == nil
	})
	return isSure
}

func (k *keeper) endAll() error {
	defer k.file.Close()
	if err := k.file.SetDeadline(time.Now().Add(killGrace)); err != nil {
		return err
	}
	answers := bufio.NewReader(k.file)
	var own int
	if _, err := fmt.Fscanln(answers, &own); err != nil {
		return err
	}
	for {
		pids, err := newerProcesses()
		if err != nil {
			return err
		}
		pids = slices.DeleteFunc(pids, func(pid int) bool { return pid == own })
		if _, err := fmt.Fprintln(k.file, strings.Trim(fmt.Sprint(pids), "[]")); err != nil {
			return err
		} else if found, err := answers.ReadString('\n'); err != nil || found == "no\n" {
			return err
		}
	}
}
