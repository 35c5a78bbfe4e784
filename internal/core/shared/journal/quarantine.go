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

// To quarantine a path is to move it out of the workspace, into the run's folder, when the run ends. The run lists
// such paths beforehand in pending/RUN. If it crashes, the next run finds that file and does the work.

const pendingDir = "pending"

// Pending is the quarantine that a run still has to do.
type Pending struct {
	// Held are the paths to move.
	Held []string
	// Moved has the new place of each path that has been moved, but not yet reported.
	Moved map[string]string
	// Sweep means that every path that Rules protect is to be moved, except the Kept paths, which existed before.
	Sweep bool
	Rules []link.Rule
	Kept  []string
}

// Aside is the run's quarantine: the folder for what the run may not leave in the workspace.
func (r Run) Aside() string { return r.Dir() + "/quarantine" }

func (r Run) pendingFile() string { return r.RecordsDir + "/" + pendingDir + "/" + r.ID }

// addPending opens the pending file for write to append to.
func (r Run) addPending(write func(*os.File) error) error {
	_ = os.Mkdir(r.RecordsDir+"/"+pendingDir, 0o700) //nolint:forbidigo // in the state directory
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

// PlanSweep prepares the sweep after a run with no guard. kept has the protected paths that exist beforehand.
func (r Run) PlanSweep(rules []link.Rule, kept []string) error {
	return r.addPending(func(file *os.File) (err error) {
		for _, rule := range rules {
			fields := []string{rule.Kind.String(), rule.Path, rule.Glob, rule.Text}
			err = errors.Join(err, appendLine(file, "rule", strings.Join(fields, "\x00")))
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

// Pending reads the run's pending file. It returns false if there is nothing to do.
func (r Run) Pending() (pending Pending, found bool) {
	data, err := os.ReadFile(r.pendingFile()) //nolint:forbidigo // in the state directory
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
				kind := link.RuleKindNamed(fields[0])
				rule := link.Rule{Kind: kind, Path: fields[1], Glob: fields[2], Text: fields[3]}
				pending.Rules = append(pending.Rules, rule)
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

// QuarantineUnreported moves the held paths for an init that has lost its supervisor. The next run reports them.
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

// ClearPending notes that the quarantine is done. The run stays pending while its IncomingDir exists.
func (r Run) ClearPending() {
	if hostfs.Lstat(r.IncomingDir()).Mode == 0 {
		_ = os.Remove(r.pendingFile()) //nolint:forbidigo // in the state directory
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
		if release, isLocked := run.tryLock(); isLocked {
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
			// With no room in the state directory, rename it in place, to a name that no tool acts on.
			aside := "quarantined-" + r.ID + entry.Name
			moved = path.Join(path.Dir(name), aside)
			err = entry.MoveTo(entry.Sibling(aside))
		}
		return err
	})
	if err != nil && !hostfs.IsAbsent(err) && !errors.Is(err, unix.ELOOP) {
		return "", fmt.Errorf("cannot quarantine %s: %w", name, err)
	}
	return moved, nil
}

// moveOut moves an entry into the run's quarantine. Each entry gets a folder of its own, so that two of them
// cannot combine into a git directory there.
func (r Run) moveOut(entry hostfs.Entry) (string, error) {
	if r.RecordsDir == "" {
		return "", os.ErrNotExist
	}
	base := r.Aside()
	if err := os.MkdirAll(base, 0o700); err != nil { //nolint:forbidigo // in the state directory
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
