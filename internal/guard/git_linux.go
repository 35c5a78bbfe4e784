package guard

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/gitrepo"
	"github.com/cordon/cordon/internal/hostfs"
	"github.com/cordon/cordon/internal/protect"
)

// Git checks a file out by unlink, create, write, fstat and close. For a
// protected one the unlink is put off, and the create gets a staging file. That
// has one of a few descriptor numbers whose fstat and close the filter hands
// over, and then a copy is published if its content passes.

const (
	firstStagingSlot = 1008
	stagingSlots     = 8
	maxStaged        = 64
)

type gitState struct {
	staged   []*staged
	unlinked map[string]putOff
	// originals holds what each replaced path had when the run began, which `git stash pop` brings back.
	originals map[string]version
}

type staged struct {
	file  *os.File
	inode uint64
	path  string
	mode  uint32
}

// putOff is an unlink that git believes done.
type putOff struct {
	tid     int
	verdict protect.Verdict
}

type version struct {
	digest [sha256.Size]byte
	runs   bool
}

func versionOf(data []byte, mode uint32) version {
	return version{sha256.Sum256(data), mode&0o111 != 0}
}

func mayBeTracked(verdict protect.Verdict) bool {
	return verdict.Class == protect.Named || verdict.Class == protect.Listed || verdict.Class == protect.Modules
}

// tracks reports whether a local branch held something at a path that matches.
func (g *Guard) tracks(name string, matches func(*gitrepo.Repo, gitrepo.Entry) bool) bool {
	repo, entries := g.rules.Tracked(name)
	return slices.ContainsFunc(entries, func(entry gitrepo.Entry) bool { return matches(repo, entry) })
}

func (g *Guard) tracksMode(name string, modes ...uint32) bool {
	return g.tracks(name, func(_ *gitrepo.Repo, entry gitrepo.Entry) bool { return slices.Contains(modes, entry.Mode) })
}

func (g *Guard) tracksContent(name string, data []byte, modes ...uint32) bool {
	return g.tracks(name, func(repo *gitrepo.Repo, entry gitrepo.Entry) bool {
		return slices.Contains(modes, entry.Mode) && repo.IsBlob(entry.ID, data)
	})
}

func (g *Guard) isTrackedFolder(name string) bool {
	return g.isGit() && g.tracksMode(name, gitrepo.ModeTree, gitrepo.ModeModule)
}

func (g *Guard) mayStage(p *place, verdict protect.Verdict) bool {
	return (verdict.Class >= protect.Modules || (mayBeTracked(verdict) && g.tracksMode(p.path, gitrepo.ModeFile, gitrepo.ModeProgram))) && g.isGit()
}

func (g *Guard) stage(p *place, verdict protect.Verdict, flags int, mode uint32) error {
	slot := firstStagingSlot
	for ; slot < firstStagingSlot+stagingSlots; slot++ {
		if _, err := g.file(slot); errors.Is(err, unix.EBADF) {
			break
		}
	}
	// There, it counts toward the memory limit.
	fd, err := unix.Open("/dev/shm", unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if err != nil {
		if fd, err = unix.MemfdCreate("staged", unix.MFD_CLOEXEC); err != nil {
			return err
		}
	}
	s := &staged{file: os.NewFile(uintptr(fd), p.path), path: p.path, mode: mode &^ uint32(g.callerUmask()) & 0o777}
	about, err := g.byDescriptor(fd)
	if err == nil && slot < firstStagingSlot+stagingSlots {
		s.inode = about.info.Inode
		g.value, err = g.listener.give(g.now.id, fd, slot, flags)
	}
	if err != nil || s.inode == 0 {
		_ = s.file.Close()
		return because(p.path, verdict, errors.New("git can change it only with a limit of 1024 open files or more"))
	}
	if len(g.git.staged) == maxStaged {
		_ = g.git.staged[0].file.Close() // its writer died
		g.git.staged = g.git.staged[1:]
	}
	g.git.staged = append(g.git.staged, s)
	return nil
}

// settle publishes a staging file, if the descriptor is one and has been written.
func (g *Guard) settle(slot int, closing bool) error {
	fd, err := g.file(slot)
	if err != nil || len(g.git.staged) == 0 {
		return errProceed
	}
	given, _ := g.byDescriptor(fd)
	at := slices.IndexFunc(g.git.staged, func(s *staged) bool { return s.inode == given.info.Inode && given.info.Links == 0 })
	if at < 0 || (!closing && given.info.Size == 0) {
		return errProceed
	}
	s := g.git.staged[at]
	g.git.staged = slices.Delete(g.git.staged, at, at+1)
	defer s.file.Close()
	data, err := io.ReadAll(io.NewSectionReader(s.file, 0, gitrepo.MaxObject))
	if err != nil {
		return err
	}
	delete(g.git.unlinked, s.path)
	return g.at(s.path, func(p *place) error {
		verdict := g.judge(p, unix.S_IFREG)
		err := g.publish(p, verdict, data, s.mode)
		if refusal, refused := errors.AsType[*protect.Offence](err); refused && mayBeTracked(verdict) {
			g.refuse(refusal) // git would not look at an error from here
			return errProceed
		} else if err != nil {
			return err
		}
		// Git keeps what fstat says in its index, so that must be about the real file.
		if published, err := p.Open(unix.O_RDONLY); err == nil {
			defer published.Close()
			_, _ = g.listener.give(g.now.id, int(published.Fd()), slot, unix.O_CLOEXEC)
		}
		return errProceed
	})
}

// publish puts data at a protected path, if its content allows that.
func (g *Guard) publish(p *place, verdict protect.Verdict, data []byte, mode uint32) error {
	var old []byte
	if p.info.Kind() == unix.S_IFREG {
		var err error
		if old, err = p.Read(gitrepo.MaxObject); err != nil {
			return offence(p.path, verdict)
		} else if bytes.Equal(old, data) && (p.info.Mode^mode)&0o100 == 0 {
			return nil
		}
	} else if p.exists() && (!mayBeTracked(verdict) || p.info.Kind() != unix.S_IFLNK) {
		return offence(p.path, verdict)
	}
	mode = mode&^0o002 | 0o400
	if mayBeTracked(verdict) && g.isKnown(p.path, data, mode) {
		return g.checkOut(p, old, data, mode)
	}
	err := errors.New(verdict.Reason + ", and no local branch held this content when the run began")
	if verdict.Class >= protect.Modules {
		err = g.checkGitFile(p, verdict, old, data)
	}
	if err != nil && isHoldable(verdict) && !p.exists() && g.mayHold(p.path) {
		err = g.hold(p.path)
	}
	if _, isOffence := errors.AsType[*protect.Offence](err); err != nil && !isOffence {
		return because(p.path, verdict, err)
	} else if err != nil {
		return err
	}
	completes := protect.Completes(p.path)
	if err := g.install(p, data, mode); err != nil {
		return err
	}
	g.created(p, unix.S_IFREG, completes)
	g.rules.Installed(p.path, verdict.Class, old, data)
	return nil
}

func (g *Guard) checkGitFile(p *place, verdict protect.Verdict, old, data []byte) error {
	if verdict.Class == protect.Pointer && p.exists() && !g.rules.MayRemove(p.path, verdict.Class) {
		return errors.New(verdict.Reason)
	}
	if verdict.Class == protect.Modules && g.rules.MayRemove(p.path, verdict.Class) {
		old = nil
	}
	if err := g.rules.CheckContent(p.path, verdict.Class, old, data); err != nil {
		return err
	}
	return g.checkShape(p)
}

func (g *Guard) isKnown(name string, data []byte, mode uint32) bool {
	if original, replaced := g.git.originals[name]; replaced && original == versionOf(data, mode) {
		return true
	} else if mode&0o111 != 0 {
		return g.tracksContent(name, data, gitrepo.ModeProgram)
	}
	return g.tracksContent(name, data, gitrepo.ModeFile)
}

func (g *Guard) checkOut(p *place, old, data []byte, mode uint32) error {
	if _, touched := g.changes[p.path]; !touched && p.info.Kind() == unix.S_IFREG {
		if g.git.originals == nil {
			g.git.originals = map[string]version{}
		}
		g.git.originals[p.path] = versionOf(old, p.info.Mode)
	}
	err := g.install(p, data, mode)
	if err == nil {
		g.noticeCheckout(p.path)
	}
	return err
}

func (g *Guard) noticeCheckout(name string) {
	g.notice("git changed the protected " + name + " to a version from a local branch")
}

// install puts a new file at a place in one step.
func (g *Guard) install(p *place, data []byte, mode uint32) error {
	return g.replace(p, func(temp hostfs.Entry) error {
		file, err := temp.Create(mode)
		if err != nil {
			return err
		}
		_, err = file.Write(data)
		return errors.Join(err, file.Close())
	})
}

func (g *Guard) replace(p *place, write func(temp hostfs.Entry) error) error {
	return g.perform(p, func() error {
		temp := p.Sibling(".cordon-" + strconv.FormatUint(rand.Uint64(), 16))
		err := write(temp)
		if err == nil {
			err = temp.MoveTo(p.Entry)
		}
		if err != nil {
			_ = temp.Remove()
			return err
		}
		g.changed(p, false)
		return nil
	})
}

// isTrackedLink allows a checkout of a link only if what it leads to has been protected all along.
func (g *Guard) isTrackedLink(p *place, verdict protect.Verdict, target string) bool {
	if !mayBeTracked(verdict) || !g.isGit() || !g.tracksContent(p.path, []byte(target), gitrepo.ModeLink) {
		return false
	}
	if !path.IsAbs(target) {
		target = path.Dir(p.path) + "/" + target
	}
	leads := hostfs.Resolve(target)
	for _, step := range append(leads.Links, hostfs.Link{Path: leads.Path}) {
		if g.rules.Root(step.Path) != "" && g.classify(step.Path, unix.S_IFREG).Class == protect.Free {
			return false
		}
	}
	return true
}

func (g *Guard) checkOutLink(p *place, target string) error {
	delete(g.git.unlinked, p.path)
	err := g.replace(p, func(temp hostfs.Entry) error { return unix.Symlinkat(target, temp.Dir, temp.Name) })
	if err == nil {
		g.noticeCheckout(p.path)
		g.rules.Inspect(p.path, unix.S_IFLNK)
	}
	return err
}

var errPutOff = errors.New("put off")

func (g *Guard) isUnlinked(name string) bool {
	pending, found := g.git.unlinked[name]
	return found && pending.tid == int(g.now.tid)
}

// excuseUnlink returns nil if a protected path may go after all, errPutOff if
// git may be about to write it again, and else the refusal.
func (g *Guard) excuseUnlink(p *place, verdict protect.Verdict, refusal error) error {
	if !mayBeTracked(verdict) {
		return refusal
	}
	tree := g.rules.TreeOf(p.path)
	disposable := tree != nil && g.rules.IsDisposable(tree)
	switch {
	case p.isDir() && (disposable || g.isGit()), !p.isDir() && disposable && g.isAsTracked(p):
		return nil
	case p.isDir() || !g.isGit() || !g.tracksMode(p.path, gitrepo.ModeFile, gitrepo.ModeProgram, gitrepo.ModeLink):
		return refusal
	}
	if g.git.unlinked == nil {
		g.git.unlinked = map[string]putOff{}
	}
	g.git.unlinked[p.path] = putOff{int(g.now.tid), verdict}
	return errPutOff
}

// isAsTracked reports whether a file could be checked out again as it is.
func (g *Guard) isAsTracked(p *place) bool {
	if target, err := p.Readlink(); err == nil {
		return g.tracksContent(p.path, []byte(target), gitrepo.ModeLink)
	}
	data, err := p.Read(gitrepo.MaxObject)
	return err == nil && g.tracksContent(p.path, data, gitrepo.ModeFile, gitrepo.ModeProgram)
}

// finishUnlinks deals with the unlinks that a thread, or with 0 any, did not
// follow with a new file. They stand if a local branch lacked the path.
func (g *Guard) finishUnlinks(tid int, except string) {
	for name, pending := range g.git.unlinked {
		if name == except || (tid != 0 && pending.tid != tid) {
			continue
		}
		delete(g.git.unlinked, name)
		_ = g.at(name, func(p *place) error {
			if !g.tracksMode(name, 0) || !g.isAsTracked(p) {
				g.refuse(&protect.Offence{Path: name, Verdict: pending.verdict})
			} else if g.perform(p, p.Remove) == nil {
				g.removed(p)
				g.noticeCheckout(name)
			}
			return nil
		})
	}
}
