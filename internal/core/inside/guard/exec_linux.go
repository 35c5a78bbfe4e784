package guard

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// execs holds each exec to the command rules. Only the kernel can perform an exec, so another thread could swap the
// arguments after they were judged. The rules therefore catch mistakes, and are no wall.
type execs struct {
	view     View
	caller   *notify.Caller
	lock     *workspaceLock
	reporter *reporter
	resolver *resolver
	lookups  *lookups

	policy   link.Commands
	compile  func(link.Commands) CommandRules
	compiled CommandRules // nil until the first exec
}

func (e *execs) hasRules() bool { return len(e.policy.Rules) > 0 }

func (e *execs) judge(exec Exec) *Denial {
	if e.compiled == nil {
		e.compiled = e.compile(e.policy)
	}
	return e.compiled(exec)
}

func (e *execs) judgeFirst(program string, argv []string, dir string) *Denial {
	if !path.IsAbs(program) {
		program = dir + "/" + program
	}
	return e.judge(Exec{Path: program, Real: hostfs.Resolve(program).Path, Argv: argv, Dir: dir})
}

func (e *execs) exec(arg pathArg, argv, flags uint64) error {
	e.lookups.explain(arg, readsStatus)
	if !e.hasRules() && e.view == nil {
		return notify.ErrContinue
	}
	name, err := e.caller.ReadString(arg.address)
	if err != nil {
		return err
	}
	p, err := e.resolver.resolve(arg.dirfd, name, howForAtFlags(flags))
	e.lock.release() // nothing is written, and judging can be slow
	switch {
	case err != nil:
		return err
	case !p.Exists():
		return unix.ENOENT // as for most steps of a search of PATH
	case e.view != nil && !e.view.MayRun(p):
		return unix.EACCES
	case p.Info.Kind() != unix.S_IFREG || !e.hasRules():
		return notify.ErrContinue
	}
	exec := Exec{Path: p.Path, Real: p.Path, Dir: e.caller.DirPath(cwd), Caller: e.caller.TID()}
	if path.IsAbs(name) {
		exec.Path = name
	} else if arg.dirfd == cwd {
		exec.Path = exec.Dir + "/" + name
	}
	// Such a path names a descriptor, or the caller's own program.
	if within(path.Clean(exec.Path), []string{"/proc", "/dev"}) && p.Name == "" {
		exec.Path = p.Path
	}
	if exec.Argv, err = e.caller.ReadArgv(argv); err != nil {
		return err
	}
	if denial := e.judge(exec); denial != nil {
		e.reporter.Report(link.RefusedCommand, denial.What, denial.Hint)
		return unix.EACCES
	}
	return notify.ErrContinue
}
