package guard

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/undo"
)

// newEntry resolves a name that is to be made. It returns errProceed for one that the guard need not make.
func (g *Guard) newEntry(dirfd int, address uint64) (*place, error) {
	p, err := g.resolveAt(dirfd, address, asEntry)
	return p, g.checkNewEntry(p, err)
}

func (g *Guard) checkNewEntry(p *place, err error) error {
	switch {
	case err != nil:
		return g.unresolved(p, err, !within(p.path, g.scratch))
	case !g.isServed(p) || p.Name == "":
		return g.leave(p, !p.exists())
	case p.exists() && !g.isUnlinked(p.path):
		return unix.EEXIST
	}
	return nil
}

func (g *Guard) mkdir(dirfd int, address, mode uint64) error {
	p, err := g.newEntry(dirfd, address)
	if err == nil {
		if root := g.rules.Root(p.path); root != "" && protect.LeadsToAgentWork(root, p.path) {
			mode &^= 0o022 // or another user could fill it
		}
		err = g.create(p, unix.S_IFDIR, func() error { return unix.Mkdirat(p.Dir, p.Name, uint32(mode)) })
	}
	if err == nil && g.isGuarded(p) {
		g.rules.MadeFolder(p.path)
	}
	return err
}

func (g *Guard) mknod(dirfd int, address, mode, device uint64) error {
	p, err := g.newEntry(dirfd, address)
	if err != nil {
		return err
	}
	kind := uint32(mode) & unix.S_IFMT
	switch kind {
	case 0:
		kind = unix.S_IFREG
	case unix.S_IFDIR, unix.S_IFLNK:
		return errProceed // which fails
	}
	return g.create(p, kind, func() error { return unix.Mknodat(p.Dir, p.spelled(), uint32(mode), int(uint32(device))) })
}

func (g *Guard) symlink(targetAddress uint64, dirfd int, address uint64) error {
	target, err := g.text(targetAddress)
	if err != nil || target == "" {
		return errProceed
	}
	p, err := g.newEntry(dirfd, address)
	if err != nil {
		return err
	}
	verdict := g.judge(p, unix.S_IFLNK)
	if g.isTrackedLink(p, verdict, target) {
		return g.checkOutLink(p, target)
	}
	kind := uint32(unix.S_IFLNK)
	if protect.IsLinkProbe(p.Name, target, verdict) {
		kind = unix.S_IFREG
	}
	return g.create(p, kind, func() error { return unix.Symlinkat(target, p.Dir, p.spelled()) })
}

func (g *Guard) link(fromFD int, fromAddress uint64, toFD int, toAddress uint64, flags int) error {
	from, err := g.resolveAt(fromFD, fromAddress, lookup{follow: flags&unix.AT_SYMLINK_FOLLOW != 0, emptyIsFD: flags&unix.AT_EMPTY_PATH != 0})
	switch {
	case flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0:
		return unix.EINVAL
	case err != nil:
		return g.unresolved(from, err, false)
	case !from.exists():
		return unix.ENOENT
	}
	to, err := g.newEntry(toFD, toAddress)
	if err != nil {
		return err
	}
	if g.crossesMounts(from, to) {
		return unix.EXDEV
	}
	if verdict := g.judge(to, from.info.Kind()); verdict.Class >= protect.Modules && from.Name != "" {
		return g.publishCopy(from, to, verdict) // libgit2 links its lock files into place
	}
	// A write through the new name would change the old one's content.
	_, name, err := g.object(from)
	if err == nil && !from.isDir() {
		if err = g.checkChange(from); err == nil {
			err = g.save(from, undo.Adjust)
		}
	}
	if err != nil {
		return err
	}
	return g.create(to, from.info.Kind(), func() error { return unix.Linkat(cwd, name, to.Dir, to.spelled(), unix.AT_SYMLINK_FOLLOW) })
}

func (g *Guard) unlink(dirfd int, address uint64, flags int) error {
	p, err := g.resolveAt(dirfd, address, asEntry)
	switch {
	case err != nil:
		return g.unresolved(p, err, false)
	case !g.isServed(p) || p.Name == "" || flags&^unix.AT_REMOVEDIR != 0:
		return g.leave(p, p.exists())
	}
	act := func() error { return unix.Unlinkat(p.Dir, p.spelled(), flags) }
	switch {
	case !p.exists():
		return unix.ENOENT
	case g.pinned[p.path]:
		return unix.EBUSY
	case p.isDir() != (flags == unix.AT_REMOVEDIR) || !g.isGuarded(p):
		return act() // of the wrong kind, it fails
	}
	kind := kindAtRest(p.info.Kind())
	verdict := g.judge(p, kind)
	if err := g.checkRemove(p.path, kind, verdict); err != nil {
		if err = g.excuseUnlink(p, verdict, err); errors.Is(err, errPutOff) {
			return nil
		} else if err != nil {
			return err
		}
	}
	if err = g.perform(p, undo.Remove, act); err == nil {
		g.removed(p)
	}
	return err
}
