package server

import (
	"encoding/json"
	"slices"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestTextCutAnywhereComesOutWhole(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		cut := rapid.IntRange(0, len(text)).Draw(t, "cut")
		if size := wholeCharacters([]byte(text[:cut])); !utf8.ValidString(text[:size]) || (size != cut &&
			utf8.ValidString(text[:cut])) || cut-size >= utf8.UTFMax {
			t.Fatalf("%d of %q", size, text[:cut])
		}
	})
}

func TestValuesReadBack(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		want := append([]string{}, rapid.SliceOf(rapid.String()).Draw(t, "values")...)
		data, _ := json.Marshal(want)
		var got values
		if err := json.Unmarshal(data, &got); err != nil || got == nil || !slices.Equal(got, want) {
			t.Fatal(got, err)
		}
	})
}

func FuzzSettings(f *testing.F) {
	f.Add(`{"a": [1, true, "x"], "b": null, "c": []}`)
	f.Add(`{"a": [[null]]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var first, second settingValues
		if size := wholeCharacters([]byte(text)); len(text)-size >= utf8.UTFMax {
			t.Errorf("%d bytes are held back", len(text)-size)
		} else if json.Unmarshal([]byte(text), &first) != nil {
			return
		}
		data, _ := json.Marshal(first)
		err := json.Unmarshal(data, &second)
		for key, v := range first {
			if err != nil || !slices.Equal(v, second[key]) {
				t.Errorf("%q is %q, and then %q (%v)", key, v, second[key], err)
			}
		}
	})
}
