package protect

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A guard notes each write to a stopped rebase or to git's objects, and checks those when the command ends. If there is
// no guard, or it is killed, the host checks what has changed since some notes were taken.

// Notes are stored, so none may change. All but these two are digests.
const (
	// startNote is followed by the time.
	startNote = "start "
	// guardNote says that the command has written only to the stopped rebases that have a stepsNote.
	guardNote = "guard"
)

func stepsNote(gitDir string) string { return itemNote(gitDir, "steps") }

// GitNotes records, before a run that has no guard, what the user's own stopped rebases would run, and which packs the
// user has. The notes are for JudgeGitSince.
func (r *Rules) GitNotes() []string {
	gitDirs := r.gitDirs()
	return slices.Concat([]string{noteOfNow()}, itemNotes(gitDirs), objectNotes(gitDirs))
}

// noteWork must precede a guard's first write that it will have to check.
func (r *Rules) noteWork(notes []string) {
	if !r.git.hasWork {
		r.git.hasWork = true
		r.git.newNotes = append(r.git.newNotes, noteOfNow(), guardNote)
	}
	r.git.newNotes = append(r.git.newNotes, notes...)
}

// TakeGitNotes is GitNotes for a guard. It returns those that it has not returned before.
func (r *Rules) TakeGitNotes() []string {
	notes := r.git.newNotes
	r.git.newNotes = nil
	return notes
}

// EndGitWork follows DisarmWatched and Finish. It reports whether there were any notes, which are then of no more use.
func (r *Rules) EndGitWork() (hadWork bool) {
	hadWork = r.git.hasWork
	r.git.hasWork, r.git.newNotes = false, nil
	return hadWork
}

func noteOfNow() string {
	// A file's time comes from a clock that lags by up to a tick.
	const tick = 20 * time.Millisecond
	return startNote + strconv.FormatInt(time.Now().Add(-tick).UnixNano(), 10)
}

func startOf(notes []string) (start int64) {
	if len(notes) > 0 {
		start, _ = strconv.ParseInt(strings.TrimPrefix(notes[0], startNote), 10, 64)
	}
	return start
}

func itemNote(file, item string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(file+"\x00"+item)))
}

// JudgeGitSince follows a run that no guard has seen to its end. It returns the files that name something to run which
// is not in the notes, and has Finish check the objects. It changes no file.
func (r *Rules) JudgeGitSince(notes []string) (disarmed []Disarmed) {
	gitDirs, start := r.gitDirs(), startOf(notes)
	r.suspectObjects(gitDirs, notes)
	if slices.Contains(notes, guardNote) {
		gitDirs = slices.DeleteFunc(gitDirs, func(dir string) bool { return !slices.Contains(notes, stepsNote(dir)) })
	}
	r.warnOfPatches(gitDirs, start)
	for _, file := range sequencerFiles(gitDirs) {
		if file.changed() < start || !r.isOursToDisarm(file) {
			continue
		}
		if d := file.disarm(notes); d.IsChanged() {
			disarmed = append(disarmed, d)
		}
	}
	return disarmed
}
