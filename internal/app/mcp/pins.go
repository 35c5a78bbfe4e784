package mcp

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const (
	// pinsDir is in the state directory. It ends in the format's version.
	pinsDir = "mcp/v1"
	// instructions is the name under which a server's instructions are pinned. A tool of that name is never offered.
	instructions = "(instructions)"
	// unlisted marks the pins of a server that has given its instructions, and has yet to list its tools.
	unlisted = ""

	maxTools      = 2000
	maxDefinition = 256 << 10
	maxPins       = 64 << 20
	maxVersions   = 100
)

// pin is what is known of one tool.
type pin struct {
	// Approved holds the SHA-256 of each approved definition, the latest last.
	Approved []string `json:"approved,omitempty"`
	// Text is the latest approved definition. Pending is a definition that awaits approval.
	Text    string `json:"text,omitempty"`
	Pending string `json:"pending,omitempty"`
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func (p pin) approve(text string) pin {
	return pin{Approved: append(p.Approved[max(0, len(p.Approved)-maxVersions):], digest(text)), Text: text}
}

// Pins holds the approved definitions of one server's tools. They apply in all workspaces.
type Pins struct{ name, file string }

// openPins reads nothing yet.
func openPins(stateDir, name string) (Pins, error) {
	if stateDir == "" {
		return Pins{}, errors.New("set HOME or XDG_STATE_HOME to say where the pins of tools are kept")
	}
	return Pins{name, hostfs.Resolve(path.Join(stateDir, pinsDir, name+".json")).Path}, nil
}

// read returns nil for a server that has never been seen.
func (p Pins) read() (pins map[string]pin, stored []byte, err error) {
	if stored, err = hostfs.ReadFile(p.file, maxPins); hostfs.IsAbsent(err) {
		return nil, nil, nil
	}
	if err == nil {
		pins = map[string]pin{}
		err = json.Unmarshal(stored, &pins)
	}
	if err != nil || pins == nil {
		return nil, nil, fmt.Errorf("%s is damaged or cannot be read; remove it to pin the tools anew", p.file)
	}
	return pins, stored, nil
}

// change edits the pins under a lock.
func (p Pins) change(edit func(map[string]pin)) error {
	unlock, err := hostfs.Lock(path.Dir(p.file))
	if err != nil {
		return err
	}
	defer unlock()
	pins, before, err := p.read()
	if err != nil {
		return err
	}
	if pins == nil {
		pins = map[string]pin{}
	}
	edit(pins)
	after, _ := json.Marshal(pins)
	switch {
	case len(pins) > maxTools || len(after) > maxPins:
		return fmt.Errorf("the server has had over %d tools, or 64 MiB of them; remove %s to pin them anew",
			maxTools, p.file)
	case bytes.Equal(before, after):
		return nil
	}
	return hostfs.WriteState(p.file, after)
}

// judge returns the names of the definitions that are not approved. On first use, it approves any unknown tool.
func (p Pins) judge(definitions map[string]string, isFirstUse, isListing bool) (unapproved map[string]bool, err error) {
	unapproved = map[string]bool{}
	err = p.change(func(pins map[string]pin) {
		if isListing {
			delete(pins, unlisted)
		} else if isFirstUse && len(pins) == 0 {
			pins[unlisted] = pin{}
		}
		for name, text := range definitions {
			switch known := pins[name]; {
			case slices.Contains(known.Approved, digest(text)):
			case isFirstUse && len(known.Approved) == 0:
				pins[name] = known.approve(text)
			default:
				known.Pending = text
				pins[name] = known
				unapproved[name] = true
			}
		}
	})
	return unapproved, err
}

// Change is a definition that awaits approval.
type Change struct {
	Tool  string
	IsNew bool
	// Diff is not escaped.
	Diff string

	text string
}

// Pending returns the definitions that await approval, sorted by name.
func (p Pins) Pending() (changes []Change, err error) {
	pins, _, err := p.read()
	if err == nil && pins == nil {
		err = fmt.Errorf("no server named %s has listed its tools yet", p.name)
	}
	for _, name := range slices.Sorted(maps.Keys(pins)) {
		if known := pins[name]; known.Pending != "" {
			patch := diff.Diff("approved", []byte(known.Text), "now", []byte(known.Pending))
			_, hunks, _ := bytes.Cut(patch, []byte("\n"))
			changes = append(changes, Change{name, len(known.Approved) == 0, string(hunks), known.Pending})
		}
	}
	return changes, err
}

// Approve approves exactly the definitions that Pending returned, whatever the server has said since.
func (p Pins) Approve(changes []Change) error {
	return p.change(func(pins map[string]pin) {
		for _, change := range changes {
			pins[change.Tool] = pins[change.Tool].approve(change.text)
		}
	})
}
