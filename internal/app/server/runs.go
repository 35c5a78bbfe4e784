package server

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/runlog"
	"github.com/cordon/cordon/internal/feature/undo"
)

const (
	maxOwnRuns = 1000
	maxListed  = 1000
)

// ownRuns are the latest runs that callers started, and the only ones that they may see. Any other run may have had a
// wider policy, and its diff would show files that a caller cannot read.
type ownRuns struct {
	mu sync.Mutex
	// There are two lists, so that a flood of plain commands cannot push out the runs that can be undone.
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

// visibleRuns returns the runs that a request's token may see, newest first.
func (s *Server) visibleRuns(r *request) []journal.Run {
	if r.role == admin {
		return journal.Runs(journal.RecordsDirs(s.state)...)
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
	list := []runlog.Summary{}
	before := query.Get("before")
	for _, run := range s.visibleRuns(r) {
		if len(list) == limit {
			break
		}
		if (before != "" && run.ID >= before) || (onlyLive && !run.IsLive()) {
			continue
		}
		if summary, err := undo.Summarize(run); err == nil {
			list = append(list, summary)
		}
	}
	return reply(w, http.StatusOK, map[string]any{"runs": list})
}

func (s *Server) runOf(r *request, id string) (journal.Run, runlog.Summary, error) {
	for _, run := range s.visibleRuns(r) {
		if run.ID != id {
			continue
		}
		if summary, err := undo.Summarize(run); err == nil {
			return run, summary, nil
		}
	}
	return journal.Run{}, runlog.Summary{}, failf(http.StatusNotFound,
		"there is no such run; without the admin token, only this server's latest are seen")
}

func (s *Server) getRun(w http.ResponseWriter, r *request) error {
	_, summary, err := s.runOf(r, r.PathValue("id"))
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, summary)
}
