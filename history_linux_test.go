package cordon_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon"
)

func TestHistory(t *testing.T) {
	policy := newPolicy(t)
	dir := policy.Workspace()
	if err := os.WriteFile(dir+"/notes", []byte("mine\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	cmd := policy.Command("sh", "-c", "rm notes; echo run > made; echo run > edited")
	if err := cmd.Run(); err != nil || !cmd.Report.Saved || !cmd.Report.ChangesRecorded {
		t.Fatalf("got %+v, %v", cmd.Report, err)
	}
	history, err := cordon.OpenHistory(cordon.Options{Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	var patch strings.Builder
	if _, err := history.Diff(&patch, cordon.Selection{Paths: []string{"notes"}}); err != nil ||
		!strings.HasSuffix(patch.String(), "\n-mine\n") {
		t.Errorf("got %q, %v", &patch, err)
	}
	changes, err := history.Stat(cordon.Selection{Run: cmd.Report.Run})
	if err != nil || !slices.Contains(changes.Files, cordon.FileChange{Path: "made", Status: "added", Added: 1}) {
		t.Errorf("got %+v, %v", changes, err)
	}

	_ = os.WriteFile(dir+"/edited", []byte("mine too\n"), 0o644)
	report, err := history.Undo(cordon.Selection{})
	if !errors.Is(err, cordon.ErrLeft) || !slices.Equal(report.Restored, []string{"made", "notes"}) ||
		report.Left[0].What != "edited" {
		t.Fatalf("got %+v, %v", report, err)
	}
	if data, _ := os.ReadFile(dir + "/notes"); string(data) != "mine\n" {
		t.Errorf("the notes hold %q", data)
	}
	runs, err := history.Log()
	if err != nil || len(runs) != 2 || runs[0].ID != report.Run ||
		!slices.Equal(runs[0].Undoes, []string{cmd.Report.Run}) || runs[1].Undone {
		t.Errorf("got %+v, %v", runs, err)
	}
	if _, err := history.Undo(cordon.Selection{Run: "absent"}); !errors.Is(err, cordon.ErrNoRun) {
		t.Errorf("got %v", err)
	}
}
