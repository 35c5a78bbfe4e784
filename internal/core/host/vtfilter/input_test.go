package vtfilter_test

import (
	"testing"

	"github.com/cordon/cordon/internal/core/host/vtfilter"
)

func TestOnlyTheUserPresses(t *testing.T) {
	presses := []string{
		"y", "é", "\r", "\x19", "\x1bw", "\x1bOP", "\x1b[A", "\x1b[15~", "\x1b[99;5u", "\x1b[27;5;99~", "\x1bPy",
		"\x1b[<0;3;4M", "\x1b[<0;9;4m", "\x1b[M#!!", "\x1b]1\r",
	}
	others := []string{
		"\x1b[3;4R", "\x1b[?62;4c", "\x1b[0n", "\x1b[?1u", "\x1b[?2026;2$y", "\x1b[>4;2m", "\x1b[4;600;800t",
		"\x1b[I", "\x1b[O", "\x1b[<35;3;4M", "\x1b[<64;3;4M", "\x1b[MCyy", "\x1b[67;3;4M", "\x1b[13;1:3u",
		osc("11;rgb:0000/0000/0000"), "\x1b]10;rgb:ff/ff/ff" + st, dcs(">|tmux 3.3a"), dcs("1$r0m"), apc("Gi=1;OK"),
	}
	var input vtfilter.Input
	for _, other := range others {
		for _, press := range presses {
			for i := range len(other) {
				if input.Scan([]byte{other[i]}) {
					t.Fatalf("%q counts as a press", other)
				}
			}
			if !input.Scan([]byte(press)) {
				t.Fatalf("after %q, %q is no press", other, press)
			}
		}
	}
	if input.Statuses != len(presses) {
		t.Errorf("counted %d answers to the status query", input.Statuses)
	}
}
