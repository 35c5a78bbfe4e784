package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// residentMiB sums the peak resident size of the supervisor and init while a
// command runs. Pages of the binary that they share count twice.
func residentMiB(cordon, dir string) (float64, error) {
	cmd := exec.Command(cordon, "run", "--allow", "example.com", "--", "sh", "-c", "echo; read line; true")
	cmd.Dir = dir
	return peakWhileWaiting(cmd)
}

// peakWhileWaiting is residentMiB for any command that prints a line, and then waits for input.
func peakWhileWaiting(cmd *exec.Cmd) (float64, error) {
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return 0, err
	}
	_, err := io.ReadFull(stdout, make([]byte, 1))
	pids := withChildren(cmd.Process.Pid)
	if len(pids) != 2 {
		err = fmt.Errorf("expected a supervisor and an init, found %v", pids)
	}
	var total float64
	for _, pid := range pids {
		peak, peakErr := peakResidentMiB(pid)
		total += peak
		err = errors.Join(err, peakErr)
	}
	return total, errors.Join(err, stdin.Close(), cmd.Wait())
}

// usage is how long a command of Cordon's took, with its peak resident size and that of its init, if it has one.
type usage struct {
	time            time.Duration
	ownMiB, initMiB float64
}

func (u usage) totalMiB() float64 { return u.ownMiB + u.initMiB }

// watch runs a command, and samples its peak memory until Cordon exits, as the peak may come after the sandboxed
// command has ended. It misses what the last interval adds. The figure from wait4 is no use, as it starts at this
// process's own peak.
func watch(cmd *exec.Cmd) (used usage, err error) {
	const interval = 10 * time.Millisecond
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return used, err
	}
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			used.sample(cmd.Process.Pid)
		case err := <-done:
			used.time = time.Since(start)
			return used, err
		}
	}
}

func (u *usage) sample(pid int) {
	pids := withChildren(pid)
	own, _ := peakResidentMiB(pids[0]) // 0 once it has ended
	u.ownMiB = max(u.ownMiB, own)
	for _, child := range pids[1:] {
		argv, _ := os.ReadFile("/proc/" + child + "/cmdline")
		// Count only init. Other children, such as quickexit's, share their parent's memory.
		if strings.Contains(string(argv), link.InitName+"\x00") {
			peak, _ := peakResidentMiB(child)
			u.initMiB = max(u.initMiB, peak)
		}
	}
}

func withChildren(pid int) []string {
	pids := []string{strconv.Itoa(pid)}
	lists, _ := filepath.Glob("/proc/" + pids[0] + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		pids = append(pids, strings.Fields(string(children))...)
	}
	return pids
}

func peakResidentMiB(pid string) (float64, error) {
	status, _ := os.ReadFile("/proc/" + pid + "/status")
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err := fmt.Sscan(peak, &kibibytes)
	return float64(kibibytes) / 1024, err
}
