package guard

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/undo"
)

// crossesMounts spares the work of judging what the kernel would refuse.
func (g *Guard) crossesMounts(a, b *place) bool {
	return g.isInGuarded(a) != g.isInGuarded(b) || (g.view != nil && !g.isServed(a))
}

func (g *Guard) rename(fromFD int, fromAddress uint64, toFD int, toAddress uint64, flags int) error {
	from, err := g.resolveAt(fromFD, fromAddress, asEntry)
	if err != nil {
		return g.unresolved(from, err, false)
	}
	to, err := g.resolveAt(toFD, toAddress, asEntry)
	exchange := flags == unix.RENAME_EXCHANGE
	act := func() error {
		return unix.Renameat2(from.Dir, from.spelled(), to.Dir, to.spelled(), uint(uint32(flags)))
	}
	switch {
	case err != nil:
		return g.unresolved(to, err, false)
	case !g.isServed(from) || !g.isServed(to) || from.Name == "" || to.Name == "" || g.crossesMounts(from, to):
		return g.leave(to, from.exists() && !g.isServed(to))
	case g.pinned[from.path] || g.pinned[to.path]:
		return unix.EBUSY
	case !g.isGuarded(from):
		return g.perform(to, undo.Remove, act)
	case flags != 0 && flags != unix.RENAME_NOREPLACE && !exchange:
		return unix.EINVAL
	case !from.exists() || (exchange && !to.exists()):
		return unix.ENOENT
	case flags == unix.RENAME_NOREPLACE && to.exists():
		return unix.EEXIST
	case paths.Within(to.path, from.path), paths.Within(from.path, to.path):
		return act() // which does nothing, or fails
	}
	if verdict := g.judge(to, from.info.Kind()); verdict.Class >= protect.Modules && !exchange && !from.slash && !to.slash {
		return g.renameByContent(from, to, verdict)
	}
	moves := []*move{{Guard: g, from: from, to: to}}
	if exchange {
		moves = append(moves, &move{Guard: g, from: to, to: from})
	}
	for _, m := range moves {
		if err := m.check(); err != nil {
			return err
		}
	}
	completes := protect.Completes(to.path)
	// Two names of one file both stay, and so do two files that swap.
	how := undo.Remove
	if exchange || (to.exists() && inodeOf(from.info) == inodeOf(to.info)) {
		how = undo.Move
	}
	if err := g.perform(to, how, act); err != nil {
		return err
	}
	// Two names of one file both stay.
	if from.info.Links > 1 && from.info.Inode == to.info.Inode && !from.isDir() && hostfs.Lstat(from.path).Mode != 0 {
		return nil
	}
	for _, m := range moves {
		m.noteGone()
	}
	for _, m := range moves {
		m.noteArrived()
	}
	g.created(to, from.info.Kind(), completes)
	return nil
}

// renameByContent is how git replaces its config. It installs a copy: a
// descriptor kept on the lock file would write to the original.
func (g *Guard) renameByContent(from, to *place, verdict protect.Verdict) error {
	if err := g.checkRemove(from.path, unix.S_IFREG, g.judge(from, unix.S_IFREG)); err != nil {
		return err
	}
	err := g.publishCopy(from, to, verdict)
	if err != nil {
		return err
	}
	if err = g.perform(from, undo.Remove, from.Remove); err == nil {
		g.removed(from)
	}
	return err
}

// move is a rename of one file, or of a folder with all that it holds.
type move struct {
	*Guard
	from, to *place
	items    []movedItem
	// gitDirs holds the old paths of the git directories in it, and judged the
	// files of those that are not git directories yet.
	gitDirs map[string]bool
	judged  map[string]map[string][]byte
}

type movedItem struct {
	old, name string
	kind      uint32
}

func (m *move) check() error {
	from, to, kind := m.from, m.to, m.from.info.Kind()
	if err := m.checkRemove(from.path, kindAtRest(kind), m.judge(from, kindAtRest(kind))); err != nil {
		return err
	}
	if to.exists() {
		// What is replaced may be of a kind that is protected where the new one is not.
		if err := violation(to.path, m.judge(to, kindAtRest(to.info.Kind()))); err != nil {
			return err
		}
	}
	if err := m.checkCreate(to, kind); err != nil {
		return err
	}
	m.items = []movedItem{{from.path, to.path, kind}}
	if from.isDir() {
		if err := m.checkFolder(); err != nil {
			return err
		}
	}
	return m.saveMove(from, to.path)
}

func (m *move) checkFolder() error {
	defer m.rules.Moving(m.from.path, m.to.path)()
	m.gitDirs, m.judged = map[string]bool{}, map[string]map[string][]byte{}
	err := m.checkGitDir(m.from.Entry, m.items[0])
	if err == nil {
		err = m.from.Descend(m.from.path, m.checkItem)
	}
	if _, refused := errors.AsType[*protect.Violation](err); !refused && errors.Is(err, unix.EACCES) {
		return violation(m.from.path, protect.Verdict{Class: protect.Fixed, Reason: "it holds a folder that cannot be searched for protected files"})
	}
	for dir, judged := range m.judged {
		if err == nil {
			err = m.rewrite(dir, judged)
		}
	}
	if err == nil && m.Saves != "" {
		err = m.saveContents()
	}
	return err
}

func (m *move) checkGitDir(entry hostfs.Entry, item movedItem) error {
	was := protect.IsGitDir(item.old)
	if !was && !protect.IsGitDir(item.name) {
		return nil
	}
	if was && !m.rules.IsMade(item.old) && !m.rules.IsLifted(item.old) {
		return violation(item.old, protect.Verdict{Class: protect.Fixed, Reason: "git runs its hooks, and the commands that its config names"})
	}
	judged, err := m.rules.CheckGitDir(entry, item.name)
	if m.gitDirs[item.old] = true; !was {
		m.judged[item.old] = judged
	}
	return err
}

func (m *move) checkItem(entry hostfs.Entry, old string, kind uint32) error {
	item := movedItem{old, m.to.path + old[len(m.from.path):], kind}
	if m.items = append(m.items, item); len(old) >= unix.PathMax-64 || len(item.name) >= unix.PathMax-64 {
		return unix.ENAMETOOLONG // git's files beneath it could not be looked for
	}
	if kind == unix.S_IFDIR {
		if err := m.checkGitDir(entry, item); err != nil {
			return err
		}
	}
	before, after := m.rules.Classify(old, kindAtRest(kind)), m.classify(item.name, kind)
	switch {
	case before.Class == protect.Denied:
		return violation(old, before)
	case after.Class == protect.Denied:
		return violation(item.name, after)
	case m.gitDirs[path.Dir(old)] && (isGitsOwn(before) || isGitsOwn(after)):
		return nil // judged with its folder
	case isHoldable(before) && m.isHeld(old):
		if isHoldable(after) {
			return m.hold(item.name)
		}
	case before.Class != protect.Free && !m.mayMove(old, before):
		return violation(old, before)
	case before.Class == after.Class && after.Class >= protect.Modules:
		data, err := entry.Read(after.Class.MaxSize())
		if err == nil {
			err = m.rules.CheckContent(item.name, after.Class, data, data)
		}
		return because(item.name, after, err)
	}
	return violation(item.name, after)
}

func isGitsOwn(verdict protect.Verdict) bool {
	return verdict.Class == protect.Config || verdict.Class == protect.CommonDir || verdict.Class == protect.BackPointer || verdict.Class == protect.Index
}

func (m *move) mayMove(old string, verdict protect.Verdict) bool {
	m.rules.Approach(old)
	return m.isCreated(old) || m.rules.MayRemove(old, verdict.Class)
}

// because returns a violation with a closer reason, if there is one.
func because(name string, verdict protect.Verdict, err error) error {
	if err == nil {
		return nil
	}
	verdict.Reason = err.Error()
	return violation(name, verdict)
}

// saveContents saves all that is in the folder, and what is at each of its new names.
func (m *move) saveContents() error {
	for _, item := range m.items[1:] {
		if err := m.at(item.old, func(p *place) error { return m.saveMove(p, item.name) }); err != nil {
			return err
		}
		// Something is there only if two folders swap.
		p := item.at(item.name, false)
		p.info, _ = hostfs.Look(item.name)
		if err := m.save(p, undo.Move); err != nil {
			return err
		}
	}
	return nil
}

func (item movedItem) at(name string, exists bool) *place {
	p := &place{Entry: hostfs.Entry{Dir: -1, Name: path.Base(name)}, path: name}
	if exists {
		p.info.Mode = item.kind
	}
	return p
}

func (m *move) noteGone() {
	for _, item := range m.items {
		m.removed(item.at(item.old, true))
	}
}

func (m *move) noteArrived() {
	for i, item := range m.items {
		m.changed(item.at(item.name, i == 0 && m.to.exists()), item.kind == unix.S_IFDIR)
		m.rules.Forget(item.name)
	}
	for _, item := range m.items {
		if _, isNew := m.judged[item.old]; isNew {
			m.rules.Made(item.name)
		} else if m.gitDirs[item.old] || path.Base(item.name) == ".git" {
			m.rules.Inspect(item.name, item.kind)
		}
	}
}
