package guard

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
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
	versions *versions
	staging  *staging
	standIns *standIns
	granted  *grantedFiles
	resolver *resolver
	lookups  *lookups

	landlockTruncates bool
}

// privilegeBits would let another user of the host run the command's program as this user. No file keeps them.
const privilegeBits = unix.S_ISUID | unix.S_ISGID

func (f *files) mkdir(arg pathArg, mode uint64) error {
	p, err := f.resolveNew(arg)
	if err != nil {
		return err
	}
	if p.IsDir() {
		delete(f.versions.gone, p.Path) // the command only believed that it had deleted it
		return nil
	}
	if f.judge.classOf(p, unix.S_IFDIR).Class != protect.Free {
		mode &^= 0o002 // or another user could fill it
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
	if f.areas.isInGuarded(p) {
		mode &^= privilegeBits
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
	if decision.Outcome == protect.Refuse && f.judge.needsContent(p, unix.S_IFLNK) {
		_, err := f.versions.publish(p, content{File: held.File{Mode: unix.S_IFLNK | 0o777, Data: []byte(target)}})
		return err
	}
	if err := f.judge.prepare(p.Path, &decision); err != nil {
		return err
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
	case !from.Exists() && f.versions.heldAt(from) == nil:
		return unix.ENOENT
	}
	to, err := f.resolveNew(toArg)
	if err != nil {
		return err
	}
	if f.areas.crossesMounts(from, to) {
		return unix.EXDEV
	}
	if f.goesByCopy(from, to) {
		_, err := f.publishCopy(from, to) // libgit2 links its lock files into place
		return err
	}
	object, err := f.resolver.openObject(from)
	if err != nil {
		return err
	}
	if !from.IsDir() {
		if err := f.judge.check(from, protect.Write{Act: protect.Link}); err != nil {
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

// goesByCopy reports whether a link or a rename must be served by publishing a copy: because the new name is
// protected, and a descriptor may be open on the file, or because the file is held.
func (f *files) goesByCopy(from, to *Place) bool {
	if f.versions.heldAt(from) != nil {
		return true
	}
	if from.Info.Size > paths.MaxCredentialFile && !f.areas.rules.IsDisguised(to.Path) &&
		f.judge.classOf(to, from.Info.Kind()).Class == protect.Free {
		return false // it only has the name of a credential file
	}
	return f.judge.needsContent(to, from.Info.Kind())
}

func (f *files) publishCopy(from, to *Place) (hasLanded bool, err error) {
	source, err := f.versions.seen(from)
	if err != nil {
		return false, &protect.Violation{Path: to.Path, Verdict: f.judge.classOf(to, unix.S_IFREG)}
	}
	source.Mode &^= privilegeBits
	return f.versions.publish(to, source)
}

// refresh updates a place that the guard has written since it was resolved.
func (f *files) refresh(p *Place) {
	if p.Name != "" {
		p.Info, _ = p.Stat()
		f.standIns.hide(p)
	}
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
	if f.staging.flush(p.Path) {
		f.refresh(p)
	}
	switch {
	case !f.versions.exists(p):
		return f.unlinkHeld(p, flags)
	case f.areas.pinned[p.Path]:
		return unix.EBUSY
	case p.IsDir() != (flags == unix.AT_REMOVEDIR):
		return act() // it fails, as the file is of the wrong kind
	case !f.areas.isGuarded(p):
		return f.areas.removePrivate(p, act)
	}
	decision := f.judge.decide(p, protect.Write{Act: protect.Remove})
	if err := f.judge.prepare(p.Path, &decision); err != nil {
		return err
	}
	if p.IsDir() {
		return f.removeFolder(p, act)
	}
	f.staging.unlinked(p.Path)
	if decision.Outcome == protect.Hold || decision.Class.MayBeHeld() {
		return f.versions.remove(p, &decision)
	}
	if err := f.writer.perform(p, Remove, act); err != nil {
		return err
	}
	f.changes.noteRemoved(p)
	return f.versions.drop(p.Path)
}

// unlinkHeld serves the deletion of a path that is absent on the host, or that the command has deleted already.
func (f *files) unlinkHeld(p *Place, flags int) error {
	if flags == 0 && p.Exists() && !p.IsDir() {
		return nil // its deletion is held, and git, which still finds it, deletes it again
	}
	if waiting := f.areas.rules.Held().Get(p.Path); flags != 0 || waiting == nil || !waiting.Exists() {
		return unix.ENOENT
	}
	f.staging.unlinked(p.Path)
	return f.versions.drop(p.Path)
}

func (f *files) removeFolder(p *Place, act func() error) error {
	err := f.writer.perform(p, Remove, act)
	if errors.Is(err, unix.ENOTEMPTY) {
		return f.versions.removeFolder(p, err)
	}
	if err != nil {
		return err
	}
	f.changes.noteRemoved(p)
	f.areas.rules.Removed(p.Path)
	switch {
	case len(f.areas.rules.Held().Beneath(p.Path)) == 0:
	case f.judge.witness.IsGit():
		// Git removes each folder that it finds empty, and still counts on the held files in it.
		f.versions.mustSettle = true
	default:
		f.versions.dropBeneath(p.Path)
	}
	return nil
}

// resolveNew resolves a name that is to be made. It returns an error unless the guard is to make it.
func (f *files) resolveNew(arg pathArg) (*Place, error) {
	p, err := f.resolver.resolveArg(arg, asEntry)
	return p, f.checkNew(p, err)
}

// checkNew is the second half of resolveNew. It takes the resolver's results.
func (f *files) checkNew(p *Place, err error) error {
	if err == nil && !p.Exists() {
		f.reporter.misses.made(p.Path)
	}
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
	case f.versions.exists(p):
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

func (f *files) IsDisguised(name string) bool { return f.areas.rules.IsDisguised(name) }

func (f *files) IsHidden(name string) bool { return f.areas.hidden[name] }
