package harmless

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"
	"mvdan.cc/sh/v3/syntax"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/test/testenv"
)

func drawObject(t *rapid.T, depth int) map[string]any {
	object := map[string]any{}
	for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "a.b", "on"}), 0, 2).Draw(t, "keys") {
		switch rapid.IntRange(0, min(depth, 2)).Draw(t, "kind") {
		case 0:
			object[key] = rapid.SampledFrom([]any{1, "1", true, "true", "no", "", "a\nb", []any{}}).Draw(t, "value")
		case 1:
			object[key] = drawObject(t, depth-1)
		default:
			object[key] = []any{drawObject(t, depth-1), drawObject(t, depth-1)}
		}
	}
	return object
}

// Between two layouts of unlisted settings, a change lands exactly if the settings are equal.
func TestOnlyEqualSettingsLand(t *testing.T) {
	type encoder func(any) ([]byte, error)
	indentedJSON := func(v any) ([]byte, error) { return json.MarshalIndent(v, "", "\t") }
	indentedTOML := func(v any) ([]byte, error) {
		var out strings.Builder
		err := toml.NewEncoder(&out).SetArraysMultiline(true).SetIndentTables(true).Encode(v)
		return []byte(out.String()), err
	}
	layouts := map[string][2]encoder{
		vscode: {json.Marshal, indentedJSON}, "mise.toml": {toml.Marshal, indentedTOML},
		"lefthook.yml": {yaml.Marshal, yaml.Marshal},
	}
	testenv.Check(t, func(t *rapid.T) {
		before := drawObject(t, 3)
		after := maps.Clone(before)
		if rapid.Bool().Draw(t, "edited") {
			maps.Copy(after, drawObject(t, 3))
		}
		for rel, encoders := range layouts {
			old, oldErr := encoders[0](before)
			data, err := encoders[1](after)
			if oldErr != nil || err != nil {
				t.Fatal(oldErr, err)
			}
			err = Check(rel, old, []byte(strings.ReplaceAll(string(data), "\n", "\r\n")))
			if (err == nil) != reflect.DeepEqual(before, after) {
				t.Fatalf("%s from %q to %q: %v", rel, old, data, err)
			}
		}
	})
}

// onlyAssigns asks a shell's parser whether sourcing the text could do anything but set variables.
func onlyAssigns(text string) bool {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return strings.Contains(text, "=<") // a placeholder, at which the shell stops
	}
	ok := true
	syntax.Walk(file, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.CallExpr:
			ok = ok && len(n.Args) == 0 && len(n.Assigns) == 1
		case *syntax.Stmt:
			ok = ok && !n.Background && len(n.Redirs) == 0
		case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.ArithmExp, *syntax.BinaryCmd, *syntax.Subshell:
			ok = false
		}
		return true
	})
	return ok
}

func TestDotenvThatLandsRunsNothing(t *testing.T) {
	pieces := strings.Split("a|a|a| |\t|\n|\nAPP_B=|'|\"|\\|#| #|$|${APP_A}|$(a)|`|;|&|<a>|=|(|)", "|")
	testenv.Check(t, func(t *rapid.T) {
		for _, parts := range rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 6), 20, 20).Draw(t, "files") {
			text := "APP_A=" + strings.Join(parts, "") + "\n"
			if Check(".env", nil, []byte(text)) == nil && !onlyAssigns(text) {
				t.Fatalf("%q lands", text)
			}
		}
	})
}

func FuzzCheck(f *testing.F) {
	for _, c := range changes() {
		f.Add(c.rel, c.old, c.text)
	}
	f.Fuzz(func(t *testing.T, rel, old, text string) {
		err := Check(rel, orAbsent(old), []byte(text))
		if err != nil && (len(err.Error()) > 700 || printable.Line(err.Error()) != err.Error()) {
			t.Fatalf("not a short, inert line: %q", err)
		}
		if err == nil && rel == ".env" && old == "" && !strings.HasPrefix(text, byteOrderMark) && !onlyAssigns(text) {
			t.Fatalf("%q lands", text)
		}
		if err == nil && rel == claude && old == denying && !json.Valid([]byte(text)) {
			t.Fatalf("%q lands", text)
		}
	})
}
