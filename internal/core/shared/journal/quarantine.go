package journal

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// A run that will have paths to quarantine lists them in a file of its records folder's
// pending folder. If it crashes, the next run finds that and does the work.

const pendingDir = "pending"

// Pending is the quarantine that a run still has to do.
type Pending struct {
	// Held are the paths to move.
	Held []string
	// Moved says where paths went that are moved, but not yet reported.
	Moved map[string]string
	// Sweep means that all protected paths are to move, but for those Kept.
	Sweep bool
	Rules []link.Rule
	Kept  []string
}

func (r Run) pendingFile() string { return r.RecordsDir + "/" + pendingDir + "/" + r.ID }

func (r Run) addPending(write func(*os.File) error) error {
	_ = os.Mkdir(r.RecordsDir+"/"+pendingDir, 0o700)
	file, err := OpenLines(r.pendingFile())
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

// Hold marks a path for quarantine. It must be called before the path is made.
func (r Run) Hold(name string) error {
	return r.addPending(func(file *os.File) error { return appendLine(file, "hold", name) })
}

// PlanSweep notes the protected paths that exist before a run with no guard.
func (r Run) PlanSweep(rules []link.Rule, kept []string) error {
	return r.addPending(func(file *os.File) (err error) {
		for _, rule := range rules {
			err = errors.Join(err, appendLine(file, "rule", strings.Join([]string{rule.Kind.String(), rule.Path, rule.Glob, rule.Text}, "\x00")))
		}
		for _, name := range kept {
			err = errors.Join(err, appendLine(file, "keep", name))
		}
		if err != nil {
			return err
		}
		return appendLine(file, "sweep", "")
	})
}

// Pending returns false if there is nothing to do.
func (r Run) Pending() (pending Pending, found bool) {
	data, err := os.ReadFile(r.pendingFile())
	pending.Moved = map[string]string{}
	EachLine(data, func(head, text string) {
		switch head {
		case "moved":
			name, to, _ := strings.Cut(text, "\x00")
			if to != "" && !path.IsAbs(to) {
				to = r.RecordsDir + "/" + to
			}
			pending.Moved[name] = to
		case "hold":
			pending.Held = append(pending.Held, text)
		case "rule":
			if fields := strings.Split(text, "\x00"); len(fields) == 4 {
				pending.Rules = append(pending.Rules, link.Rule{Kind: link.RuleKindNamed(fields[0]), Path: fields[1], Glob: fields[2], Text: fields[3]})
			}
		case "keep":
			pending.Kept = append(pending.Kept, text)
		case "sweep":
			pending.Sweep = true
		}
	})
	slices.Sort(pending.Held)
	pending.Held = slices.Compact(pending.Held)
	return pending, err == nil
}

// QuarantineUnreported is for an init that has lost its supervisor. The next run reports what it moves.
func (r Run) QuarantineUnreported() {
	pending, _ := r.Pending()
	for _, name := range pending.Held {
		if to, err := r.Quarantine(name); err == nil {
			_ = r.addPending(func(file *os.File) error {
				return appendLine(file, "moved", name+"\x00"+strings.TrimPrefix(to, r.RecordsDir+"/"))
			})
		}
	}
}

// Settled notes that the quarantine is done.
func (r Run) Settled() {
	if hostfs.Lstat(r.Incoming()).Mode == 0 {
		_ = os.Remove(r.pendingFile())
	}
}

// EachAbandoned calls finish for each run that crashed with a quarantine to do.
func EachAbandoned(recordsDir string, finish func(Run)) {
	if hostfs.Lstat(recordsDir+"/"+pendingDir).Mode == 0 {
		return
	}
	entries, _, _ := hostfs.List(recordsDir+"/"+pendingDir, 0)
	for _, entry := range entries {
		run := Run{recordsDir, entry.Name()}
		if release, held := run.hold(); held {
			finish(run)
			release()
		}
	}
}

// Quarantine moves a path out of the workspace, and returns where to: "" if it was absent.
func (r Run) Quarantine(name string) (moved string, err error) {
	err = hostfs.With(name, true, func(entry hostfs.Entry) error {
		info, err := entry.Stat()
		if info.Mode == 0 {
			return err
		}
		if info.Kind() == unix.S_IFDIR {
			_ = entry.Chmod(info.Mode | 0o700) // a folder must be writable to be moved
		}
		if moved, err = r.moveOut(entry); err != nil {
			// With no room in the state directory, a name that no tool knows will do.
			aside := "quarantined-" + r.ID + entry.Name
			moved, err = path.Join(path.Dir(name), aside), entry.MoveTo(entry.Sibling(aside))
		}
		return err
	})
	if err != nil && !hostfs.IsAbsent(err) && !errors.Is(err, unix.ELOOP) {
		return "", fmt.Errorf("cannot quarantine %s: %w", name, err)
	}
	return moved, nil
}

// moveOut gives each path a folder of its own, so that no two make up a repository there.
func (r Run) moveOut(entry hostfs.Entry) (string, error) {
	if r.RecordsDir == "" {
		return "", os.ErrNotExist
	}
	base := r.Aside()
	if err := os.MkdirAll(base, 0o700); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(base, "")
	if err != nil {
		return "", err
	}
	to := hostfs.Entry{Dir: unix.AT_FDCWD, Name: dir + "/" + entry.Name}
	if err = entry.MoveTo(to); errors.Is(err, unix.EXDEV) {
		if err = entry.CopyTo(to); err == nil {
			err = entry.RemoveAll()
		}
	}
	return to.Name, err
}
