package server

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"path"
	"strconv"

	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/disguise"
	"github.com/cordon/cordon/internal/feature/undo"
)

// changesOf opens the changes of the run or the range that a request names, at the paths in its query.
func (s *Server) changesOf(r *request, purpose undo.Purpose) (*undo.Set, error) {
	run, summary, err := s.runOf(r, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	if purpose == undo.ToUndo && summary.Status == "running" {
		return nil, failf(http.StatusConflict, "the run is still going; wait for it to end")
	}
	// URL.Query would drop a malformed path, and the undo would then take back every file.
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, &failure{http.StatusBadRequest, err}
	}
	var paths []string
	for _, name := range query["path"] {
		if name == "" {
			return nil, failf(http.StatusBadRequest, "a path is empty")
		}
		if !path.IsAbs(name) {
			name = summary.Workspace + "/" + name
		}
		paths = append(paths, path.Clean(name))
	}
	if query.Has("since") {
		return s.changesSince(r, run, paths, purpose)
	}
	set, err := undo.OpenRun(run, paths, purpose)
	if err != nil {
		return nil, &failure{http.StatusConflict, err}
	}
	return set, nil
}

func (s *Server) changesSince(r *request, last journal.Run, paths []string, purpose undo.Purpose) (*undo.Set, error) {
	since := r.URL.Query()["since"]
	if len(since) > 1 || since[0] == "" {
		return nil, failf(http.StatusBadRequest, "since must be the id of one run")
	}
	first, _, err := s.runOf(r, since[0])
	if err != nil {
		return nil, err
	}
	if first.RecordsDir != last.RecordsDir || first.ID > last.ID {
		return nil, failf(http.StatusBadRequest, "since must be this run, or an earlier one in its workspace")
	}
	isVisible := map[journal.Run]bool{}
	for _, run := range s.visibleRuns(r) {
		isVisible[run] = true
	}
	set, err := undo.OpenRange(first, last, func(run journal.Run) bool { return isVisible[run] }, paths, purpose)
	if errors.Is(err, undo.ErrForeignRun) {
		return nil, failf(http.StatusForbidden,
			"a run in that range may have changed files, and this token does not see it; "+
				"take the runs one at a time, or use the admin token")
	}
	if err != nil {
		return nil, &failure{http.StatusConflict, err}
	}
	return set, nil
}

// boundedText takes text until it is full.
type boundedText struct {
	text bytes.Buffer
	room int64
}

func (b *boundedText) Write(data []byte) (int, error) {
	if b.room -= int64(len(data)); b.room < 0 {
		return 0, flooded
	}
	return b.text.Write(data)
}

type diffAnswer struct {
	Diff       string              `json:"diff"`
	Files      []changedFile       `json:"files,omitzero"`
	Folders    []journal.Folder    `json:"folders,omitzero"`
	Truncated  bool                `json:"truncated"`
	Refs       []journal.RefChange `json:"refs"`
	Notes      []string            `json:"notes"`
	Restorable bool                `json:"restorable"`
}

type changedFile struct {
	Path    string `json:"path"`
	Status  string `json:"status"`
	Added   int    `json:"added"`
	Deleted int    `json:"deleted"`
	Binary  bool   `json:"binary"`
	Note    string `json:"note,omitempty"`
}

func (s *Server) diffRun(w http.ResponseWriter, r *request) error {
	asStat, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get("stat"), "false"))
	if err != nil {
		return failf(http.StatusBadRequest, "stat must be true or false")
	}
	set, err := s.changesOf(r, undo.ToShow)
	if err != nil {
		return err
	}
	defer set.Close()
	answer := diffAnswer{Refs: orEmpty(set.Refs()), Notes: orEmpty(set.Notes()), Restorable: set.IsRestorable()}
	if asStat {
		answer.addStat(set, s.options.MaxOutput)
		return reply(w, http.StatusOK, answer)
	}
	diff := &boundedText{room: s.options.MaxOutput}
	err = set.Diff(diff, disguise.Versions)
	if err != nil && !errors.Is(err, flooded) {
		return &failure{http.StatusInternalServerError, err}
	}
	answer.Diff = diff.text.String()
	answer.Truncated = err != nil
	return reply(w, http.StatusOK, answer)
}

// addStat lists files until their paths have filled the room.
func (a *diffAnswer) addStat(set *undo.Set, room int64) {
	files, folders := set.Stat()
	a.Files = []changedFile{}
	a.Folders = orEmpty(folders)
	for _, file := range files {
		room -= int64(len(file.Path))
		if room < 0 {
			a.Truncated = true
			return
		}
		a.Files = append(a.Files, changedFile(file))
	}
}

func (s *Server) undoRun(w http.ResponseWriter, r *request) error {
	set, err := s.changesOf(r, undo.ToUndo)
	if err != nil {
		return err
	}
	defer set.Close()
	outcome, err := set.Undo()
	if outcome.Run != "" && r.role != admin {
		s.ownRuns.add(journal.Run{RecordsDir: set.Runs[0].RecordsDir, ID: outcome.Run}, true)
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
		"restored": orEmpty(outcome.Restored), "not_restored": left, "refs": orEmpty(outcome.Refs),
		"run": outcome.Run, "aside": outcome.Aside, "notes": orEmpty(outcome.Notes),
		"dropped": orEmpty(outcome.Dropped), "held_again": orEmpty(outcome.HeldAgain),
	})
}

// orEmpty keeps a nil list from becoming null.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }
