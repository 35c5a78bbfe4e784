package guard

import (
	"errors"
	"io"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/protect"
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

func (g *Guard) mayStage(p *place, verdict protect.Verdict) bool {
	if verdict.Class == protect.Index || (verdict.Class == protect.Config && !p.exists() && g.rules.IsMade(path.Dir(p.path))) {
		return true // git's libraries write these in place, and so does cp
	}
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
	// A shell closes the descriptor at once, and writes through a copy of it.
	if given.info.Size > 0 {
		g.git.staged = slices.Delete(g.git.staged, at, at+1)
		defer s.file.Close()
	}
	data, err := io.ReadAll(io.NewSectionReader(s.file, 0, protect.Index.MaxSize()))
	if err != nil {
		return err
	}
	delete(g.git.unlinked, s.path)
	return g.at(s.path, func(p *place) error {
		verdict := g.judge(p, unix.S_IFREG)
		err := g.publish(p, verdict, content{data: data, mode: s.mode})
		if refusal, refused := errors.AsType[*protect.Violation](err); refused && mayBeTracked(verdict) {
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

// reportUnsettled names the staging files that were written and never published.
func (g *Guard) reportUnsettled() {
	for _, s := range g.git.staged {
		if info, err := s.file.Stat(); err == nil && info.Size() > 0 {
			g.refuse(&protect.Violation{Path: s.path, Verdict: g.classify(s.path, unix.S_IFREG)})
		}
	}
}
