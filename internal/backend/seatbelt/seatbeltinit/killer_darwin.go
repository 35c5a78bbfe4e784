package seatbeltinit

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

	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
)

// killer is a shell within the profile that kills processes for init. macOS does not tell init which processes are
// the command's, but the profile lets the killer signal only those. The command can kill the killer, so it is no wall.
type killer struct{ file *os.File }

// killerScript starts the killer and prints its PID. For each line of PIDs that it reads, the killer says whether it
// could kill any. It gives up if it can signal init, as it could then kill anything. It is an orphan, so that no
// command waits for it.
const killerScript = `exec 3<&0
(
	kill -0 "$1" && exit
	while read -r list; do
		found=no
		for pid in $list; do kill -9 "$pid" && found=yes; done
		echo "$found"
	done
) <&3 2>/dev/null &
echo "$!"`

func newKiller(fd int) *killer {
	_ = syscall.SetNonblock(fd, true) // for deadlines
	return &killer{os.NewFile(uintptr(fd), "killer")}
}

// startKiller runs within the profile.
func startKiller() error {
	argv := []string{"/bin/sh", "-c", killerScript, "cordon-keeper", strconv.Itoa(os.Getppid())}
	pid, err := syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{
		Dir:   "/",
		Files: sandboxinit.Files(killerFD, killerFD, 1),
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return err
	}
	for {
		if _, err := syscall.Wait4(pid, nil, 0, nil); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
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
		p := &all[i].Proc
		if p.P_stat != zombie && p.P_pid != own.Proc.P_pid && p.P_starttime.Nano() >= own.Proc.P_starttime.Nano() {
			pids = append(pids, int(p.P_pid))
		}
	}
	return pids, err
}

// endStrays kills what the command has left, on its first call. It returns false if it cannot be sure of that.
func (w *Walls) endStrays() (isSure bool) {
	isSure = true
	w.ended.Do(func() {
		// Init's session needs no killer.
		pids, _ := newerProcesses()
		for _, pid := range pids {
			if session, err := unix.Getsid(pid); err == nil && session == os.Getpid() {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
		isSure = w.killer == nil || w.killer.endAll() == nil
	})
	return isSure
}

func (k *killer) endAll() error {
	defer k.file.Close()
	if err := k.file.SetDeadline(time.Now().Add(sandboxinit.KillGrace)); err != nil {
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
		}
		if found, err := answers.ReadString('\n'); err != nil || found == "no\n" {
			return err
		}
	}
}
