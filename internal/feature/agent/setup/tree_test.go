package setup

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func jsonValues(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{rapid.String().AsAny(), rapid.Bool().AsAny(), rapid.Int32().AsAny()}
	if depth > 0 {
		inner := jsonValues(depth - 1)
		kinds = append(kinds, rapid.SliceOfN(inner, 0, 3).AsAny(), rapid.MapOfN(rapid.String(), inner, 0, 3).AsAny())
	}
	return rapid.OneOf(kinds...)
}

func meaning(t rapid.TB, data []byte) (value any) {
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatalf("%v in %s", err, data)
	}
	return value
}

func TestACopyMeansTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data, _ := json.Marshal(map[string]any{"a": jsonValues(3).Draw(t, "value")})
		root, err := parse("a.json", data)
		if err != nil {
			t.Fatal(err)
		}
		if copied := root.encode("a.json"); !reflect.DeepEqual(meaning(t, data), meaning(t, []byte(copied))) {
			t.Fatalf("%s became %s", data, copied)
		}
	})
}

func TestACopyKeepsTheOrderOfRules(t *testing.T) {
	const text = "\ufeff" + `{"z": "old", /* a token */ "*": 1e3,` + "\r\n" + `"z": "<a>", "a": [],}`
	root, err := parse("a.jsonc", []byte(text))
	const wanted = `{"z":"<a>","*":1e3,"a":[]}`
	if got := strings.Join(strings.Fields(root.encode("a.jsonc")), ""); err != nil || got != wanted {
		t.Errorf("%s, %v", got, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"a": [1, {"b": null}], /**/ "a": "c"}`, false)
	f.Add("a.b = [{c = 1979-05-27}]\n[[d]]\ne = inf", true)
	f.Fuzz(func(t *testing.T, text string, isTOML bool) {
		name := map[bool]string{true: "a.toml", false: "a.json"}[isTOML]
		root, err := parse(name, []byte(text))
		if err != nil {
			return
		}
		once := root.encode(name)
		again, err := parse(name, []byte(once))
		if err != nil || again.encode(name) != once || len(again.children) != len(root.children) {
			t.Errorf("%q became %q: %v", text, once, err)
		}
	})
}
