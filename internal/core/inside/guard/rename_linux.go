package guard

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

func (f *files) rename(fromArg, toArg pathArg, flags int) error {
	from, err := f.resolver.resolveArg(fromArg, asEntry)
	if err != nil {
		return answerUnresolved(err)
	}
	to, err := f.resolver.resolveArg(toArg, asEntry)
	if err != nil {
		return answerUnresolved(err)
	}
	if file := f.areas.linkedFiles[to.Path]; file != "" && to.Info.Kind() == unix.S_IFLNK {
		if to, err = f.resolver.resolve(cwd, file, asEntry); err != nil {
			return err
		}
	}
	if f.areas.isGrantedFile(to) && f.staging.flush(from.Path) {
		f.refresh(from)
	}
	if f.granted.serves(from, to) {
		return f.granted.rename(from, to, flags)
	}
	isToWritten := f.areas.isGuardWritten(to)
	isNamed := from.Name != "" && to.Name != ""
	if !f.areas.isGuardWritten(from) || !isToWritten || !isNamed || f.areas.crossesMounts(from, to) {
		if from.Exists() && !isToWritten {
			f.reporter.ReportReadOnly(link.ReadOnly, to)
		}
		return notify.ErrContinue
	}
	if f.staging.flush(from.Path) {
		f.refresh(from)
	}
	swaps := flags == unix.RENAME_EXCHANGE
	act := func() error {
		return unix.Renameat2(from.Dir, from.spelled(), to.Dir, to.spelled(), uint(uint32(flags)))
	}
	switch {
	case f.areas.pinned[from.Path] || f.areas.pinned[to.Path]:
		return unix.EBUSY
	case !f.areas.isGuarded(from) && (f.areas.holdsMount(from) || f.areas.holdsMount(to)):
		return unix.EBUSY
	case !f.areas.isGuarded(from):
		return f.writer.perform(to, Remove, act)
	case flags != 0 && flags != unix.RENAME_NOREPLACE && !swaps:
		return unix.EINVAL
	case !f.versions.exists(from) && f.versions.heldAt(from) == nil, swaps && (!from.Exists() || !to.Exists()):
		return unix.ENOENT
	case flags == unix.RENAME_NOREPLACE && f.versions.exists(to):
		return unix.EEXIST
	case paths.Within(to.Path, from.Path), paths.Within(from.Path, to.Path):
		return act() // it does nothing, or fails
	}
	isPlain := !swaps && !from.hasSlash && !to.hasSlash && !from.IsDir()
	if isPlain && f.isStashMakingRoom(from, to) {
		return f.unlink(toArg, 0)
	}
	if isPlain && (f.goesByCopy(from, to) || f.mayComeBack(from)) {
		return f.renameByCopy(from, to)
	}
	moves := []*move{f.newMove(from, to)}
	if swaps {
		moves = append(moves, f.newMove(to, from))
	}
	return f.performMoves(moves, act)
}

// isStashMakingRoom knows a step of `git stash pop`. If a file has the skip-worktree bit, git takes it for one that is
// in the way, renames it over a new empty file, and checks it out again. The file is in nobody's way, so it stays.
func (f *files) isStashMakingRoom(from, to *Place) bool {
	return strings.HasPrefix(to.Path, from.Path+".stash.") && f.areas.rules.Held().MayBeMarked(from.Path) &&
		f.judge.witness.IsGit()
}

// mayComeBack is true for a protected file that is renamed as a copy and a deletion. An editor moves a file to a backup
// before it writes the new version, and the old one must come back if that is held.
func (f *files) mayComeBack(p *Place) bool {
	isPlainFile := p.Info.Kind() == unix.S_IFREG && p.Info.Size <= held.MaxFile && p.Info.Links == 1
	return f.areas.rules.IsDisguised(p.Path) || (isPlainFile && f.judge.classOf(p, unix.S_IFREG).Class.MayBeHeld())
}

// renameByCopy serves the rename of a file to or from a protected path, as of a lock file over git's config.
func (f *files) renameByCopy(from, to *Place) error {
	act := protect.MoveAway
	if f.mayComeBack(from) {
		act = protect.Remove // the file itself does not move, so its deletion can be held
	}
	away := f.judge.decide(from, protect.Write{Act: act})
	if from.Exists() {
		if err := f.judge.prepare(from.Path, &away); err != nil {
			return err
		}
	}
	if to.IsDir() {
		return unix.EISDIR
	}
	// The copy must not be made if the source then cannot go.
	if err := unix.Faccessat(from.Dir, ".", unix.W_OK, 0); errors.Is(err, unix.EACCES) {
		return err
	}
	hasLanded, err := f.publishCopy(from, to)
	if err != nil {
		return err
	}
	f.staging.unlinked(to.Path)
	f.staging.renamed(from.Path, to.Path)
	if f.areas.rules.Held().MayBeMarked(from.Path) {
		f.versions.mustSettle = true
		if err := f.areas.rules.Held().CarryMarks(from.Path, to.Path); err != nil {
			return err
		}
	}
	switch {
	case !from.Exists():
		return f.versions.drop(from.Path)
	case away.Outcome == protect.Hold:
	case !away.Class.MayBeHeld():
		return f.writer.remove(from)
	case !hasLanded && !f.changes.HasCreated(from.Path):
		away = f.areas.rules.HoldMove(from.Path, to.Path) // the user's file stays until the move is reviewed
	}
	return f.versions.remove(from, &away)
}

// performMoves takes one move, or the two of a swap.
func (f *files) performMoves(moves []*move, act func() error) error {
	for _, m := range moves {
		if err := m.prepare(); err != nil {
			return err
		}
		if len(m.toInstall) > 0 && len(moves) > 1 {
			return unix.EINVAL // as from a file system that cannot swap
		}
	}
	if err := moves[0].takeOut(); err != nil {
		moves[0].install(moves[0].from.Path)
		return err
	}
	from, to := moves[0].from, moves[0].to
	completesGitDir := protect.Completes(to.Path)
	// The file at the new name is lost, unless the two swap, or are names of one file.
	change := Remove
	if len(moves) > 1 || (to.Exists() && inodeOf(from.Info) == inodeOf(to.Info)) {
		change = Move
	}
	if err := f.writer.perform(to, change, act); err != nil {
		moves[0].install(from.Path)
		return err
	}
	if from.Info.Links > 1 && from.Info.Inode == to.Info.Inode && !from.IsDir() && hostfs.Lstat(from.Path).Mode != 0 {
		return nil // renaming a file to another of its names does nothing
	}
	for _, m := range moves {
		m.noteGone(f.changes)
	}
	for _, m := range moves {
		m.noteArrived(f.changes, f.areas.rules)
	}
	f.changes.noteChanged(to, from.Info.Kind())
	if completesGitDir {
		f.changes.noteNewGitDir(to)
	}
	if len(moves) == 1 {
		f.staging.renamed(from.Path, to.Path)
		moves[0].install(to.Path)
		return moves[0].carryHeld()
	}
	return nil
}

// move is the rename of one file, or of a folder with all that it holds.
type move struct {
	judge    *judge
	writer   *writer
	versions *versions
	staging  *staging
	from, to *Place
	// items has the file itself, and then all that is beneath it.
	items []movedItem
	// toInstall has the files in a folder that are to be judged as new ones, by their paths beneath it.
	toInstall map[string]content
	// protected has the paths that lose a protected file.
	protected []string
}

func (f *files) newMove(from, to *Place) *move {
	return &move{judge: f.judge, writer: f.writer, versions: f.versions, staging: f.staging, from: from, to: to}
}

type movedItem struct {
	from, to string
	kind     uint32
	// isGitDir is set for a folder that is a git directory at its old or its new path.
	isGitDir bool
	// judged is not nil for a folder that only becomes one. It has the files there that were judged by content.
	judged map[string][]byte
}

// prepare judges the move, and saves all that it changes.
func (m *move) prepare() error {
	kind := m.from.Info.Kind()
	if err := m.judge.check(m.from, protect.Write{Act: protect.MoveAway}); err != nil {
		return err
	}
	if err := m.judge.check(m.to, protect.Write{Act: protect.Create, Kind: kind}); err != nil {
		return err
	}
	if !m.from.IsDir() {
		m.noteIfProtected(m.from.Path, kind)
		m.items = []movedItem{{from: m.from.Path, to: m.to.Path, kind: kind}}
	} else if err := m.prepareFolder(); err != nil {
		return err
	}
	return m.writer.saveMove(m.from, m.to.Path)
}

func (m *move) prepareFolder() error {
	m.versions.standIns.removeBeneath(m.from.Path)
	doneMoving := m.judge.areas.rules.Moving(m.from.Path, m.to.Path)
	defer doneMoving()
	err := m.addItem(protect.MoveFolder, m.from.Entry, m.from.Path, unix.S_IFDIR)
	if err == nil {
		err = m.from.Descend(m.from.Path, func(entry hostfs.Entry, name string, kind uint32) error {
			return m.addItem(protect.Carry, entry, name, kind)
		})
	}
	if _, isViolation := errors.AsType[*protect.Violation](err); !isViolation && errors.Is(err, unix.EACCES) {
		const reason = "it holds a folder that cannot be searched for protected files"
		return violationBecause(m.from.Path, protect.Fixed, reason)
	}
	if err != nil {
		return err
	}
	for _, item := range m.items {
		if err := m.judge.rewrite(item.from, item.judged); err != nil {
			return err
		}
	}
	if m.writer.savesAny() {
		return m.saveContents()
	}
	return nil
}

// addItem judges the folder that moves, or a path beneath it.
func (m *move) addItem(act protect.Act, entry hostfs.Entry, from string, kind uint32) error {
	const longest = unix.PathMax - 64 // beyond this, git's files beneath the path could not be looked for
	to := m.to.Path + from[len(m.from.Path):]
	if act == protect.Carry && (len(from) >= longest || len(to) >= longest) {
		return unix.ENAMETOOLONG
	}
	d := m.judge.decidePath(protect.Write{Act: act, From: from, Path: to, Kind: kind, Entry: entry})
	m.noteIfProtected(from, kind)
	if d.NeedsInstall {
		file, err := held.ReadFile(entry)
		if err != nil {
			return &protect.Violation{Path: to, Verdict: d.Verdict}
		}
		m.toInstall = withKey(m.toInstall, from[len(m.from.Path):], content{File: file})
		return nil
	}
	m.items = append(m.items, movedItem{from: from, to: to, kind: kind, isGitDir: d.IsGitDir, judged: d.Rewrite})
	d.Rewrite = nil // prepareFolder rewrites, once all has passed
	return m.judge.prepare(to, &d)
}

func (m *move) noteIfProtected(name string, kind uint32) {
	isFile := kind == unix.S_IFREG || kind == unix.S_IFLNK
	isProtected := isFile && m.judge.areas.rules.Classify(name, unix.S_IFREG).Class.MayBeHeld()
	// A disguised file stays protected wherever it may go.
	if isProtected && !m.judge.witness.HasCreated(name) && !m.judge.areas.rules.IsDisguised(name) {
		m.protected = append(m.protected, name)
	}
}

// takeOut deletes the files that must not move with their folder.
func (m *move) takeOut() error {
	for rest := range m.toInstall {
		if err := m.writer.at(m.from.Path+rest, m.writer.remove); err != nil {
			return err
		}
	}
	return nil
}

// install publishes those files in the folder, wherever that is now.
func (m *move) install(dir string) {
	for rest, file := range m.toInstall {
		m.staging.report(m.writer.at(dir+rest, func(p *Place) error {
			_, err := m.versions.publish(p, file)
			return err
		}))
	}
}

// carryHeld follows the move. The files that are held in a folder go with it.
func (m *move) carryHeld() error {
	for _, name := range m.protected {
		m.versions.noteMoved(name)
	}
	store := m.judge.areas.rules.Held()
	if !m.from.IsDir() {
		return errors.Join(m.versions.drop(m.from.Path), m.versions.drop(m.to.Path))
	}
	names := store.Beneath(m.from.Path)
	if len(names) == 0 {
		return nil
	}
	err := store.Move(m.from.Path, m.to.Path)
	m.versions.mustSettle = true
	for _, name := range names {
		moved := m.to.Path + name[len(m.from.Path):]
		if m.versions.waiting[name] { // an earlier run's write is not this one's to report
			m.versions.noteWaiting(moved)
		}
		m.judgeMovedHeld(moved)
	}
	return err
}

// judgeMovedHeld lets a held file land if it has moved to a path that is not protected.
func (m *move) judgeMovedHeld(name string) {
	m.staging.report(m.writer.at(name, func(p *Place) (err error) {
		if waiting := m.versions.heldAt(p); waiting != nil && !m.judge.needsContent(p, waiting.Mode&unix.S_IFMT) {
			_, err = m.versions.publish(p, content{File: waiting.File})
		}
		return err
	}))
}

// saveContents saves all that is in the folder, and what is at each of the new names.
func (m *move) saveContents() error {
	for _, item := range m.items[1:] {
		err := m.writer.at(item.from, func(p *Place) error { return m.writer.saveMove(p, item.to) })
		if err != nil {
			return err
		}
		// Something is at the new name only if two folders swap.
		p := placeNamed(item.to)
		p.Info, _ = hostfs.Look(item.to)
		if err := m.writer.save(p, Move); err != nil {
			return err
		}
	}
	return nil
}

func (m *move) noteGone(changes *changeLog) {
	for _, item := range m.items {
		p := placeNamed(item.from)
		p.Info.Mode = item.kind
		changes.noteRemoved(p)
	}
}

func (m *move) noteArrived(changes *changeLog, rules *protect.Rules) {
	for i, item := range m.items {
		p := placeNamed(item.to)
		if i == 0 && m.to.Exists() {
			p.Info.Mode = item.kind
		}
		changes.noteChanged(p, item.kind)
		rules.Forget(item.to)
	}
	for _, item := range m.items {
		if item.judged != nil {
			rules.Made(item.to)
		} else if item.isGitDir || path.Base(item.to) == ".git" {
			rules.Inspect(item.to, item.kind)
		}
	}
}
