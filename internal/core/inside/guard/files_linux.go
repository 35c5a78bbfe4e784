package guard

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// files serves the calls that open, make, remove and rename files. Each resolves its paths, leaves what is not
// guard-written to the kernel, asks the judge, and has the writer act.
type files struct {
	view     View
	call     *notify.Call
	umask    *initUmask
	lock     *workspaceLock
	commands *warmCommands
	areas    *areas
	reporter *reporter
	changes  *changeLog
	writer   *writer
	judge    *judge
	git      *gitFiles
	resolver *resolver
	lookups  *lookups

	landlockTruncates bool
}

func (f *files) mkdir(arg pathArg, mode uint64) error {
	p, err := f.resolveNew(arg)
	if err != nil {
		return err
	}
	if root := f.areas.rules.Root(p.Path); root != "" && protect.LeadsToAgentWork(root, p.Path) {
		mode &^= 0o022 // or another user could fill it
	}
	err = f.create(p, unix.S_IFDIR, func() error { return unix.Mkdirat(p.Dir, p.Name, uint32(mode)) })
	if err == nil && f.areas.isGuarded(p) {
		f.areas.rules.MadeFolder(p.Path)
	}
	return err
}

func (f *files) mknod(arg pathArg, mode, device uint64) error {
	p, err := f.resolveNew(arg)
	if err != nil {
		return err
	}
	kind := uint32(mode) & unix.S_IFMT
	switch kind {
	case 0:
		kind = unix.S_IFREG
	case unix.S_IFDIR, unix.S_IFLNK:
		return notify.ErrContinue // the kernel fails the call
	}
	act := func() error { return unix.Mknodat(p.Dir, p.spelled(), uint32(mode), int(uint32(device))) }
	return f.create(p, kind, act)
}

func (f *files) symlink(targetAddress uint64, arg pathArg) error {
	target, err := f.call.Caller.ReadString(targetAddress)
	if err != nil || target == "" {
		return notify.ErrContinue
	}
	p, err := f.resolveNew(arg)
	if err != nil {
		return err
	}
	decision := f.judge.decide(p, protect.Write{Act: protect.Create, Kind: unix.S_IFLNK, Target: target})
	if err := f.judge.prepare(p.Path, &decision); err != nil {
		return err
	}
	if decision.Outcome == protect.CheckOut {
		return f.git.checkOutLink(p, target)
	}
	return f.createJudged(p, unix.S_IFLNK, func() error { return unix.Symlinkat(target, p.Dir, p.spelled()) })
}

func (f *files) link(fromArg, toArg pathArg, flags int) error {
	how := resolveHow{follow: flags&unix.AT_SYMLINK_FOLLOW != 0, emptyIsFD: flags&unix.AT_EMPTY_PATH != 0}
	from, err := f.resolver.resolveArg(fromArg, how)
	switch {
	case flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0:
		return unix.EINVAL
	case err != nil:
		return answerUnresolved(err)
	case !from.Exists():
		return unix.ENOENT
	}
	to, err := f.resolveNew(toArg)
	if err != nil {
		return err
	}
	if f.areas.crossesMounts(from, to) {
		return unix.EXDEV
	}
	if verdict := f.judge.classOf(to, from.Info.Kind()); verdict.Class.GoesByContent() && from.Name != "" {
		return f.git.publishCopy(from, to, verdict) // libgit2 links its lock files into place
	}
	object, err := f.resolver.openObject(from)
	if err != nil {
		return err
	}
	if !from.IsDir() {
		// A write through the new name would change what the old name holds.
		if err := f.judge.checkModify(from); err != nil {
			return err
		}
		if err := f.writer.save(from, Adjust); err != nil {
			return err
		}
	}
	return f.create(to, from.Info.Kind(), func() error {
		return unix.Linkat(cwd, DescriptorPath(object), to.Dir, to.spelled(), unix.AT_SYMLINK_FOLLOW)
	})
}

func (f *files) unlink(arg pathArg, flags int) error {
	p, err := f.resolver.resolveArg(arg, asEntry)
	if err != nil {
		return answerUnresolved(err)
	}
	if !f.areas.isGuardWritten(p) || p.Name == "" || flags&^unix.AT_REMOVEDIR != 0 {
		if p.Exists() {
			f.reporter.ReportReadOnly(link.ReadOnly, p)
		}
		return notify.ErrContinue
	}
	act := func() error { return unix.Unlinkat(p.Dir, p.spelled(), flags) }
	switch {
	case !p.Exists():
		return unix.ENOENT
	case f.areas.pinned[p.Path]:
		return unix.EBUSY
	case p.IsDir() != (flags == unix.AT_REMOVEDIR):
		return act() // it fails, as the file is of the wrong kind
	case !f.areas.isGuarded(p):
		return act()
	}
	decision := f.judge.decide(p, protect.Write{Act: protect.Remove})
	if decision.Outcome == protect.Refuse && f.git.deferUnlink(p, decision.Class) {
		return nil
	}
	if err := f.judge.prepare(p.Path, &decision); err != nil {
		return err
	}
	if err := f.writer.perform(p, Remove, act); err != nil {
		return err
	}
	f.changes.noteRemoved(p)
	return nil
}

// resolveNew resolves a name that is to be made. It returns an error unless the guard is to make it.
func (f *files) resolveNew(arg pathArg) (*Place, error) {
	p, err := f.resolver.resolveArg(arg, asEntry)
	return p, f.checkNew(p, err)
}

// checkNew is the second half of resolveNew. It takes the resolver's results.
func (f *files) checkNew(p *Place, err error) error {
	switch {
	case err != nil:
		if !f.areas.isScratch(p.Path) {
			f.reporter.ReportMissingFolder(p, err)
		}
		return answerUnresolved(err)
	case !f.areas.isGuardWritten(p) || p.Name == "":
		if !p.Exists() {
			f.reporter.ReportReadOnly(link.ReadOnly, p)
		}
		return notify.ErrContinue
	case p.Exists() && !f.git.isUnlinked(p.Path):
		return unix.EEXIST
	}
	return nil
}

// create judges a new file of that kind (an S_IF value), and has act make it under the caller's umask.
func (f *files) create(p *Place, kind uint32, act func() error) error {
	if err := f.judge.check(p, protect.Write{Act: protect.Create, Kind: kind}); err != nil {
		return err
	}
	return f.createJudged(p, kind, act)
}

func (f *files) createJudged(p *Place, kind uint32, act func() error) error {
	completesGitDir := protect.Completes(p.Path)
	err := f.writer.perform(p, Write, func() error {
		f.useCallersUmask()
		return act()
	})
	if err != nil {
		return err
	}
	f.changes.noteChanged(p, kind)
	if completesGitDir {
		f.changes.noteNewGitDir(p)
	}
	return nil
}

func (f *files) useCallersUmask() { f.umask.set(f.call.Caller.Umask()) }

// The rest is only for FileService.

func (f *files) ResolveForOpen(dirfd int, name string, flags int) (*Place, error) {
	return f.resolver.resolve(dirfd, name, howForOpen(flags))
}

func (f *files) OpenObject(p *Place) (int, error) { return f.resolver.openObject(p) }

func (f *files) CheckModify(p *Place) error { return f.judge.checkModify(p) }

func (f *files) IsHidden(name string) bool { return f.areas.hidden[name] }
