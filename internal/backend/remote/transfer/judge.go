package transfer

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// Each step is put to protect.Decide just before it is taken, so it meets the disk as the earlier steps have left it.

// longestPath leaves room to look for git's files beneath a path.
const longestPath = unix.PathMax - 128

// checkSearchable refuses a path that the rules could not look around, as they go by names.
func checkSearchable(name string) error {
	if len(name) >= longestPath {
		return unix.ENAMETOOLONG
	}
	if err := unix.Access(parent(name)+"/.", unix.X_OK); errors.Is(err, unix.EACCES) {
		return err
	}
	return nil
}

// noteIndexes shows the lander the indexes that are about to change, by which it tells git's writes from others.
func (a *applier) noteIndexes(steps []step) {
	for _, s := range steps {
		gitDir, isIndex := strings.CutSuffix(s.path, "/index")
		isGits := isIndex && (gitDirOf(s.path) != "" || protect.IsGitDir(gitDir))
		if isGits && kindOf(s.to.mode) == unix.S_IFREG && !s.isContested && s.size <= protect.Index.MaxSize() {
			before, _ := hostfs.ReadFile(s.path, protect.Index.MaxSize())
			after, _ := io.ReadAll(s.content(a.spool))
			a.lander.NoteIndex(gitDir, before, after)
		}
	}
}

// writeOf describes a step to Decide.
func (a *applier) writeOf(s step, entry hostfs.Entry) (protect.Write, error) {
	w := protect.Write{
		Act:   protect.Install,
		Path:  s.path,
		Kind:  kindOf(s.to.mode),
		Mode:  s.to.mode & 0o777,
		Was:   hostfs.Info{Mode: s.was.mode},
		Entry: entry,
		Content: func(limit int64) ([]byte, error) {
			if s.size > limit {
				return nil, unix.EFBIG
			}
			return io.ReadAll(s.content(a.spool))
		},
	}
	switch {
	case !s.to.exists():
		w.Act = protect.Remove
	case s.to.isDir() && s.was.exists():
		w.Act = protect.Chmod
	case s.to.isDir():
		w.Act = protect.Create
	case w.Kind == unix.S_IFLNK:
		target, err := w.Content(unix.PathMax)
		w.Target = string(target)
		return w, err
	}
	return w, nil
}

// judge returns an error unless a step may be taken or held.
func (a *applier) judge(s step, entry hostfs.Entry) (protect.Decision, error) {
	if s.isPrivate {
		return protect.Decision{Outcome: protect.Allow}, nil
	}
	w, err := a.writeOf(s, entry)
	if err != nil {
		return protect.Decision{}, err
	}
	decision := a.lander.Decide(w)
	// Only the run's own steps are taken, so no index is removed to make way for one.
	if len(decision.RemoveFirst) > 0 {
		decision.Outcome = protect.Refuse
	}
	if err := decision.Err(); err != nil {
		return decision, err
	}
	return decision, a.rewrite(entry, decision.Rewrite)
}

// rewrite gives each judged file beside an entry a new inode, as another sandbox may hold the old one open.
func (a *applier) rewrite(beside hostfs.Entry, judged map[string][]byte) error {
	for name, data := range judged {
		entry := beside.Sibling(name)
		info, _ := entry.Stat()
		r := record{mode: info.Mode&(unix.S_IFMT|0o755) | 0o400, modified: info.Modified, size: int64(len(data))}
		if err := a.install(entry, info, r, bytes.NewReader(data)); err != nil {
			return err
		}
	}
	return nil
}

// updateRules tells the rules of a step that has been taken.
func (a *applier) updateRules(s step, decision *protect.Decision) error {
	switch {
	case s.isPrivate:
		return nil
	case !s.to.exists() && s.was.isDir():
		a.rules.Removed(s.path)
	case s.to.isDir() && !s.was.exists():
		a.rules.MadeFolder(s.path)
	case s.to.isDir() && s.was.mode&0o500 != 0o500:
		a.rules.Refresh()
	}
	if decision.Rewrite != nil { // the step has made its folder a git directory
		a.rules.Made(parent(s.path))
	}
	if decision.Class == protect.Free || decision.Class == protect.Index || s.to.isDir() || s.was.isDir() {
		return nil
	}
	data, _ := io.ReadAll(s.content(a.spool))
	return a.lander.Landed(decision, held.File{Mode: s.to.mode, Data: data})
}
