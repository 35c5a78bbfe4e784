package paths

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestIsSibling(t *testing.T) {
	for want, names := range map[bool]string{
		true: `.tool.json.lock .tool.json.tmp.42 .tool.json.1830 ..tool.json.Xa3 .tool.json.swp .#.tool.json .tool.lock
			.tool.json~ sedA1b2C3 tmpq8_x .tmpAb12 .goutputstream-X1`,
		false: `.tool.json other.json tool .bashrc sed .tool.json-wal .tool.json-journal`,
	} {
		for name := range strings.FieldsSeq(names) {
			if IsSibling(name, ".tool.json") != want {
				t.Errorf("%s: want %v", name, want)
			}
		}
	}
}

func checkSiblings(t rapid.TB, file string) {
	if !IsSibling(file+".lock", file) || IsSibling(file, file) || IsSibling(file+"-wal", file) {
		t.Fatalf("wrong siblings for %q", file)
	}
}

func TestEveryFileHasSiblings(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) { checkSiblings(t, rapid.StringMatching(`([.#a]|tmp|-wal)+`).Draw(t, "file")) })
}

func FuzzIsSibling(f *testing.F) {
	f.Add(".tool.json")
	f.Fuzz(func(t *testing.T, file string) { checkSiblings(t, file) })
}
