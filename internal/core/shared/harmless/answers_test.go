package harmless

import (
	"encoding/json"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

func TestEachRuleFileHasAFormat(t *testing.T) {
	for _, name := range paths.RuleFiles {
		_, asJSON := WithoutAnswers(name, []byte("{}"))
		if _, asTOML := WithoutAnswers(name, nil); !asJSON && !asTOML {
			t.Errorf("%s has none", name)
		}
	}
}

func TestTheRestChangesWithAllButTheAnswers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.StringMatching(`[a-c"():]{0,3}`)
		draw := func() (rest, others string) {
			env, deny := rapid.MapOf(word, word).Draw(t, "env"), rapid.SliceOf(word).Draw(t, "deny")
			rules := map[string]any{"allow": rapid.SliceOf(word).Draw(t, "allow"), "deny": deny}
			data, _ := json.Marshal(map[string]any{"env": env, "permissions": rules})
			rest, isKnown := WithoutAnswers(paths.RuleFiles[0], data)
			if !isKnown {
				t.Fatalf("%s is not known", data)
			}
			data, _ = json.Marshal([]any{env, deny})
			return rest, string(data)
		}
		a, aOthers := draw()
		if b, bOthers := draw(); (a == b) != (aOthers == bOthers) {
			t.Fatalf("%s has the rest %s, and %s has %s", aOthers, a, bOthers, b)
		}
	})
}

func FuzzWithoutAnswers(f *testing.F) {
	f.Add([]byte(`{"permissions": {"allow": ["a"]}, "hooks": {}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		rest, isKnown := WithoutAnswers(paths.RuleFiles[0], data)
		var settings map[string]any
		if isKnown && rest == "" && (json.Unmarshal(data, &settings) != nil || settings["hooks"] != nil) {
			t.Errorf("%q passes for answers", data)
		}
	})
}
