package transfer

import (
	"bytes"
	"errors"
	"io"

	"golang.org/x/sys/unix"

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

// witness tells Decide what is known of a step. The host sees only the end state of a run, and never who wrote what.
type witness struct{}

// HasCreated is false, since a file that a run makes and removes again leaves no step.
func (witness) HasCreated(string) bool { return false }

func (witness) IsGit() bool { return false }

// writeOf describes a step to Decide.
func (a *applier) writeOf(s step, entry hostfs.Entry) (protect.Write, error) {
	w := protect.Write{
		Act:     protect.Install,
		Path:    s.path,
		Kind:    kindOf(s.to.mode),
		Mode:    s.to.mode & 0o777,
		Was:     hostfs.Info{Mode: s.was.mode},
		Entry:   entry,
		Witness: witness{},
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

// judge returns an error unless a step may be taken.
func (a *applier) judge(s step, entry hostfs.Entry) (protect.Decision, error) {
	if s.isPrivate {
		return protect.Decision{Outcome: protect.Allow}, nil
	}
	w, err := a.writeOf(s, entry)
	if err != nil {
		return protect.Decision{}, err
	}
	decision := a.rules.Decide(w)
	// Only the run's own steps are taken, so no index is removed to make way for one.
	if len(decision.RemoveFirst) > 0 || decision.Outcome == protect.Hold {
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
func (a *applier) updateRules(s step, decision protect.Decision) {
	switch {
	case s.isPrivate:
		return
	case !s.to.exists():
		a.rules.Forget(s.path)
		return
	case s.to.isDir() && !s.was.exists():
		a.rules.MadeFolder(s.path)
	case s.to.isDir() && s.was.mode&0o500 != 0o500:
		a.rules.Refresh()
	}
	if decision.Rewrite != nil { // the step has made its folder a git directory
		a.rules.Made(parent(s.path))
	}
	if decision.Class == protect.Config || decision.Class == protect.Pointer {
		data, _ := io.ReadAll(s.content(a.spool))
		a.rules.Installed(s.path, decision.Class, decision.Old, data)
	}
}
