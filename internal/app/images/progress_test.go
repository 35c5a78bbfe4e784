package images

import (
	"context"
	"io"
	"strings"
	"testing"
)

func TestProgressCannotControlTheTerminal(t *testing.T) {
	job := &Job{work: func(_ context.Context, progress io.Writer) (string, error) {
		for _, b := range []byte("é\tdone\r\n\x1b]52;c;eA==\a\n\u009b21t\rlast") {
			_, _ = progress.Write([]byte{b})
		}
		return "", nil
	}}
	var shown strings.Builder
	if _, err := job.Run(&shown); err != nil {
		t.Fatal(err)
	}
	if want := "é\tdone\r\n" + `\x1b]52;c;eA==\a` + "\n" + `\u009b21t\rlast` + "\n"; shown.String() != want {
		t.Errorf("got %q", shown.String())
	}
}
