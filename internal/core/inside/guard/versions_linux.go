package guard

import (
	"maps"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/link/records"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// versions puts finished files at protected paths. The command never gets a writable descriptor on such a file: the
// guard installs a copy that it has judged, or holds the copy for review.
type versions struct {
	commands   *warmCommands
	areas      *areas
	reporter   *reporter
	changes    *changeLog
	writer     *writer
	judge      *judge
	standIns   *standIns
	run        string
	supervisor *records.Client

	// The rest is about the commands that are running.

	// removed has the protected files that were deleted, in case they must come back.
	removed     map[string]removedFile
	removedSize int
	// gone has the paths that the command believes it has deleted, although they are still there.
	gone map[string]bool
	// waiting has each path at which a write was held or dropped.
	waiting map[string]bool
	// mustSettle is set if git has moved or restored a held file, or removed a folder that has some, perhaps with its
	// repository.
	mustSettle bool
}

type removedFile struct {
	content
	isProvisional bool
	// isNews is false for a file that the user need not be told of.
	isNews bool
	// waiting is the write that was held there, if any.
	waiting *held.Write
}

// content is a file or a link to install.
type content struct {
	held.File
	// modified is kept unless it is 0, since git compares the time of its index with the times of its files.
	modified int64
}

func regularFile(data []byte, mode uint32) content {
	return content{File: held.File{Mode: unix.S_IFREG | mode&0o777, Data: data}}
}

// seen returns the file that the command takes to be at a place: the one that it has written, even if that is held.
func (v *versions) seen(p *Place) (content, error) {
	if v.exists(p) && v.areas.rules.IsDisguised(p.Path) {
		data, err := readContent(&Place{Entry: v.areas.rules.ShownAt(p.Path, p.Entry), Info: p.Info})
		return regularFile(data, p.Info.Mode|0o600), err
	}
	if waiting := v.heldAt(p); waiting != nil {
		return content{File: waiting.File}, nil
	}
	if !v.exists(p) {
		return content{}, nil
	}
	if p.Info.Kind() == unix.S_IFLNK {
		file, err := held.ReadFile(p.Entry)
		return content{File: file}, err
	}
	data, err := readContent(p)
	return content{held.File{Mode: p.Info.Mode, Data: data}, p.Info.Modified}, err
}

func readContent(p *Place) ([]byte, error) {
	if p.Name != "" || p.Info.Kind() != unix.S_IFREG {
		return p.Read(protect.Index.MaxSize())
	}
	return hostfs.ReadFile(DescriptorPath(p.Dir), protect.Index.MaxSize()) // the caller named it by a descriptor
}

// heldAt returns the file that is held for a place, or nil. A git config is always changed from what the host has. So
// is a disguised file, as what another run has held there may have the real values.
func (v *versions) heldAt(p *Place) *held.Write {
	waiting := v.areas.rules.Held().Get(p.Path)
	if waiting == nil || !waiting.Exists() || waiting.IsConfig || v.areas.rules.IsDisguised(p.Path) {
		return nil
	}
	return waiting
}

// exists reports whether a file is at a place, and the command does not believe that it has deleted it.
func (v *versions) exists(p *Place) bool { return p.Exists() && !v.gone[p.Path] }

// publish judges a finished file, and installs or holds it. It reports whether the file has landed.
func (v *versions) publish(p *Place, c content) (hasLanded bool, err error) {
	if !c.IsLink() && v.judge.classOf(p, unix.S_IFREG).Class != protect.Free {
		c.Mode = c.Mode&^0o002 | 0o400 // no other user may write it, and the next run must read it
	}
	v.dropRerereList(p, &c)
	d := v.decide(p, c)
	// Many programs delete a file to write it anew. It is the old file that stays if the new one is held, and the two
	// may differ only in what is harmless.
	old, wasRemoved := v.removed[p.Path]
	// Such a program has not read the held version either, so that must not be lost by the deletion.
	isBehind := old.waiting != nil && !v.judge.witness.IsGit()
	if wasRemoved && !p.Exists() && (d.Outcome == protect.Hold || isBehind) {
		err := v.putBack(p, old)
		if err == nil && isBehind {
			err = v.areas.rules.Held().Put(old.waiting)
		}
		if err != nil {
			return false, err
		}
		d = v.decide(p, c)
	}
	if err := v.judge.prepare(p.Path, &d); err != nil {
		return false, err
	}
	delete(v.gone, p.Path)
	if d.Outcome == protect.Hold {
		return false, v.holdInstall(p, &d)
	}
	if d.IsDisguised {
		return v.landDisguised(p, &d, c)
	}
	if d.Class == protect.Index {
		if c.Data, err = v.markIndex(p, c.Data); err != nil {
			return false, violationBecause(p.Path, d.Class, "its held files cannot be marked: "+err.Error())
		}
	}
	return true, v.land(p, &d, c)
}

// markIndex returns a new index with what git must know of the files that have stayed on the host.
func (v *versions) markIndex(p *Place, index []byte) ([]byte, error) {
	store, gitDir := v.areas.rules.Held(), path.Dir(p.Path)
	if p.Name == "index" {
		return store.MarkIndex(gitDir, index)
	}
	if !gitrepo.IsStashIndex(p.Name) {
		return index, nil
	}
	index, restored, err := store.Unstash(gitDir, index)
	for _, name := range restored {
		v.mustSettle = true
		for ; name != "/"; name = path.Dir(name) {
			delete(v.gone, name)
		}
	}
	return index, err
}

func (v *versions) decide(p *Place, c content) protect.Decision {
	w := protect.Write{Act: protect.Install, Kind: c.Mode & unix.S_IFMT, Mode: c.Mode & 0o777}
	if c.IsLink() {
		w.Target = string(c.Data)
	}
	w.Content = func(limit int64) ([]byte, error) {
		if int64(len(c.Data)) > limit {
			return nil, unix.EFBIG
		}
		return c.Data, nil
	}
	return v.judge.decide(p, w)
}

func (v *versions) land(p *Place, d *protect.Decision, c content) error {
	completesGitDir := protect.Completes(p.Path)
	if !d.IsSame {
		v.areas.rules.NoteWritten(p.Path, p.Entry, c.File)
		if err := v.writer.install(p, c); err != nil {
			return err
		}
	}
	v.standIns.forget(p.Path)
	v.forgetRemoved(p.Path)
	if completesGitDir {
		v.changes.noteNewGitDir(p)
	}
	v.noteWaiting(p.Path)
	return v.areas.rules.Landed(d, c.File)
}

func (v *versions) holdInstall(p *Place, d *protect.Decision) error {
	if d.Part != nil && d.IsDisguised {
		part := regularFile(d.Part, d.Held.Mode)
		if _, err := v.landDisguised(p, d, part); err != nil {
			return err
		}
	} else if d.Part != nil {
		if err := v.land(p, d, regularFile(d.Part, d.Held.Mode)); err != nil {
			return err
		}
	}
	// Git looks only at a link that it has checked out.
	isLookedAt := d.Held.Checkout.Top == "" || d.Held.IsLink()
	v.standIns.remove(p.Path)
	if err := v.hold(d); err != nil {
		return err
	}
	if isLookedAt && !p.Exists() {
		v.standIns.showCopy(p, d.Held.File)
	}
	return nil
}

// hold stores a write whose outcome is Hold. If it cannot, the write is refused.
func (v *versions) hold(d *protect.Decision) error {
	if err := v.areas.rules.Hold(d, v.commands.recordOfCaller(v.run)); err != nil {
		return violationBecause(d.Path, d.Class, d.Reason+", and the write cannot be held: "+err.Error())
	}
	v.noteWaiting(d.Path)
	return nil
}

// noteWaiting must precede the dropping of a held write, and follow its holding.
func (v *versions) noteWaiting(name string) {
	if v.areas.rules.Held().Get(name) != nil {
		v.waiting = withKey(v.waiting, name, true)
	}
}

func withKey[T any](table map[string]T, key string, value T) map[string]T {
	if table == nil {
		table = map[string]T{}
	}
	table[key] = value
	return table
}

// drop forgets a held file, which the command has deleted or moved.
func (v *versions) drop(name string) error {
	v.standIns.remove(name)
	v.noteWaiting(name)
	return v.areas.rules.Held().Drop(name)
}

// maxRemoved bounds the bytes of deleted files that are kept in memory. Undo has them all the same.
const maxRemoved = 32 << 20

// remove deletes a protected file, or holds its deletion. d is the decision on Remove or MoveAway.
func (v *versions) remove(p *Place, d *protect.Decision) error {
	if d.Outcome == protect.Hold {
		return v.holdRemoval(p, d)
	}
	old := removedFile{isProvisional: d.IsProvisional, isNews: v.isNews(p, d), waiting: v.heldAt(p)}
	var err error
	old.File, err = held.ReadFile(p.Entry)
	old.modified = p.Info.Modified
	canReturn := err == nil && v.removedSize+len(old.Data) <= maxRemoved
	if d.IsProvisional && !canReturn {
		return violationBecause(p.Path, d.Class, "it restricts a tool, and too many protected files have been deleted")
	}
	if err := v.writer.remove(p); err != nil {
		return err
	}
	if !canReturn {
		old.content = content{}
	}
	v.forgetRemoved(p.Path)
	v.removed = withKey(v.removed, p.Path, old)
	v.removedSize += len(old.Data)
	return v.drop(p.Path)
}

// isNews reports whether the user is to be told that a protected file has gone. A checkout is nothing to tell of.
func (v *versions) isNews(p *Place, d *protect.Decision) bool {
	return !v.changes.HasCreated(p.Path) && !d.IsRoutine
}

// noteMoved is for a protected file that has left with its folder.
func (v *versions) noteMoved(name string) {
	v.removed = withKey(v.removed, name, removedFile{isNews: true})
}

func (v *versions) forgetRemoved(name string) {
	v.removedSize -= len(v.removed[name].Data)
	delete(v.removed, name)
}

func (v *versions) holdRemoval(p *Place, d *protect.Decision) error {
	if err := v.hold(d); err != nil {
		return err
	}
	v.gone = withKey(v.gone, p.Path, true)
	return nil
}

// removeFolder takes rmdir's error for a folder. It lets the call succeed if all that keeps the folder is gone.
func (v *versions) removeFolder(p *Place, err error) error {
	if len(v.gone) == 0 {
		return err
	}
	isKept := p.Each(0, func(child hostfs.Entry, _ uint32) error {
		if !v.gone[p.Path+"/"+child.Name] {
			return err
		}
		return nil
	})
	if isKept == nil {
		v.gone[p.Path] = true
	}
	return isKept
}

// dropBeneath follows the deletion of a folder, which the held files were in for all the command knew.
func (v *versions) dropBeneath(dir string) {
	for _, name := range v.areas.rules.Held().Beneath(dir) {
		_ = v.drop(name) // it then stays held
	}
}

// putBack undoes the deletion of a protected file, and updates the place.
func (v *versions) putBack(p *Place, old removedFile) (err error) {
	if !old.Exists() {
		return nil
	}
	// Git is about to cache this file's status for the held version. It would look at the content of a recent file.
	const notRecent = 2 * time.Second
	old.modified = min(old.modified, time.Now().Add(-notRecent).UnixNano())
	if err := v.writer.install(p, old.content); err != nil {
		return err
	}
	v.standIns.forget(p.Path)
	v.forgetRemoved(p.Path)
	p.Info, err = p.Stat()
	return err
}

// finish follows a command's end. It claims the command's commits, and tells the user what was held or deleted.
func (v *versions) finish(survivors origin.Survivors) {
	for _, warning := range v.areas.rules.Finish(survivors) {
		v.reporter.notice(warning)
	}
	v.finishRemovals()
	for _, name := range v.areas.rules.Held().TakeNews() {
		v.noteWaiting(name)
	}
	if len(v.waiting) > 0 || v.mustSettle {
		if err := v.areas.rules.Held().Settle(); err != nil {
			v.reporter.notice(err.Error() + "; run `cordon review` before you commit there")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.waiting)) {
		if waiting := v.areas.rules.Held().Get(name); waiting != nil {
			v.reporter.enqueue(waiting.Message())
		}
	}
	v.waiting, v.gone, v.mustSettle = nil, nil, false
}

func (v *versions) finishRemovals() {
	var news []string
	for _, name := range slices.Sorted(maps.Keys(v.removed)) {
		old := v.removed[name]
		switch {
		case hostfs.Lstat(name).Mode != 0:
		case old.isProvisional:
			v.checkRemoved(name, old)
		case old.isNews:
			news = append(news, name)
		}
	}
	if len(news) > 0 {
		v.reporter.notice(v.areas.rules.DescribeRemoved(news))
	}
	v.removed, v.removedSize = nil, 0
}

// checkRemoved puts back a file that restricts a tool, unless a checkout explains its deletion.
func (v *versions) checkRemoved(name string, old removedFile) {
	d := v.areas.rules.CheckRemoved(name)
	if d.Outcome == protect.Allow {
		return
	}
	err := v.writer.makeFolders(path.Dir(name))
	if err == nil {
		err = v.writer.at(name, func(p *Place) error { return v.putBack(p, old) })
	}
	if err == nil {
		err = v.hold(&d)
	}
	if err != nil {
		v.reporter.Report(link.DeniedWrite, name, d.Reason+"; check that it is still there")
	}
}
