// Package journal keeps what runs leave in the state directory: their records, and what
// was quarantined. It also decides how long those stay, with what package undo saves beside them.
// docs/architecture.md gives the layout and the formats.
package journal

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const (
	// runsDir is in the state directory. Its last name is the format's version.
	runsDir      = "runs/v1"
	recordSuffix = ".json"
	idTime       = "20060102-150405"
)

// What one record may hold.
const (
	maxArguments = 200
	maxText      = 2048
	maxListed    = 1000
	maxRefs      = 500
	maxFolders   = 100
	maxListBytes = 64 << 10
	maxRecord    = 8 << 20
)

// Record is one run. Its file has a line from the start, and one more from the
// end, so that no crash can lose the first.
type Record struct {
	ID        string    `json:"id,omitempty"`
	Workspace string    `json:"workspace,omitempty"`
	Command   []string  `json:"command,omitempty"`
	Started   time.Time `json:"started,omitzero"`
	// Undoable means that files are saved before they change.
	Undoable bool `json:"undoable,omitempty"`
	// Saves says which. The first release left it out, and saved all or none.
	Saves Saves `json:"saves,omitempty"`
	// Undoes names the runs that this one takes back, if it is an undo.
	Undoes []string `json:"undoes,omitempty"`

	Ended    time.Time `json:"ended,omitzero"`
	ExitCode int       `json:"exit_code,omitempty"`
	Backend  string    `json:"backend,omitempty"`
	Blocked  []Block   `json:"blocked,omitempty"`
	Changed  []string  `json:"changed,omitempty"`
	// ChangedCount also counts those that there was no room for.
	ChangedCount int          `json:"changed_count,omitempty"`
	Warnings     []string     `json:"warnings,omitempty"`
	Connections  []Connection `json:"connections,omitempty"`
	// Recorded means that Changed is complete. Saved means that the run left something to undo.
	Recorded bool `json:"recorded,omitempty"`
	Saved    bool `json:"saved,omitempty"`
	// UndidAll means that an undo left nothing that another could take back.
	UndidAll bool        `json:"undid_all,omitempty"`
	Refs     []RefChange `json:"refs,omitempty"`
	GitNotes []string    `json:"git_notes,omitempty"`
	Folders  []Folder    `json:"folders,omitempty"`
}

// Saves says how much of what a run changes is saved first.
type Saves string

// The values of Saves.
const (
	SavesNone Saves = "none"
	// SavesMost leaves out dependency and build folders, and large files that are rewritten in place.
	SavesMost Saves = "most"
	SavesAll  Saves = "all"
)

// RefChange is a branch, a tag, a HEAD or a stash that moved.
type RefChange struct {
	Name       string `json:"name"`
	From       string `json:"from"`
	To         string `json:"to"`
	Repository string `json:"repository"`
}

// Folder counts the changed files in a dependency or build folder.
type Folder struct {
	Path  string `json:"path"`
	Files int    `json:"files"`
}

// Connection is the stored form of the gateway's. The gateway bounds their number.
type Connection struct {
	Host     string    `json:"host"`
	Port     uint16    `json:"port"`
	Verdict  string    `json:"verdict"`
	Bytes    int64     `json:"bytes"`
	Sent     int64     `json:"sent"`
	Received int64     `json:"received"`
	Count    int       `json:"count"`
	Inbound  bool      `json:"inbound,omitempty"`
	Started  time.Time `json:"started"`
}

// Block is one thing that the sandbox refused.
type Block struct {
	Category string `json:"category"`
	What     string `json:"what"`
	Hint     string `json:"hint"`
	// Time is when it first happened. Early records have none.
	Time time.Time `json:"time,omitzero"`
}

// Run is where one run's files are.
type Run struct {
	// RecordsDir is the folder of its workspace's runs.
	RecordsDir, ID string
}

// Dir is the folder of what the run saved or quarantined. Most runs have none.
func (r Run) Dir() string { return r.RecordsDir + "/" + r.ID }

func (r Run) recordFile() string { return r.Dir() + recordSuffix }

// WorkspaceName names a workspace's folders in the state directory. It is
// stored state: changing it would orphan them.
func WorkspaceName(workspace string) string {
	sum := sha256.Sum256([]byte(workspace))
	return hex.EncodeToString(sum[:16])
}

// RecordsDir returns the folder of a workspace's runs.
func RecordsDir(stateDir, workspace string) string {
	return RecordsDirNamed(stateDir, WorkspaceName(workspace))
}

// RecordsDirNamed is RecordsDir for a WorkspaceName.
func RecordsDirNamed(stateDir, name string) string { return path.Join(stateDir, runsDir, name) }

// Live is a run in progress. Its record is locked for as long as the
// supervisor or init lives.
type Live struct {
	Run
	recordsDir, record *os.File
	redactor           *Redactor
	progress
}

// Begin records the start of a run.
func Begin(recordsDir string, record Record, redactor *Redactor) (*Live, error) {
	l := &Live{Run: Run{RecordsDir: recordsDir}, redactor: redactor}
	err := os.ErrExist
	for tries := 0; tries < 100 && errors.Is(err, os.ErrExist); tries++ {
		now := time.Now().UTC()
		l.ID, record.Started = fmt.Sprintf("%s-%06d", now.Format(idTime), now.Nanosecond()/1000), now
		if l.record, err = createLocked(l.recordFile()); errors.Is(err, os.ErrNotExist) {
			if err = os.MkdirAll(recordsDir, 0o700); err == nil {
				err = os.ErrExist // try again
			}
		}
	}
	if err != nil {
		return nil, err
	}
	record.ID, record.Command = l.ID, redactor.Command(record.Command)
	if len(record.Command) > maxArguments {
		record.Command = append(record.Command[:maxArguments], "...")
	}
	record.Command = bounded(record.Command, func(text string) string { return text })
	if l.recordsDir, err = open(recordsDir, os.O_RDONLY); err == nil {
		err = l.append(record)
	}
	if err != nil {
		_ = os.Remove(l.recordFile())
		l.close()
		return nil, err
	}
	return l, nil
}

// createLocked fails with os.ErrExist if another name is worth a try.
func createLocked(name string) (*os.File, error) {
	file, err := open(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	err = errors.Join(unix.Flock(int(file.Fd()), unix.LOCK_EX), unix.Fstat(int(file.Fd()), &stat))
	if err == nil && stat.Nlink == 0 {
		err = os.ErrExist // a clean took it for a finished run's, before it was locked
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// open spares a file the runtime's poller, which costs start-up time.
func open(name string, flags int) (*os.File, error) {
	fd, err := unix.Open(name, flags|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

// Descriptors returns the records folder and the record, for init.
func (l *Live) Descriptors() []int { return []int{int(l.recordsDir.Fd()), int(l.record.Fd())} }

func (l *Live) append(record Record) error {
	line, err := json.Marshal(record)
	if err == nil {
		_, err = l.record.Write(append(line, '\n'))
	}
	return err
}

// End records how the run ended.
func (l *Live) End(record Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.close()
	l.isOver = true
	record.Ended, record.ChangedCount = time.Now().UTC(), len(record.Changed)
	record.Changed, record.Warnings = bounded(record.Changed, l.redactor.Text), bounded(record.Warnings, l.redactor.Text)
	blocks, room := record.Blocked, maxListBytes
	record.Blocked = nil
	for _, block := range blocks {
		block = l.stored(block)
		if room -= len(block.What) + len(block.Hint); room >= 0 {
			record.Blocked = append(record.Blocked, block)
		}
	}
	record.Refs = slices.Clone(record.Refs[:min(len(record.Refs), maxRefs)])
	for i, ref := range record.Refs {
		record.Refs[i] = RefChange{l.clean(ref.Name), l.clean(ref.From), l.clean(ref.To), l.clean(ref.Repository)}
	}
	record.GitNotes = bounded(record.GitNotes, l.redactor.Text)
	record.Folders = slices.Clone(record.Folders[:min(len(record.Folders), maxFolders)])
	for i, folder := range record.Folders {
		record.Folders[i].Path = l.clean(folder.Path)
	}
	for i := range record.Connections {
		record.Connections[i].Host = l.redactor.Text(record.Connections[i].Host)
	}
	return l.append(record)
}

// Drop removes the record of a run that is about to be tried again.
func (l *Live) Drop() {
	_ = l.remove()
	l.close()
}

func (l *Live) close() {
	_ = unix.Flock(int(l.record.Fd()), unix.LOCK_UN) // init's copy may stay open a little longer
	_, _ = l.record.Close(), l.recordsDir.Close()
}

func (l *Live) clean(text string) string { return cut(l.redactor.Text(text)) }

func cut(text string) string {
	if len(text) > maxText {
		return strings.ToValidUTF8(text[:maxText], "") + "..."
	}
	return text
}

func bounded(texts []string, redact func(string) string) (kept []string) {
	room := maxListBytes
	for _, text := range texts[:min(len(texts), maxListed)] {
		text = cut(redact(text))
		if room -= len(text); room < 0 {
			break
		}
		kept = append(kept, text)
	}
	return kept
}

// Record reads a run's record. A line that a crash cut short counts as absent.
func (r Run) Record() (Record, error) {
	var record, sofar Record
	data, err := hostfs.ReadFile(r.recordFile(), maxRecord)
	for line := range bytes.Lines(data) {
		var n note
		_ = json.Unmarshal(line, &struct {
			*Record
			*note
		}{&record, &n})
		if n.Block != nil {
			sofar.Blocked = append(sofar.Blocked, *n.Block)
		} else if n.Connection != nil {
			sofar.Connections = append(sofar.Connections, *n.Connection)
		}
	}
	if record.Ended.IsZero() {
		record.Blocked, record.Connections = sofar.Blocked, sofar.Connections
	}
	if err == nil && record.ID == "" {
		err = fmt.Errorf("%s: the record is empty or damaged", r.recordFile())
	}
	return record, err
}

// hold locks a run against other writers. It fails if the run is in progress.
func (r Run) hold() (release func(), held bool) {
	file, err := open(r.recordFile(), os.O_RDONLY)
	if err != nil {
		return func() {}, true
	}
	if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		_ = file.Close()
		return nil, false
	}
	return func() { _ = file.Close() }, true
}

// Await locks a run that is over. Its init may need a moment to finish after a kill.
func (r Run) Await() (release func(), err error) {
	for range 200 {
		if release, held := r.hold(); held {
			return release, nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil, fmt.Errorf("run %s is still going; wait for it to end", r.ID)
}

// IsLive reports whether the run is in progress.
func (r Run) IsLive() bool { return hostfs.IsLocked(r.recordFile()) }

// RecordsDirs returns the folder of each workspace that has one.
func RecordsDirs(stateDir string) (recordsDirs []string) {
	entries, _ := os.ReadDir(path.Join(stateDir, runsDir))
	for _, entry := range entries {
		if entry.IsDir() {
			recordsDirs = append(recordsDirs, path.Join(stateDir, runsDir, entry.Name()))
		}
	}
	return recordsDirs
}

// Runs returns the runs on some records folders, newest first.
func Runs(recordsDirs ...string) (runs []Run) {
	for _, recordsDir := range recordsDirs {
		entries, _, _ := hostfs.List(recordsDir, 0)
		for _, entry := range entries {
			if id, isRecord := strings.CutSuffix(entry.Name(), recordSuffix); isRecord {
				runs = append(runs, Run{recordsDir, id})
			}
		}
	}
	slices.SortFunc(runs, func(a, b Run) int { return strings.Compare(b.ID, a.ID) })
	return runs
}
