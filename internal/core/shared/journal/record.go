package journal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// maxRecord bounds the size of a record that is read.
const maxRecord = 8 << 20

// Record describes one run. Its file has a line of JSON from the start of the run, and another from the end. Lines
// are only appended, so no crash can lose the first.
type Record struct {
	ID        string    `json:"id,omitempty"`
	Workspace string    `json:"workspace,omitempty"`
	Command   []string  `json:"command,omitempty"`
	Started   time.Time `json:"started,omitzero"`
	// Undoable means that files are saved before they change.
	Undoable bool `json:"undoable,omitempty"`
	// Saves says which files. It is empty in records of the first release, which saved all or none.
	Saves Saves `json:"saves,omitempty"`
	// Undoes names the runs that this one takes back, if it is an undo.
	Undoes []string `json:"undoes,omitempty"`

	Ended    time.Time `json:"ended,omitzero"`
	ExitCode int       `json:"exit_code,omitempty"`
	Backend  string    `json:"backend,omitempty"`
	Blocked  []Block   `json:"blocked,omitempty"`
	Changed  []string  `json:"changed,omitempty"`
	// ChangedCount also counts the files that did not fit in Changed.
	ChangedCount int          `json:"changed_count,omitempty"`
	Warnings     []string     `json:"warnings,omitempty"`
	Connections  []Connection `json:"connections,omitempty"`
	// Recorded means that Changed is complete. Saved means that the run left something to undo.
	Recorded bool `json:"recorded,omitempty"`
	Saved    bool `json:"saved,omitempty"`
	// UndidAll means that this undo finished its work, so that a second attempt would restore no more.
	UndidAll bool        `json:"undid_all,omitempty"`
	Refs     []RefChange `json:"refs,omitempty"`
	GitNotes []string    `json:"git_notes,omitempty"`
	Folders  []Folder    `json:"folders,omitempty"`
	HostRuns []HostRun   `json:"host_runs,omitempty"`
	Held     []HeldWrite `json:"held,omitempty"`
	// HeldCount also counts the writes that did not fit in Held.
	HeldCount int `json:"held_count,omitempty"`
	// Signatures are stored only as events.
	Signatures []Signature `json:"-"`
}

// Signature is a commit or a tag that the supervisor has signed for the command.
type Signature struct {
	// Kind is "commit" or "tag".
	Kind string `json:"kind"`
	// Object is the ID of the commit's tree, or of what the tag names.
	Object string `json:"object"`
	// Title is the commit's subject, or the tag's name.
	Title string `json:"title"`
	Key   string `json:"key"`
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

// HostRun is a changed file that a tool on the host will run, and what runs it.
type HostRun struct {
	Path  string `json:"path"`
	RunBy string `json:"run_by"`
}

// HeldWrite is a write that was left waiting for review.
type HeldWrite struct {
	// Path is relative to the workspace, if it lies there.
	Path   string `json:"path"`
	Reason string `json:"reason"`
	// Refused means that only git could write the path, and that a review applies it only if it is named.
	Refused bool `json:"refused,omitempty"`
}

// Folder counts the changed files in a dependency or build folder.
type Folder struct {
	Path  string `json:"path"`
	Files int    `json:"files"`
}

// Connection is a connection through the gateway, as it is stored. The gateway bounds their number.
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
	// Time is when it first happened. Records of early releases lack it.
	Time time.Time `json:"time,omitzero"`
}

// event is a line between a record's first and last. Events show how far a run got, if it is still in progress or
// was killed.
type event struct {
	Block      *Block      `json:"block,omitempty"`
	Connection *Connection `json:"connection,omitempty"`
	Signature  *Signature  `json:"signature,omitempty"`
}

// Record reads a run's record. A line that a crash cut short counts as absent.
func (r Run) Record() (Record, error) {
	var record, fromEvents Record
	data, err := hostfs.ReadFile(r.RecordFile(), maxRecord)
	for line := range bytes.Lines(data) {
		var e event
		_ = json.Unmarshal(line, &struct {
			*Record
			*event
		}{&record, &e})
		switch {
		case e.Block != nil:
			fromEvents.Blocked = append(fromEvents.Blocked, *e.Block)
		case e.Connection != nil:
			fromEvents.Connections = append(fromEvents.Connections, *e.Connection)
		case e.Signature != nil:
			record.Signatures = append(record.Signatures, *e.Signature)
		}
	}
	if record.Ended.IsZero() {
		record.Blocked, record.Connections = fromEvents.Blocked, fromEvents.Connections
	}
	if err == nil && record.ID == "" {
		err = fmt.Errorf("%s: the record is empty or damaged", r.RecordFile())
	}
	return record, err
}
