package printable

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

func FuzzLine(f *testing.F) {
	f.Add("plain é")
	f.Add("a\x1b[2J\r\n\x9b\u009b\u202e\xff")
	f.Fuzz(func(t *testing.T, text string) {
		got := Line(text)
		hasControl := strings.ContainsFunc(got, func(r rune) bool { return !strconv.IsPrint(r) })
		if hasControl || strings.ToValidUTF8(got, "") != got || Line(got) != got {
			t.Errorf("%q became %q", text, got)
		}
	})
}

func TestShellWord(t *testing.T) {
	for _, word := range []string{"", "a.test:22", "*", "a b", "it's", "a$(echo b)c", "~"} {
		got, err := exec.Command("sh", "-c", "printf '[%s]' "+ShellWord(word)).Output()
		if err != nil || string(got) != "["+word+"]" {
			t.Errorf("%q came back as %q, %v", word, got, err)
		}
	}
}
