package guard

import (
	"errors"
	"io"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// A staging file gets one of a few descriptor numbers, the slots. The filter hands over fstat and close for only
// those, so the guard learns when the file is finished, and all other closes cost nothing.
const (
	firstStagingSlot = 1008
	stagingSlots     = 8
	maxStaged        = 64
)

func isStagingSlot(fd int) bool { return fd >= firstStagingSlot && fd < firstStagingSlot+stagingSlots }

// stagedFile is a nameless file that the command writes in place of a protected one.
type stagedFile struct {
	file  *os.File
	inode inode
	path  string
	mode  uint32
}

// mayStage reports whether a protected file that is being written anew could pass by its content.
func (g *gitFiles) mayStage(p *Place, class protect.Class) bool {
	isFirstConfig := class == protect.Config && !p.Exists() && g.areas.rules.IsMade(path.Dir(p.Path))
	if class == protect.Index || isFirstConfig {
		return true // git's libraries write these in place, and so does cp
	}
	if class.GoesByContent() {
		return isGit(&g.call.Caller)
	}
	return class.MayBeTracked() && g.branches.hadMode(p.Path, gitrepo.ModeFile, gitrepo.ModeProgram) &&
		isGit(&g.call.Caller)
}

// stage answers an open with a staging file.
func (g *gitFiles) stage(p *Place, class protect.Class, flags int, mode uint32) error {
	slot := g.freeSlot()
	fd, err := createStagingFile()
	if err != nil {
		return err
	}
	mode = mode &^ uint32(g.call.Caller.Umask()) & 0o777
	file := os.NewFile(uintptr(fd), p.Path)
	info, err := fstat(fd)
	if err != nil || !isStagingSlot(slot) || g.call.Install(fd, slot, flags) != nil {
		_ = file.Close()
		return violationBecause(p.Path, class, "git can change it only with a limit of 1024 open files or more")
	}
	g.call.SetResult(slot)
	if len(g.staged) == maxStaged {
		_ = g.staged[0].file.Close() // its writer has died
		g.staged = g.staged[1:]
	}
	g.staged = append(g.staged, &stagedFile{file: file, inode: inodeOf(info), path: p.Path, mode: mode})
	return nil
}

// freeSlot returns a number that is no slot if the caller uses them all.
func (g *gitFiles) freeSlot() int {
	slot := firstStagingSlot
	for ; isStagingSlot(slot); slot++ {
		if _, err := g.call.File(slot); errors.Is(err, unix.EBADF) {
			break
		}
	}
	return slot
}

func createStagingFile() (int, error) {
	// In /dev/shm, the file counts toward the memory limit.
	fd, err := unix.Open("/dev/shm", unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return unix.MemfdCreate("staged", unix.MFD_CLOEXEC)
	}
	return fd, nil
}

// slotEvent is the call that was made on a slot.
type slotEvent uint8

const (
	onStat slotEvent = iota
	onClose
)

// publishStaged publishes the file in a slot, if it is a staging file and has been written.
func (g *gitFiles) publishStaged(slot int, event slotEvent) error {
	fd, err := g.call.File(slot)
	if err != nil || len(g.staged) == 0 {
		return notify.ErrContinue
	}
	info, _ := fstat(fd)
	index := slices.IndexFunc(g.staged, func(s *stagedFile) bool { return s.inode == inodeOf(info) })
	if index < 0 || (event == onStat && info.Size == 0) {
		return notify.ErrContinue
	}
	staged := g.staged[index]
	// An empty file stays staged: a shell closes the descriptor at once, and writes through a copy of it.
	if info.Size > 0 {
		g.staged = slices.Delete(g.staged, index, index+1)
		defer staged.file.Close()
	}
	data, err := io.ReadAll(io.NewSectionReader(staged.file, 0, protect.Index.MaxSize()))
	if err != nil {
		return err
	}
	delete(g.deferred, staged.path)
	return g.writer.at(staged.path, func(p *Place) error {
		return g.publishInSlot(p, slot, content{data: data, mode: staged.mode})
	})
}

func (g *gitFiles) publishInSlot(p *Place, slot int, c content) error {
	verdict := g.judge.classOf(p, unix.S_IFREG)
	err := g.publish(p, verdict, c)
	if violation, isViolation := errors.AsType[*protect.Violation](err); isViolation && verdict.Class.MayBeTracked() {
		g.reporter.reportViolation(violation) // git would not look at an error from this call
		return notify.ErrContinue
	}
	if err != nil {
		return err
	}
	// Git keeps what fstat says in its index, so the slot must now hold the real file.
	if published, err := p.Open(unix.O_RDONLY); err == nil {
		defer published.Close()
		_ = g.call.Install(int(published.Fd()), slot, unix.O_CLOEXEC)
	}
	return notify.ErrContinue
}

// reportUnpublished names the staging files that were written and never published.
func (g *gitFiles) reportUnpublished() {
	for _, staged := range g.staged {
		if info, err := staged.file.Stat(); err == nil && info.Size() > 0 {
			verdict := g.judge.classOf(placeNamed(staged.path), unix.S_IFREG)
			g.reporter.reportViolation(&protect.Violation{Path: staged.path, Verdict: verdict})
		}
	}
}
