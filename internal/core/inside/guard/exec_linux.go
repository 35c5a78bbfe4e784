package guard

import (
	"errors"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
	"github.com/cordon/cordon/internal/feature/commandrules"
)

// Only the kernel can perform an exec, so another thread could swap what was judged. These rules are a guard rail.

func execCalls() []call {
	return []call{
		{seccomp.Handed{Call: unix.SYS_EXECVE, Arg: 3, Mask: ^uint32(0), Value: spawn.OwnExec(), Negate: true},
			func(g *Guard, a *arguments) error { return g.exec(cwd, a[0], a[1], 0) }},
		always(unix.SYS_EXECVEAT, func(g *Guard, a *arguments) error { return g.exec(a.fd(0), a[1], a[2], a[4]) }),
	}
}

// HasCommandRules reports whether the guard judges each exec.
func (g *Guard) HasCommandRules() bool { return len(g.Commands.Rules) > 0 }

// Judge is for a command's first program, which init starts itself.
func (g *Guard) Judge(e commandrules.Exec) commandrules.Verdict {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.judgeExec(e)
}

func (g *Guard) judgeExec(e commandrules.Exec) commandrules.Verdict {
	if g.commands == nil {
		g.commands = commandrules.New(g.Commands)
	}
	return g.commands.Exec(e)
}

func (g *Guard) exec(dirfd int, address, argv, flags uint64) error {
	if _ = g.explain(dirfd, address, false); !g.HasCommandRules() && g.view == nil {
		return errProceed
	}
	text, err := g.text(address)
	if err != nil {
		return err
	}
	p, err := g.resolve(dirfd, text, lookupFor(flags))
	g.unlock()
	switch {
	case err != nil:
		return err
	case !p.exists():
		return unix.ENOENT // as for most of a search of PATH
	case g.view != nil && !isNameless(p) && !isShown(g.view.at(p.path)):
		return unix.EACCES
	case p.info.Kind() != unix.S_IFREG || !g.HasCommandRules():
		return errProceed
	}
	e := commandrules.Exec{Path: p.path, Real: p.path, By: g.ancestors()}
	if e.Dir, _ = g.readlink(g.caller().proc, "cwd"); path.IsAbs(text) {
		e.Path = text
	} else if dirfd == cwd {
		e.Path = e.Dir + "/" + text
	}
	// Such a path names a descriptor or the caller's own program.
	if within(path.Clean(e.Path), []string{"/proc", "/dev"}) && p.Name == "" {
		e.Path = p.path
	}
	if e.Argv, err = g.texts(argv); err != nil {
		return err
	}
	if verdict := g.judgeExec(e); verdict.Outcome == commandrules.Denied {
		g.report(link.RefusedCommand, verdict.What, verdict.Hint)
		return unix.EACCES
	}
	return errProceed
}

// texts reads an argv. It keeps only the start of a long argument, which is all that a rule can be about.
func (g *Guard) texts(address uint64) (texts []string, err error) {
	const pointerSize, kernelLimit = 8, 6 << 20
	for size := 0; address != 0; address += pointerSize {
		pointer, err := readValue[uint64](g, address)
		if err != nil || pointer == 0 {
			return texts, err
		}
		text, err := g.text(pointer)
		if errors.Is(err, unix.ENAMETOOLONG) {
			text = string(g.buffer[:])
		} else if err != nil {
			return nil, err
		}
		if texts, size = append(texts, text), size+len(text)+pointerSize; size > kernelLimit {
			return nil, unix.E2BIG
		}
	}
	return nil, nil
}

// ancestors describes the caller and those above it, short of init.
func (g *Guard) ancestors() func(int) commandrules.Process {
	pids := []int{int(g.now.tid)}
	return func(generation int) (p commandrules.Process) {
		for len(pids) <= generation {
			above := 0
			if last := pids[len(pids)-1]; last != os.Getpid() {
				above = int(readStatus(last).number("PPid", 10))
			}
			pids = append(pids, above)
		}
		if pid := pids[generation]; pid > 1 && pid != os.Getpid() {
			p.Program, _ = g.readlink(cwd, "/proc/"+strconv.Itoa(pid)+"/exe")
			p.Name, p.Argv = strings.TrimSuffix(string(readProc(pid, "comm")), "\n"), strings.Split(string(readProc(pid, "cmdline")), "\x00")
		}
		return p
	}
}

// JudgeFirstExec holds a command's first program, which init starts itself, to the command rules.
func (g *Guard) JudgeFirstExec(program string, argv []string, dir string) *Denial {
	if !g.HasCommandRules() {
		return nil
	}
	if !path.IsAbs(program) {
		program = dir + "/" + program
	}
	e := Exec{Path: program, Real: hostfs.Resolve(program).Path, Argv: argv, Dir: dir}
	e.By = func(int) Process { return Process{} }
	return g.Features.CommandRules(g.Commands)(e)
}
