package server

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/journal"
	"github.com/cordon/cordon/internal/undo"
)

const (
	maxOwnRuns = 1000
	maxListed  = 1000
)

// ownRuns are the latest that callers made. Any other may have had a wider policy, and its diff would show what that reached.
type ownRuns struct {
	mu sync.Mutex
	// A flood of plain commands must not push out those that can be undone.
	plain, undoable []journal.Run
}

func (o *ownRuns) add(run journal.Run, isUndoable bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	list := &o.plain
	if isUndoable {
		list = &o.undoable
	}
	if *list = append(*list, run); len(*list) > maxOwnRuns {
		*list = (*list)[1:]
	}
}

// visibleRuns returns the newest first.
func (s *Server) visibleRuns(r *request) []journal.Run {
	if r.role == admin {
		return journal.Runs(journal.Shelves(s.state)...)
	}
	s.ownRuns.mu.Lock()
	runs := slices.Concat(s.ownRuns.plain, s.ownRuns.undoable)
	s.ownRuns.mu.Unlock()
	slices.SortFunc(runs, func(a, b journal.Run) int { return strings.Compare(b.ID, a.ID) })
	return runs
}

func (s *Server) listRuns(w http.ResponseWriter, r *request) error {
	query := r.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), "50"))
	if err != nil || limit < 1 || limit > maxListed {
		return failf(http.StatusBadRequest, "limit must be from 1 to %d", maxListed)
	}
	onlyLive, err := strconv.ParseBool(cmp.Or(query.Get("running"), "false"))
	if err != nil {
		return failf(http.StatusBadRequest, "running must be true or false")
	}
	list, before := []journal.Summary{}, query.Get("before")
	for _, run := range s.visibleRuns(r) {
		if len(list) == limit {
			break
		} else if (before != "" && run.ID >= before) || (onlyLive && !run.IsLive()) {
			continue
		} else if summary, err := undo.Summarize(run); err == nil {
			list = append(list, summary)
		}
	}
	return reply(w, http.StatusOK, map[string]any{"runs": list})
}

func (s *Server) runOf(r *request) (journal.Run, journal.Summary, error) {
	for _, run := range s.visibleRuns(r) {
		if run.ID != r.PathValue("id") {
			continue
		} else if summary, err := undo.Summarize(run); err == nil {
			return run, summary, nil
		}
	}
	return journal.Run{}, journal.Summary{}, failf(http.StatusNotFound, "there is no such run; without the admin token, only this server's latest are seen")
}

func (s *Server) getRun(w http.ResponseWriter, r *request) error {
	_, summary, err := s.runOf(r)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, summary)
}

// changesOf opens those of the request's run, at the paths in its query.
func (s *Server) changesOf(r *request, purpose undo.Purpose) (*undo.Set, error) {
	run, summary, err := s.runOf(r)
	if err != nil {
		return nil, err
	} else if purpose == undo.ToUndo && summary.Status == "running" {
		return nil, failf(http.StatusConflict, "the run is still going; wait for it to end")
	}
	var paths []string
	for _, name := range r.URL.Query()["path"] {
		if name == "" {
			return nil, failf(http.StatusBadRequest, "a path is empty")
		} else if !path.IsAbs(name) {
			name = summary.Workspace + "/" + name
		}
		paths = append(paths, path.Clean(name))
	}
	set, err := undo.OpenRun(run, paths, purpose)
	if err != nil {
		return nil, &failure{http.StatusConflict, err}
	}
	return set, nil
}

// bounded takes text until it is full.
type bounded struct {
	text bytes.Buffer
	room int64
}

func (b *bounded) Write(data []byte) (int, error) {
	if b.room -= int64(len(data)); b.room < 0 {
		return 0, flooded
	}
	return b.text.Write(data)
}

func (s *Server) diffRun(w http.ResponseWriter, r *request) error {
	set, err := s.changesOf(r, undo.ToShow)
	if err != nil {
		return err
	}
	defer set.Close()
	diff := &bounded{room: s.options.MaxOutput}
	if err = set.Diff(diff); err != nil && !errors.Is(err, flooded) {
		return &failure{http.StatusInternalServerError, err}
	}
	return reply(w, http.StatusOK, map[string]any{"diff": diff.text.String(), "truncated": err != nil, "notes": append([]string{}, set.Notes()...)})
}

func (s *Server) undoRun(w http.ResponseWriter, r *request) error {
	set, err := s.changesOf(r, undo.ToUndo)
	if err != nil {
		return err
	}
	defer set.Close()
	outcome, err := set.Undo()
	if outcome.Run != "" && r.role != admin {
		s.ownRuns.add(journal.Run{Shelf: set.Runs[0].Shelf, ID: outcome.Run}, true)
	}
	if err != nil {
		return &failure{http.StatusInternalServerError, err}
	}
	type kept struct {
		Path    string `json:"path"`
		Problem string `json:"problem"`
	}
	left := []kept{}
	for _, l := range outcome.Left {
		left = append(left, kept{l.What, l.Why})
	}
	s.events.publish(event{Type: "undo", Run: r.PathValue("id")})
	return reply(w, http.StatusOK, map[string]any{
		"restored": append([]string{}, outcome.Restored...), "not_restored": left, "refs": append([]journal.RefChange{}, outcome.Refs...),
		"run": outcome.Run, "aside": outcome.Aside, "notes": append([]string{}, outcome.Notes...),
	})
}
