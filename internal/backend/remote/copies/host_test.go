package copies

import (
	"bytes"
	"io"
	"os"
	"testing"

	"github.com/cordon/cordon/internal/backend/remote/transfer"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

func TestAPullAfterAFailedOneDiscardsNothing(t *testing.T) {
	original, err := transfer.Measure(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	silent := struct {
		io.Reader
		io.Writer
	}{new(bytes.Buffer), io.Discard}
	run, abandoned := journal.Run{RecordsDir: t.TempDir(), ID: "run"}, 0
	files := NewFiles(original, silent, run.RecordsDir, func(err error) error { return err }, func() { abandoned++ })
	if err := files.Pull(run, func(*link.Message) {}); err == nil || abandoned != 1 {
		t.Fatal(err, abandoned)
	}
	// This stands for the changes that an Apply has left for the next run.
	if err := run.ExpectIncoming(); err != nil {
		t.Fatal(err)
	}
	err = files.PullLast(run, func(*link.Message) {})
	if _, statErr := os.Stat(run.IncomingDir()); err == nil || statErr != nil {
		t.Error(err, statErr)
	}
}
