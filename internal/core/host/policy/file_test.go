package policy

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"\nbackand = 'native'":                      `f:2: unknown key "backand"; did you mean "backend"`,
		"[netwrk]\nallow = []":                      `f:1: .* did you mean "network"`,
		"allow = []":                                `did you mean "network.allow"`,
		"[filesystem]\ndenyRead = []":               `f:2: .* did you mean "filesystem.deny_read"`,
		"[agents.other]\nlimits.memry = 1":          `f:2: .* did you mean "limits.memory"`,
		"[mcp.x]\ntools = []\nmod = 1":              `f:3: .* did you mean "mode"`,
		"[credentials.x]\nhost = []":                `f:2: .* did you mean "hosts"`,
		"[network]\n[env]\n[network]":               `f:3: repeated key "network", first on line 1`,
		"network.allow = 'a.test'":                  `takes a list, not a string`,
		"network.offline = 'yes'":                   `takes true or false`,
		"mode = 'off'":                              `not one of disabled, enabled`,
		"network.allow = [\n'https://a.test']":      `f:2: .*no scheme or path`,
		"network.resolve = {a.test = '127.0.0.1'}":  `in quotes`,
		"filesystem.deny_read = ['$XDG_DATA_HOME']": `only ~ and \$HOME`,
		"filesystem.deny_read = ['a[']":             `not a valid glob`,
		"filesystem.map = {a = '../b'}":             `not a folder inside the workspace`,
		"limits.cpus = inf":                         `not a number of CPUs`,
		"limits.pids = -1":                          `not a whole number`,
		"limits.memory = nan":                       `not a size`,
		"\n\nmode = “enabled”":                      `f:3: not valid TOML`,
		"a = " + strings.Repeat("[", 1<<20):         `f:1: `,
	} {
		_, err := Parse("f", []byte(text), testBase, "")
		if err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("%.60q: got %.200v, want %s", text, err, want)
		}
	}
}

func TestQuantities(t *testing.T) {
	text := "[limits]\nmemory = '1.5 GiB'\ntmp_size = 1_048_576\ncpus = 0.5\npids = 0x10\ntimeout = 90"
	want := Limits{Memory: 3 << 29, TmpSize: 1 << 20, CPUs: 0.5, Pids: 16, Timeout: 90e9}
	if got := Defaults().Trusted(mustParse(t, "f", text)).Limits(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// plain returns a node as the TOML library's decoder would.
func plain(n *Node) any {
	switch n.Kind {
	case TableKind:
		members := map[string]any{}
		for _, child := range n.Children {
			members[child.Name] = plain(child)
		}
		return members
	case ListKind:
		var items []any
		for _, child := range n.Children {
			items = append(items, plain(child))
		}
		return items
	default:
		return n.Text
	}
}

func TestTOMLTreeAgreesWithTheDecoder(t *testing.T) {
	line := rapid.SampledFrom([]string{"[a]", "[a.b]", "[b]", "[[a]]", "[[a.b]]", "a = 1", "b = 2", "a.b = 3",
		"b.a = [4, 5]", "b = {a = 6}", "'a' = 7"})
	testenv.Check(t, func(t *rapid.T) {
		text := []byte(strings.Join(rapid.SliceOfN(line, 0, 5).Draw(t, "lines"), "\n"))
		want := map[string]any{}
		if toml.Unmarshal(text, &want) != nil {
			return
		}
		if root, err := NewDocument("f", text).ParseTOML(); err != nil || fmt.Sprint(plain(root)) != fmt.Sprint(want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	})
}
