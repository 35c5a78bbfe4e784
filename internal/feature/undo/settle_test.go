package undo

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestSettleLeavesALockedFolderAlone(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"ws/locked/": "", "records/": ""})
	folder := root + "/ws/locked"
	file := folder + "/file"
	t.Cleanup(func() { _ = os.Chmod(folder, 0o755) })
	rules := []link.Rule{{Kind: link.Workspace, Path: root + "/ws"}, {Kind: link.Guarded, Path: root + "/ws"}}
	saver := NewSaver(journal.Run{RecordsDir: root + "/records", ID: "run"}, ScopeOf(rules, false))
	err := errors.Join(saver.Before(file, hostfs.Info{}, Write), os.WriteFile(file, nil, 0o644),
		os.Chmod(folder, 0o644))
	if err != nil {
		t.Fatal(err)
	}
	saver.After(false)

	locked := hostfs.Lstat(folder)
	time.Sleep(SettleDelay) // so that a chmod would give the folder another ctime
	saver.Settle()
	if now := hostfs.Lstat(folder); now != locked {
		t.Errorf("the folder went from %+v to %+v", locked, now)
	}

	saver.Close()
	if last := saver.last(file); last == nil || !last.after.isFile() {
		t.Errorf("the file's result is %+v", last)
	}
}
