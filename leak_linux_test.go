package cordon_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/cordon/cordon"
)

func TestCheckBlocksOutboundText(t *testing.T) {
	scrubber, err := newPolicy(t).Scrubber(map[string]string{"mine": "hunter2"})
	if err != nil {
		t.Fatal(err)
	}
	for text, blocked := range map[string]bool{
		"hello": false, "?q=aHVudGVyMg==": true, "ghp_" + strings.Repeat("aB3", 12): true,
	} {
		err := scrubber.Check(text)
		if errors.Is(err, cordon.ErrRefused) != blocked || (blocked && strings.Contains(err.Error(), text[3:])) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestScrubCoversPipesAndTerminals(t *testing.T) {
	policy := newPolicy(t, cordon.Set("env.set", "A_TOKEN=hunter2-hunter2"))
	master, screen, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer master.Close()
	cmd := policy.Command("sh", "-c",
		"printf 'pipe %s hun' $A_TOKEN; [ -t 2 ] && printf 'screen %s hun' $A_TOKEN >/dev/tty")
	cmd.Scrub = true
	cmd.Stderr = screen
	pipe, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	piped, _ := io.ReadAll(pipe)
	err = errors.Join(cmd.Wait(), screen.Close())
	shown, _ := io.ReadAll(master)
	if got := string(piped) + ", " + string(shown); err != nil ||
		got != "pipe [redacted:A_TOKEN] hun, screen [redacted:A_TOKEN] hun" {
		t.Errorf("got %q, %v", got, err)
	}
}
