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
)

// limits say when saved files go. They are for all workspaces together.
type limits struct {
	// room is how much may be kept for any length of time.
	room int64
	// isShort means that the disk cannot afford the grace.
	isShort bool
}

const (
	maxRoom = 2 << 30
	// grace is how long a run stays although there is no room, if the disk can afford that.
	grace = 7 * 24 * time.Hour
	// The disk is short when less than this part of it is free, or saved files take more.
	shortShare = 10
	// A run that saved less than this leaves the counting to the hourly round.
	worthCounting = 16 << 20
)

// MakeRoom follows a run that saved about that many bytes. It returns a line for each thing that it dropped the
// only copy of.
func MakeRoom(run journal.Run, saved int64) (told []string) {
	size, free := diskSpace(run.RecordsDir)
	if size == 0 {
		return nil
	}
	share := size / shortShare
	isShort := free < share
	if !journal.IsDue(run.StateDir(), "counted") && saved < min(worthCounting, share/shortShare) {
		return nil
	}
	hoards := hoardsIn(run.StateDir())
	var total int64
	for _, h := range hoards {
		total += h.size
	}
	return evict(hoards, limits{room: min(maxRoom, share), isShort: isShort || total > share})
}

// hoard is what one run has saved, or a workspace's cache.
type hoard struct {
	run  journal.Run // with no ID for a cache
	size int64
	age  time.Duration
}

// hoardsIn returns the oldest first.
func hoardsIn(stateDir string) (hoards []hoard) {
	for _, recordsDir := range journal.RecordsDirs(stateDir) {
		for _, run := range journal.RunsWithFiles(recordsDir) {
			hoards = append(hoards, hoard{run, SizeOf(run), run.Age()})
		}
		dropUnusedObjects(recordsDir)
		if size, _ := diskUse(journal.CacheDir(recordsDir)); size > 0 {
			used := hostfs.Lstat(journal.CacheDir(recordsDir)).Modified
			hoards = append(hoards, hoard{journal.Run{RecordsDir: recordsDir}, size, time.Since(time.Unix(0, used))})
		}
	}
	slices.SortFunc(hoards, func(a, b hoard) int { return cmp.Compare(b.age, a.age) })
	return hoards
}

// chooseVictims returns the oldest hoards that free enough, less any of those that the rest can do without.
func chooseVictims(hoards []hoard, l limits) (victims []hoard) {
	latest := map[string]journal.Run{}
	for _, h := range hoards {
		if h.run.ID > latest[h.run.RecordsDir].ID {
			latest[h.run.RecordsDir] = h.run
		}
	}
	// A workspace's latest is the one that its user may be about to undo. However large it is, it costs no other
	// its place.
	isKept := func(h hoard) bool { return h.age < grace && (h.run == latest[h.run.RecordsDir] || h.run.ID == "") }
	excess := -l.room
	for _, h := range hoards {
		if !isKept(h) {
			excess += h.size
		}
	}
	for _, h := range hoards {
		if excess > 0 && !isKept(h) && (h.age >= grace || l.isShort) {
			victims, excess = append(victims, h), excess-h.size
		}
	}
	for i := len(victims) - 1; i >= 0; i-- {
		if size := victims[i].size; excess+size <= 0 {
			victims, excess = slices.Delete(victims, i, i+1), excess+size
		}
	}
	return victims
}

func evict(hoards []hoard, l limits) (told []string) {
	const mostTold = 5
	for _, h := range chooseVictims(hoards, l) {
		if h.run.ID == "" {
			dropCache(h.run.RecordsDir)
			continue
		}
		loss := DescribeLoss(h.run)
		isOver, err := h.run.IfOver(func() error { return dropFiles(h.run) })
		if isOver && err == nil && loss != "" {
			told = append(told, "to make room, dropped what was saved by "+loss)
		}
	}
	if len(told) > mostTold {
		told = append(told[:mostTold], fmt.Sprintf("and the only copies of what %d more runs changed", len(told)-mostTold))
	}
	return told
}

// dropFiles removes the log first, so that no undo finds half of a run.
func dropFiles(run journal.Run) error {
	if err := hostfs.Own(run.LogFile()).Remove(); err != nil {
		return err
	}
	return hostfs.Own(run.Dir()).RemoveAll()
}

// dropCache leaves one that an unfinished checkpoint needs.
func dropCache(recordsDir string) {
	sealAbandoned(recordsDir)
	unlock, err := hostfs.LockWithin(contentsDir(recordsDir), time.Nanosecond)
	if err != nil {
		return
	}
	defer unlock()
	if !HasUnfinished(recordsDir) {
		_ = os.Remove(latestFile(recordsDir))
		_ = hostfs.Own(contentsDir(recordsDir)).Each(0, func(stored hostfs.Entry, _ uint32) error { return stored.Remove() })
	}
}

func dropUnusedObjects(recordsDir string) {
	_ = hostfs.Own(objectsDir(recordsDir)).Each(0, func(shared hostfs.Entry, _ uint32) error {
		if info, _ := shared.Stat(); info.Links == 1 {
			_ = shared.Remove() // it only takes room
		}
		return nil
	})
}

// SizeOf returns the room that a run's files take on the disk. It is counted once, unless some are shared.
func SizeOf(run journal.Run) int64 {
	note := run.Dir() + "/size"
	data, _ := os.ReadFile(note)
	digits, isWhole := strings.CutSuffix(string(data), "\n")
	if size, err := strconv.ParseInt(digits, 10, 64); err == nil && isWhole {
		// An undo takes files back, and adds its mark.
		if hostfs.Lstat(note).Modified >= max(hostfs.Lstat(savedDir(run)).Modified, hostfs.Lstat(run.Dir()).Modified) {
			return size
		}
	}
	size, isShared := diskUse(run.Dir())
	if !isShared && !run.IsLive() {
		_ = os.WriteFile(note, []byte(strconv.FormatInt(size, 10)+"\n"), 0o600) // without it, it is counted again
	}
	return size
}

// diskUse counts blocks, so that holes are free. A file with several names counts for its share.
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
