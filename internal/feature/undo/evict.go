package undo

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/runlog"
)

// limits decide when saved files are deleted. They apply to all workspaces together.
type limits struct {
	// room is how many bytes may be kept for any length of time.
	room int64
	// isShort means that the disk is short of space, so the grace period does not apply.
	isShort bool
}

const (
	maxRoom = 2 << 30
	// grace is how long a run's files stay even beyond the room, unless the disk is short of space.
	grace = 7 * 24 * time.Hour
	// The disk is short of space when less than 1/shortShare of it is free, or saved files take more than that.
	shortShare = 10
	// worthCounting is how much a run must save to have the total counted at once, and not only hourly.
	worthCounting = 16 << 20
)

// MakeRoom deletes old saved files if they take too much space. It is called after a run that saved about that many
// bytes. It returns a message for each run whose files held the only copy of something.
func MakeRoom(run journal.Run, saved int64) (messages []string) {
	size, free := diskSpace(run.RecordsDir)
	if size == 0 {
		return nil
	}
	share := size / shortShare
	isShort := free < share
	if !journal.IsDue(run.StateDir(), "counted") && saved < min(worthCounting, share/shortShare) {
		return nil
	}
	candidates := evictionCandidates(run.StateDir())
	var total int64
	for _, c := range candidates {
		total += c.size
	}
	return evict(candidates, limits{room: min(maxRoom, share), isShort: isShort || total > share})
}

// candidate is a unit that can be deleted to make room: one run's files, or a workspace's cache.
type candidate struct {
	run  journal.Run // with no ID for a cache
	size int64
	age  time.Duration
}

// evictionCandidates returns everything in a state directory that can be deleted to make room, oldest first.
func evictionCandidates(stateDir string) (candidates []candidate) {
	for _, recordsDir := range journal.RecordsDirs(stateDir) {
		for _, run := range journal.RunsWithFiles(recordsDir) {
			candidates = append(candidates, candidate{run, SizeOf(run), run.Age()})
		}
		dropUnusedObjects(recordsDir)
		if size, _ := diskUse(journal.CacheDir(recordsDir)); size > 0 {
			used := hostfs.Lstat(journal.CacheDir(recordsDir)).Modified
			cache := candidate{journal.Run{RecordsDir: recordsDir}, size, time.Since(time.Unix(0, used))}
			candidates = append(candidates, cache)
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.age, a.age) })
	return candidates
}

// chooseVictims picks the oldest candidates that free enough space, and then spares any that turn out not to be needed.
func chooseVictims(candidates []candidate, l limits) (victims []candidate) {
	latest := map[string]journal.Run{}
	for _, c := range candidates {
		if c.run.ID > latest[c.run.RecordsDir].ID {
			latest[c.run.RecordsDir] = c.run
		}
	}
	// A workspace's latest run stays, as its user may be about to undo it, and so does a cache in use. Neither counts
	// against the room, so that one large run does not push out all others.
	isKept := func(c candidate) bool { return c.age < grace && (c.run == latest[c.run.RecordsDir] || c.run.ID == "") }
	excess := -l.room
	for _, c := range candidates {
		if !isKept(c) {
			excess += c.size
		}
	}
	for _, c := range candidates {
		if excess > 0 && !isKept(c) && (c.age >= grace || l.isShort) {
			victims = append(victims, c)
			excess -= c.size
		}
	}
	for i := len(victims) - 1; i >= 0; i-- {
		if size := victims[i].size; excess+size <= 0 {
			victims = slices.Delete(victims, i, i+1)
			excess += size
		}
	}
	return victims
}

func evict(candidates []candidate, l limits) (messages []string) {
	const maxMessages = 5
	for _, c := range chooseVictims(candidates, l) {
		if c.run.ID == "" {
			dropCache(c.run.RecordsDir)
			continue
		}
		loss := DescribeLoss(c.run)
		isOver, err := c.run.IfOver(func() error { return dropFiles(c.run) })
		if isOver && err == nil && loss != "" {
			messages = append(messages, "to make room, dropped what was saved by "+loss)
		}
	}
	if len(messages) > maxMessages {
		more := fmt.Sprintf("and the only copies of what %d more runs changed", len(messages)-maxMessages)
		messages = append(messages[:maxMessages], more)
	}
	return messages
}

// dropFiles deletes a run's files. The log goes first, so that no undo finds half of a run.
func dropFiles(run journal.Run) error {
	if err := hostfs.Own(runlog.LogFile(run)).Remove(); err != nil {
		return err
	}
	return hostfs.Own(run.Dir()).RemoveAll()
}

// dropCache empties a workspace's cache of contents, unless an unfinished checkpoint needs it.
func dropCache(recordsDir string) {
	sealAbandoned(recordsDir)
	unlock, err := hostfs.LockWithin(contentsDir(recordsDir), time.Nanosecond)
	if err != nil {
		return
	}
	defer unlock()
	if !HasUnfinished(recordsDir) {
		_ = os.Remove(latestFile(recordsDir)) //nolint:forbidigo // in the state directory
		remove := func(stored hostfs.Entry, _ uint32) error { return stored.Remove() }
		_ = hostfs.Own(contentsDir(recordsDir)).Each(0, remove)
	}
}

// dropUnusedObjects deletes the shared copies of git's objects that no run links to any more.
func dropUnusedObjects(recordsDir string) {
	_ = hostfs.Own(objectsDir(recordsDir)).Each(0, func(shared hostfs.Entry, _ uint32) error {
		if info, _ := shared.Stat(); info.Links == 1 {
			_ = shared.Remove() // a failure only wastes space
		}
		return nil
	})
}

// SizeOf returns the space that a run's files take on the disk. It caches the answer, unless some files are shared.
//
//nolint:forbidigo // in the state directory
func SizeOf(run journal.Run) int64 {
	note := run.Dir() + "/size"
	data, _ := os.ReadFile(note)
	digits, isWhole := strings.CutSuffix(string(data), "\n")
	if size, err := strconv.ParseInt(digits, 10, 64); err == nil && isWhole {
		// The cached size is stale if a folder has changed since, as an undo takes files back and adds its mark.
		if hostfs.Lstat(note).Modified >= max(hostfs.Lstat(savedDir(run)).Modified, hostfs.Lstat(run.Dir()).Modified) {
			return size
		}
	}
	size, isShared := diskUse(run.Dir())
	if !isShared && !run.IsLive() {
		_ = os.WriteFile(note, []byte(strconv.FormatInt(size, 10)+"\n"), 0o600) // or it is only counted again
	}
	return size
}

// diskUse counts blocks, so that holes are free. A file with several hard links counts for its share.
func diskUse(dir string) (size int64, isShared bool) {
	const blockSize = 512
	add := func(entry hostfs.Entry, _ string, kind uint32) error {
		var stat unix.Stat_t
		if unix.Fstatat(entry.Dir, entry.Name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
			return nil //nolint:nilerr // it has just gone
		}
		names := int64(1)
		if kind != unix.S_IFDIR && stat.Nlink > 1 {
			names, isShared = int64(stat.Nlink), true
		}
		size += stat.Blocks * blockSize / names
		return nil
	}
	_ = add(hostfs.Own(dir), dir, unix.S_IFDIR)
	_ = hostfs.Own(dir).Descend(dir, add)
	return size, isShared
}
