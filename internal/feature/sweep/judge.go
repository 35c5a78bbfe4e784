package sweep

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/landing"
)

func denied(reason string) protect.Verdict {
	return protect.Verdict{Class: protect.Denied, Reason: reason}
}

func (s *sweep) judge(c *changes) {
	for _, name := range slices.Sorted(maps.Keys(c.unfit)) {
		s.moveAside(name, name, c.unfit[name])
		s.putBack(name)
	}
	madeFolders := s.takeOut(c)
	s.judgeNewRepositories(c)

	s.rules.Refresh()
	s.rules.JudgeHostsWrites()
	if err := s.watch(); err != nil {
		s.report.Notice("cannot note which commits the command made: " + err.Error())
	}
	lander := landing.New(s.rules, s.run.ID)
	indexes := s.readIndexes(lander, c.indexes)
	for _, name := range slices.Sorted(maps.Keys(c.versions)) {
		s.put(lander, name, c.versions[name])
	}
	// These come second, or a file whose mode alone has changed on the host would replace what they hold.
	for _, name := range slices.Sorted(maps.Keys(c.inCopies)) {
		s.judgeFromCopy(lander, name, c)
	}
	for _, name := range slices.Backward(madeFolders) {
		_ = hostfs.With(name, true, removeEmptyFolder)
	}
	for _, index := range indexes {
		if s.judgeIndex(index) {
			s.finishCheckouts(lander, index)
		}
	}
	lander.Disarm(s.gitNotes)
	lander.Finish(origin.NoneSurvive, s.report)
}

func removeEmptyFolder(entry hostfs.Entry) error {
	return unix.Unlinkat(entry.Dir, entry.Name, unix.AT_REMOVEDIR)
}

// takeOut stores the host's changed versions, and puts the old ones back. So no link or config of the command's has a
// say in what is protected. It returns the folders that it had to make, parents first.
func (s *sweep) takeOut(c *changes) (madeFolders []string) {
	if earlier, err := load(s.dir + "/" + takenFile); err == nil && s.dir != "" {
		maps.Copy(earlier.files, c.versions) // a sweep was cut short
		c.versions = earlier.files
	}
	if len(c.versions) == 0 {
		return nil
	}
	err := s.store(takenFile, newLines().addVersions(c.versions))
	for _, name := range slices.Sorted(maps.Keys(c.versions)) {
		switch {
		case c.newGitFiles[name] != protect.Free:
			continue
		case err != nil || s.run.RecordsDir == "":
			reason := s.rules.Classify(name, unix.S_IFREG).Reason + ", and there is no room to hold the write"
			s.moveAside(name, name, fixed(reason))
			delete(c.versions, name)
		}
		if s.files[name].Exists() {
			madeFolders = append(madeFolders, missingFolders(path.Dir(name))...)
		}
		s.putBack(name)
	}
	return madeFolders
}

// missingFolders returns what it takes to make a folder, parents first.
func missingFolders(dir string) (missing []string) {
	for ; dir != "/"; dir = path.Dir(dir) {
		if info, _ := hostfs.Look(dir); info.Mode != 0 { // the command may have locked a folder above
			break
		}
		missing = append(missing, dir)
	}
	slices.Reverse(missing)
	return missing
}

// putBack makes a path what it was before the run.
func (s *sweep) putBack(name string) {
	old := s.files[name]
	var err error
	if !old.Exists() {
		err = hostfs.With(name, true, hostfs.Entry.Remove)
	} else if err = hostfs.MakeDir(path.Dir(name), 0o777); err == nil || !hostfs.IsCutOff(err) {
		err = landing.Install(name, old)
	}
	if err != nil && !hostfs.IsCutOff(err) {
		s.fail(name, err)
	}
}

// judgeNewRepositories judges the files by which git finds and reads a repository. They are judged in place, as they
// make sense only together, and by Rules of their own, as those learn from them.
func (s *sweep) judgeNewRepositories(c *changes) {
	rules := protect.New(s.planRules, s.run.RecordsDir)
	rules.JudgeInPlace()
	for _, gitDir := range slices.Sorted(maps.Keys(c.gitDirs)) {
		if protect.IsGitDir(gitDir) && hostfs.Lstat(gitDir).Kind() == unix.S_IFDIR {
			rules.Made(gitDir)
		}
	}
	lander := landing.New(rules, s.run.ID)
	names := slices.Sorted(maps.Keys(c.newGitFiles))
	// A pointer is judged by the config that it leads to.
	slices.SortStableFunc(names, func(a, b string) int {
		return cmp.Compare(orderOf(c.newGitFiles[a]), orderOf(c.newGitFiles[b]))
	})
	for _, name := range names {
		v := c.versions[name]
		delete(c.versions, name)
		v.Mode = landing.ProtectedMode(v.Mode)
		err := hostfs.With(name, true, func(entry hostfs.Entry) error {
			w := v.Write(name, entry)
			w.Was = hostfs.Info{}
			d := lander.Decide(w)
			if d.Outcome == protect.Hold && d.Part == nil {
				if err := entry.Remove(); err != nil {
					return err
				}
			}
			return lander.Perform(entry, &d, v)
		})
		if err != nil {
			s.putBack(name)
			s.keepAside(name, v, err)
		}
	}
	lander.Finish(origin.NoneSurvive, s.report)
}

func orderOf(class protect.Class) int {
	return slices.Index([]protect.Class{protect.Config, protect.CommonDir, protect.BackPointer, protect.Pointer}, class)
}

var errContested = errors.New("it changed on the host during the run too")

// judgeFromCopy leaves a path alone that has changed on the host too, as that is the user's work.
func (s *sweep) judgeFromCopy(lander *landing.Lander, name string, c *changes) {
	v := c.inCopies[name]
	onHost, _ := held.ReadPath(name)
	taken, isTaken := c.versions[name]
	if isTaken {
		onHost = taken.File
	}
	switch {
	case onHost.Equal(v.File):
	case !onHost.Equal(s.files[name].File):
		s.keepAside(name, v, errContested)
	case v.Exists():
		s.put(lander, name, v)
	default:
		s.put(lander, name, v)
		s.removeEmptied(name)
	}
}

// removeEmptied removes the folders above a deleted file that the command has deleted too, or could not as they were
// mount points.
func (s *sweep) removeEmptied(name string) {
	top := name
	for s.copies[top] == "" {
		top = path.Dir(top)
	}
	for dir := path.Dir(name); len(dir) >= len(top); dir = path.Dir(dir) {
		isGone := hostfs.Lstat(s.dir+"/"+s.copies[top]+dir[len(top):]).Kind() != unix.S_IFDIR
		if isGone || (dir == top && !protect.IsGitDir(path.Dir(top))) {
			_ = hostfs.With(dir, true, removeEmptyFolder)
		}
	}
}

// put lands, holds or refuses one version.
func (s *sweep) put(lander *landing.Lander, name string, v landing.Version) {
	if !v.Exists() && hostfs.Lstat(name).Mode == 0 {
		return
	}
	var err error
	for _, dir := range missingFolders(path.Dir(name)) {
		d := lander.Decide(protect.Write{Act: protect.Create, Path: dir, Kind: unix.S_IFDIR})
		if err = d.Err(); err == nil {
			err = hostfs.MakeDir(dir, 0o777)
		}
		if err != nil {
			break
		}
	}
	if err == nil {
		_, err = lander.Put(name, v)
	}
	if err != nil {
		s.keepAside(name, v, err)
	}
}

// changedIndex is an index, or another list of paths, that the run has written.
type changedIndex struct {
	name          string
	before, after []byte
	err           error
}

func (s *sweep) readIndexes(lander *landing.Lander, names []string) (indexes []changedIndex) {
	for _, name := range names {
		index := changedIndex{name: name}
		index.err = hostfs.With(name, false, func(entry hostfs.Entry) (err error) {
			index.after, err = entry.Read(protect.Index.MaxSize())
			return err
		})
		if _, isOld := s.indexes[name]; isOld && s.dir != "" {
			index.before, _ = s.savedIndex(name).Read(protect.Index.MaxSize())
		}
		if hostfs.IsCutOff(index.err) {
			continue
		}
		if gitDir, isMain := strings.CutSuffix(name, "/index"); isMain {
			lander.NoteIndex(gitDir, index.before, index.after)
		}
		indexes = append(indexes, index)
	}
	return indexes
}

// judgeIndex leaves an index in place if it passes, since git on the host may be using it.
func (s *sweep) judgeIndex(index changedIndex) (passes bool) {
	err := index.err
	if err == nil && (index.before == nil || !slices.Equal(index.before, index.after)) {
		err = s.rules.ClaimIndex(index.name, index.before, index.after)
	}
	if err == nil {
		return true
	}
	s.moveAside(index.name, index.name, fixed(err.Error()))
	if index.before != nil {
		info, _ := s.savedIndex(index.name).Stat()
		old := landing.Version{File: held.File{Mode: info.Mode, Data: index.before}, Modified: info.Modified}
		if err := landing.Install(index.name, old); err != nil {
			s.fail(index.name, err)
		}
	}
	return false
}

// moveAside moves what is at from to quarantine. name is the path that the command knew it by.
func (s *sweep) moveAside(from, name string, verdict protect.Verdict) {
	to, err := s.run.Quarantine(from)
	if err != nil {
		s.fail(name, err)
	} else if to != "" {
		s.refuse(name, verdict, to)
	}
}

// keepAside reports a version that has neither landed nor been held, and writes it to quarantine.
func (s *sweep) keepAside(name string, v landing.Version, cause error) {
	verdict := denied(cause.Error())
	if violation, isViolation := errors.AsType[*protect.Violation](cause); isViolation {
		verdict = violation.Verdict
	}
	if !v.Exists() {
		s.refuse(name, verdict, "")
		return
	}
	slot, err := s.run.NewSlot()
	to := hostfs.Resolve(slot).Path + "/" + path.Base(name)
	if err == nil {
		err = landing.Install(to, v)
	}
	if err != nil {
		s.isUnfinished = true // the sweep's folder still has it
		to = ""
	}
	s.refuse(name, verdict, to)
}

func (s *sweep) refuse(name string, verdict protect.Verdict, movedTo string) {
	kind, rules := link.RefusedWrite, s.rules
	if verdict.Class == protect.Denied {
		kind = link.DeniedWrite
	}
	if rules == nil {
		rules = protect.New(nil, "")
	}
	hint := rules.Hint(name, verdict)
	if movedTo != "" {
		hint += "; it is now in quarantine at " + movedTo
	}
	s.report(link.NewRefused(kind, name, hint))
}

func (s *sweep) fail(name string, err error) {
	s.isUnfinished = true
	s.report(link.NewRefused(link.DeniedWrite, name, err.Error()+"; check it before you open the folder"))
}
