package runlog

import (
	"testing"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

func TestOnlyARunThatIsOverIsCleaned(t *testing.T) {
	recordsDir := journal.RecordsDir(t.TempDir(), "/ws")
	live, err := journal.Begin(recordsDir, journal.Record{}, journal.NewRedactor(nil, nil))
	if err != nil {
		t.Fatal(err)
	}
	check := func(status string, isOver bool) {
		t.Helper()
		if summary, err := Summarize(live.Run); err != nil || summary.Status != status {
			t.Errorf("got %+v, %v; want %s", summary, err, status)
		}
		if isIdle, err := IfIdle(recordsDir, func() error { return nil }); err != nil || isIdle != isOver {
			t.Errorf("%s: idle is %v, %v", status, isIdle, err)
		}
		deleted, err := Clean([]journal.Run{live.Run})
		isGone := hostfs.Lstat(live.RecordFile()).Mode == 0
		if err != nil || isGone != isOver || (deleted == 1) != isOver {
			t.Errorf("%s: deleted %d, %v", status, deleted, err)
		}
	}
	check("running", false)
	if err := live.End(journal.Record{}); err != nil {
		t.Fatal(err)
	}
	check("exited", true)
}
