package guardrules

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/commandrules"
)

// Compile is the value for guard.Features.CommandRules.
func Compile(commands link.Commands) guard.CommandRules {
	rules := commandrules.New(commands)
	return func(e guard.Exec) *guard.Denial {
		by := ancestorsOf(e.Caller)
		verdict := rules.Exec(commandrules.Exec{Path: e.Path, Real: e.Real, Argv: e.Argv, Dir: e.Dir, By: by})
		if verdict.Outcome != commandrules.Denied {
			return nil
		}
		return &guard.Denial{What: verdict.What, Hint: verdict.Hint}
	}
}

// ancestorsOf returns Exec.By for a thread. The line of ancestors stops short of init, and thread 0 has none.
func ancestorsOf(tid int) func(generation int) commandrules.Process {
	pids := []int{tid}
	return func(generation int) commandrules.Process {
		for len(pids) <= generation {
			parent := 0
			if last := pids[len(pids)-1]; last != 0 && last != os.Getpid() {
				parent = notify.ParentOf(last)
			}
			pids = append(pids, parent)
		}
		pid := pids[generation]
		if pid <= 1 || pid == os.Getpid() {
			return commandrules.Process{}
		}
		program, _ := hostfs.Entry{Dir: unix.AT_FDCWD, Name: "/proc/" + strconv.Itoa(pid) + "/exe"}.Readlink()
		return commandrules.Process{
			Program: program,
			Name:    strings.TrimSuffix(string(notify.ReadProc(pid, "comm")), "\n"),
			Argv:    strings.Split(string(notify.ReadProc(pid, "cmdline")), "\x00"),
		}
	}
}
