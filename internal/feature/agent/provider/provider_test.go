package provider

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func input(settings string, env map[string]string, args ...string) Input {
	return Input{
		Env: env, Args: args,
		Read: func(string, string) ([]map[string]any, error) {
			var content map[string]any
			_ = json.Unmarshal([]byte(settings), &content)
			return []map[string]any{content}, nil
		},
		ReadText: func(string) (string, error) { return "text\n", nil },
		Key:      func(_, own string, _ Site) (string, error) { return own, nil },
		Account:  func(string, string, func(string) string) map[string]string { return nil },
	}
}

func TestTemplates(t *testing.T) {
	const settings = `{"a": {"x.y": {"url": "u"}, "z": {"url": "${A}/{file:f}"}}, "pick": "x.y", "empty": {},
		"list": [{"id": "1", "v": "one"}, {"id": "2", "v": "two"}]}`
	spec := Spec{Settings: List{"file"}, Overrides: List{"-c"}}
	env := map[string]string{"A": "a", "AB": "ab", "EMPTY": ""}
	s := spec.gather(input(settings, env, "-m", "1", "--model=2", "-cb.c=[3]", "--on", "--", "-m", "9"))
	for template, wanted := range map[string]string{
		"{$A}-{$A*}": "a-a a-ab", "x{$EMPTY}": "", "{--model,-m}": "2", "{--on}": "true", "{b.c.0}": "3",
		"{a.{pick}.url}": "u", "{a.*.url}": "u a/text", "{a.#}": "x.y z", "{list.id={--model}.v}": "two",
		"{other:pick}": "x.y", "{empty}": "", "{a}": "true", "{unclosed": "{unclosed",
	} {
		if got := strings.Join(s.expand(template), " "); got != wanted {
			t.Errorf("%s is %q, and not %q", template, got, wanted)
		}
	}
}

// A value may come from a repository, so it must not be able to refer to the user's other variables.
func TestAVariablesValueIsNoTemplate(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		value := rapid.StringMatching(`(\{\$SECRET\}|\{a\}|[{}.:=a]){1,6}`).Draw(t, "value")
		s := new(Spec).gather(input("", map[string]string{"V": value, "SECRET": "hidden"}))
		if got := s.expand("<{$V}>"); !slices.Equal(got, []string{"<" + value + ">"}) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestAFlagIsReadInEachSpelling(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		value := rapid.StringMatching(`[a-z/][a-z=/ -]{0,5}`).Draw(t, "value")
		spellings := [][]string{
			{"-m", value}, {"-m" + value}, {"-m=" + value}, {"--model", value}, {"--model=" + value},
		}
		args := append([]string{"run", "--models", "x"}, rapid.SampledFrom(spellings).Draw(t, "args")...)
		if got := flagValues(args, []string{"--model", "-m"}); !slices.Equal(got, []string{value}) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestEachKnownProviderHasAServer(t *testing.T) {
	env := map[string]string{"GOOGLE_CLOUD_PROJECT": "p", "AZURE_RESOURCE_NAME": "r"}
	for name := range knownChoices() {
		spec := Spec{Choice: Choice{Like: name}}
		result, err := spec.Choose(input("", env))
		if err != nil || len(result.Providers) != 1 {
			t.Fatalf("%s: %v", name, err)
		}
		for _, site := range result.Providers[0].Sites {
			if result.Providers[0].Cloud != "" && len(site.Rules) == 0 {
				t.Errorf("%s opens all of %s", name, site)
			}
		}
	}
}

func FuzzChoose(f *testing.F) {
	f.Add("{a.{b}.url}", `{"a": {"x": {"url": "https://{env:A}:1/p"}}, "b": "x"}`, "-cb=y")
	f.Add("{f:l.id={-m}&x=y.#}", `{"l": [{}]}`, "-m")
	f.Fuzz(func(t *testing.T, template, settings, arg string) {
		list := List{template}
		spec := Spec{Settings: List{"file"}, Overrides: List{"-c"}}
		spec.URL, spec.Headers, spec.Secret = list, list, list
		result, _ := spec.Choose(input(settings, map[string]string{"A": "a.test"}, arg))
		for _, p := range result.Providers {
			if p.Sites[0].Port == 0 || strings.ContainsAny(p.Sites[0].Name, "*/ ") {
				t.Errorf("%q became the site %v", p.URL, p.Sites[0])
			}
		}
	})
}
