package agent

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestBuiltInProfilesLoad(t *testing.T) {
	want := []string{"claude", "codex", "copilot", "gemini", "opencode", "pi", "qwen"}
	if !slices.Equal(Names(), want) {
		t.Errorf("got %q", Names())
	}
	for _, name := range Names() {
		if a, err := Named(name); err != nil || a.Package == "" || len(a.Project) == 0 {
			t.Errorf("%s: got %+v, %v", name, a, err)
		}
	}
}

func TestTheConfigPassesOnEachKeyOfAProfile(t *testing.T) {
	if _, keys := fieldNamed(reflect.TypeFor[Agent](), ""); !slices.Equal(keys, policy.ProfileKeys) {
		t.Errorf("a profile has %q, and the config knows %q", keys, policy.ProfileKeys)
	}
}

func ownProfile(name, text string) (*Agent, error) {
	file, err := policy.Parse("config.toml", []byte(text), policy.Base{}, name)
	if err != nil {
		return nil, err
	}
	return Named(name, file.Profile)
}

func TestOwnProfile(t *testing.T) {
	a, err := ownProfile("claude", "[agents.claude]\ncommand = ['/opt/claude']\nvariables.A = 'b'\n")
	if err != nil || a.Command[0] != "/opt/claude" || a.Variables["A"] != "b" || a.Variables["IS_SANDBOX"] != "1" {
		t.Errorf("got %+v, %v", a, err)
	}
	for text, want := range map[string]string{
		"command = 'mine'":                    "config.toml:2: agents.mine.command takes a list, not a string",
		"command = [1]":                       "config.toml:2: agents.mine.command takes a string, not a number",
		"command = ['mine']\nvariables.A = 1": "config.toml:3: agents.mine.variables.A takes a string",
		"command = ['mine']\nlogin.argz = []": `did you mean "agents.mine.login.args"`,
		"comand = ['mine']":                   `did you mean "command"`,

		"command = []":                                        "agents.mine.command must start with a program",
		"command = ['a']\nvariables.'A=B' = ''":               "is not a variable's name",
		"command = ['a']\nstate.'~/a' = 'A'":                  "agents.mine.state: write",
		"command = ['a']\nresume.sessions = ['~/[']":          "is not a glob",
		"command = ['a']\nfiles.'~/../a' = ''":                "is not a plain path",
		"command = ['a']\nfiles = {'/a' = '', '/a/b/c' = ''}": "so it cannot hold",
		"command = ['a']\nseed.'/a'.b = 1":                    "starts with ~/",
		"command = ['a']\nseed.'~/a.toml'.b = 1":              "would be replaced with JSON",
		"command = ['a']\nseed.'~/a'.b = nan":                 "unsupported value",
		"command = ['a']\nseed.'~/a' = 1":                     "takes a table or a text",
		"flags = ['-y']":                                      "set command under [agents.mine]",
	} {
		if _, err := ownProfile("mine", "[agents.mine]\n"+text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestFill(t *testing.T) {
	v := values{"denied": {"git push", "sudo"}, "none": nil, "dir": {"/a b/{denied}"}}
	got := v.tree(map[string]any{
		"list":     []any{"Bash({denied} *)", "{none}", "{denied:words} {denied}", true},
		"{denied}": "{dir:shell} {env:A} {other}",
	})
	const text = "'/a b/{denied}' {env:A} {other}"
	want := map[string]any{
		"list":     []any{"Bash(git push *)", "Bash(sudo *)", `["git","push"] git push`, `["sudo"] sudo`, true},
		"git push": text, "sudo": text,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestEncode(t *testing.T) {
	for _, c := range []struct {
		name    string
		content any
		want    string
	}{
		{"/rules", []any{"a", "b"}, "a b"},
		{"/rules", []any{}, ""},
		{"/rules.json", []any{"a"}, `[ "a" ]`},
		{"/rules", []any{map[string]any{"a": 1}}, `[ { "a": 1 } ]`},
		{"/a.toml", map[string]any{"a": 1}, "a = 1"},
	} {
		if got, err := encode(c.name, c.content); err != nil || strings.Join(strings.Fields(got), " ") != c.want {
			t.Errorf("%s, %v: got %q, %v", c.name, c.content, got, err)
		}
	}
	if _, err := encode("/a.json", map[string]any{"a": math.NaN()}); err == nil {
		t.Error("a number that JSON cannot hold was accepted")
	}
}

func TestAValueStaysText(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		value := rapid.StringMatching(`(\{a\}|\{b:json\}|[ab"\\{}\n]){0,6}`).Draw(t, "value")
		var got []string
		err := decode([]byte(values{"a": {value}, "b": {"b"}}.text(`[{a:json}, "{a:escaped}", "{b}"]`)), &got)
		if err != nil || !slices.Equal(got, []string{value, value, "b"}) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func FuzzOwnProfile(f *testing.F) {
	f.Add("command = ['a', '{workspace:json}']\nfiles.'/a'.b = [1, 2.5, {c = 1979-05-27}]")
	f.Fuzz(func(t *testing.T, text string) {
		if a, err := ownProfile("mine", "[agents.mine]\n"+text); err == nil && len(a.Command) == 0 {
			t.Error("it has no command")
		}
	})
}

// Only the user's own profiles get rules of their own.
func TestBuiltInProjectFilesAreProtected(t *testing.T) {
	for _, name := range ProjectNames() {
		if paths.Covering(name) == nil {
			t.Errorf("%s is not among paths.Protections", name)
		}
	}
}
