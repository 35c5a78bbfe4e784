package guard

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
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
	isToWritten := f.areas.isGuardWritten(to)
	isNamed := from.Name != "" && to.Name != ""
	if !f.areas.isGuardWritten(from) || !isToWritten || !isNamed || f.areas.crossesMounts(from, to) {
		if from.Exists() && !isToWritten {
			f.reporter.ReportReadOnly(link.ReadOnly, to)
		}
		return notify.ErrContinue
	}
	swaps := flags == unix.RENAME_EXCHANGE
	act := func() error {
		return unix.Renameat2(from.Dir, from.spelled(), to.Dir, to.spelled(), uint(uint32(flags)))
	}
	switch {
	case f.areas.pinned[from.Path] || f.areas.pinned[to.Path]:
		return unix.EBUSY
	case !f.areas.isGuarded(from):
		return f.writer.perform(to, Remove, act)
	case flags != 0 && flags != unix.RENAME_NOREPLACE && !swaps:
		return unix.EINVAL
	case !from.Exists() || (swaps && !to.Exists()):
		return unix.ENOENT
	case flags == unix.RENAME_NOREPLACE && to.Exists():
		return unix.EEXIST
	case paths.Within(to.Path, from.Path), paths.Within(from.Path, to.Path):
		return act() // it does nothing, or fails
	}
	verdict := f.judge.classOf(to, from.Info.Kind())
	if verdict.Class.GoesByContent() && !swaps && !from.hasSlash && !to.hasSlash {
		return f.renameByCopy(from, to, verdict)
	}
	moves := []*move{{judge: f.judge, writer: f.writer, from: from, to: to}}
	if swaps {
		moves = append(moves, &move{judge: f.judge, writer: f.writer, from: to, to: from})
	}
	return f.performMoves(moves, act)
}

// renameByCopy serves the rename of a lock file over git's config or index. It installs a copy, since a descriptor
// that was kept open on the lock file could write to the original after it was judged.
func (f *files) renameByCopy(from, to *Place, verdict protect.Verdict) error {
	if err := f.judge.check(from, protect.Write{Act: protect.MoveAway}); err != nil {
		return err
	}
	if err := f.git.publishCopy(from, to, verdict); err != nil {
		return err
	}
	return f.writer.remove(from)
}

// performMoves takes one move, or the two of a swap.
func (f *files) performMoves(moves []*move, act func() error) error {
	for _, m := range moves {
		if err := m.prepare(); err != nil {
			return err
		}
	}
	from, to := moves[0].from, moves[0].to
	completesGitDir := protect.Completes(to.Path)
	// The file at the new name is lost, unless the two swap, or are names of one file.
	change := Remove
	if len(moves) > 1 || (to.Exists() && inodeOf(from.Info) == inodeOf(to.Info)) {
		change = Move
	}
	if err := f.writer.perform(to, change, act); err != nil {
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
	return nil
}

// move is the rename of one file, or of a folder with all that it holds.
type move struct {
	judge    *judge
	writer   *writer
	from, to *Place
	// items has the file itself, and then all that is beneath it.
	items []movedItem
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
		m.items = []movedItem{{from: m.from.Path, to: m.to.Path, kind: kind}}
	} else if err := m.prepareFolder(); err != nil {
		return err
	}
	return m.writer.saveMove(m.from, m.to.Path)
}

func (m *move) prepareFolder() error {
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
	m.items = append(m.items, movedItem{from: from, to: to, kind: kind, isGitDir: d.IsGitDir, judged: d.Rewrite})
	d.Rewrite = nil // prepareFolder rewrites, once all has passed
	return m.judge.prepare(to, &d)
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
