package policy

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/pelletier/go-toml/v2"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

const (
	sampleTOML     = "# é\n[filesystem]\ndeny_read = [\n  \"$HOME/.ssh\", # keys\n]\n[limits]\nmemory = \"4g\"\n"
	sampleSrt      = "{\n// é\n\"network\": {\"allowedDomains\": [\"a.test\", \"b.test:22\",],},\n\"filesystem\": {\"allowWrite\": [\".\"]} /* [[ */ }\n// end"
	sampleOpenCode = "{\"theme\": 1,\n\"experimental\": {\"other\": 1, \"sandbox\": {\"enabled\": false, \"excludedCommands\": [\"docker\"]}}}"
	sampleSpacebot = "[llm]\nkey = 1\n[[agents]]\nid = \"a\"\n[[agents]]\nid = \"b\"\ndefault = true\n[agents.sandbox]\nmode = \"disabled\"\nwritable_paths = [\"/data\"]\npassthrough_env = [\"T\"]\n"
)

func summary(layer *Layer) string {
	var lines []string
	for _, entry := range layer.entries {
		value := entry.Text
		if path, ok := entry.value.(Path); ok {
			value = path.String()
		}
		lines = append(lines, fmt.Sprintf("%s=%s@%s", entry.Key, value, strings.Fields(entry.Origin)[0]))
	}
	return strings.Join(lines, " ")
}

func TestFormatsAsPeopleSaveThem(t *testing.T) {
	littleEndian := func(text string) string {
		data := []byte{0xff, 0xfe}
		for _, unit := range utf16.Encode([]rune(text)) {
			data = append(data, byte(unit), byte(unit>>8))
		}
		return string(data)
	}
	for text, want := range map[string]string{
		sampleTOML: "filesystem.deny_read=/home/u/.ssh@f:4 limits.memory=4g@f:7",
		sampleSrt: "network.allow=a.test:*@f:3 network.allow=b.test:22@f:3 filesystem.write=/ws/sub@f:4 " +
			"filesystem.workspace_writable=false@f:4 filesystem.read=/@f",
		sampleOpenCode: "commands.outside=docker@f:2 mode=disabled@f:2 filesystem.deny_read=/home/u/.ssh@f " +
			"filesystem.write=/ws@f filesystem.write=/tmp@f filesystem.deny_write=/ws/.env@f filesystem.read=/@f",
		sampleSpacebot: "mode=disabled@f:9 filesystem.write=/data@f:10 env.pass=T@f:11",
	} {
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		for _, saved := range []string{text, "\ufeff" + crlf, strings.ReplaceAll(text, "\n", "\r"), littleEndian(crlf)} {
			if got := summary(mustParse(t, "f", saved)); got != want {
				t.Errorf("%q:\n got %s\nwant %s", saved, got, want)
			}
		}
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"\nbackand = 'native'":                       `f:2: unknown key "backand"; did you mean "backend"`,
		"[netwrk]\nallow = []":                       `f:1: .* did you mean "network"`,
		"allow = []":                                 `did you mean "network.allow"`,
		"[filesystem]\ndenyRead = []":                `f:2: .* did you mean "filesystem.deny_read"`,
		"[agents.other]\nlimits.memry = 1":           `f:2: .* did you mean "limits.memory"`,
		"[mcp.x]\ntools = []\nmod = 1":               `f:3: .* did you mean "mode"`,
		"[credentials.x]\nhost = []":                 `f:2: .* did you mean "hosts"`,
		"[network]\n[env]\n[network]":                `f:3: repeated key "network", first on line 1`,
		"network.allow = 'a.test'":                   `takes a list, not a string`,
		"network.offline = 'yes'":                    `takes true or false`,
		"mode = 'off'":                               `not one of disabled, enabled`,
		"network.allow = [\n'https://a.test']":       `f:2: .*no scheme or path`,
		"network.resolve = {a.test = '127.0.0.1'}":   `in quotes`,
		"filesystem.deny_read = ['$XDG_DATA_HOME']":  `only ~ and \$HOME`,
		"filesystem.deny_read = ['a[']":              `not a valid glob`,
		"filesystem.map = {a = '../b'}":              `not a folder inside the workspace`,
		"limits.cpus = inf":                          `not a number of CPUs`,
		"limits.pids = -1":                           `not a whole number`,
		"limits.memory = nan":                        `not a size`,
		"\n\nmode = “enabled”":                       `f:3: not valid TOML`,
		"a = " + strings.Repeat("[", 1<<20):          `f:1: `,
		"{\"a\":" + strings.Repeat("[\"]\",", 1<<17): `f:1: nested more than 32`,
		"{\n\"network\": }":                          `f:2: not valid JSON`,
		"{\"network\": {},\n\"network\": {}}":        `f:2: repeated key "network"`,
		`{"network": {"deniedDomain": []}}`:          `did you mean "network.deniedDomains"`,
		`{"credentials": {"envVars": []}}`:           `cannot enforce credentials`,
		`{"experimental": {"sandbx": {}}}`:           `no experimental.sandbox`,
		"[agents.sandbox]\nwritable_path = []":       `f:2: .* did you mean "writable_paths"`,
		"[[agents]]\nid='a'\n[[agents]]\nid='b'":     `--agent: a, b`,
	} {
		if _, err := ParseAny("f", []byte(text), testBase, ""); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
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
func plain(n *node) any {
	switch n.kind {
	case tableKind:
		members := map[string]any{}
		for _, child := range n.children {
			members[child.name] = plain(child)
		}
		return members
	case listKind:
		var items []any
		for _, child := range n.children {
			items = append(items, plain(child))
		}
		return items
	default:
		return n.text
	}
}

func TestTOMLTreeAgreesWithTheDecoder(t *testing.T) {
	line := rapid.SampledFrom([]string{"[a]", "[a.b]", "[b]", "[[a]]", "[[a.b]]", "a = 1", "b = 2", "a.b = 3", "b.a = [4, 5]", "b = {a = 6}", "'a' = 7"})
	testenv.Check(t, func(t *rapid.T) {
		text := []byte(strings.Join(rapid.SliceOfN(line, 0, 5).Draw(t, "lines"), "\n"))
		want := map[string]any{}
		if toml.Unmarshal(text, &want) != nil {
			return
		}
		if root, err := newDocument("f", text).parseTOML(); err != nil || fmt.Sprint(plain(root)) != fmt.Sprint(want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, sample := range []string{sampleTOML, sampleSrt, sampleOpenCode, sampleSpacebot} {
		f.Add([]byte(sample))
	}
	located := regexp.MustCompile(`^f(:\d+| \(.*\)): `)
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := ParseAny("f", data, testBase, "bot")
		if err != nil {
			if !located.MatchString(err.Error()) {
				t.Errorf("the error has no line: %v", err)
			}
			return
		}
		if merged, err := Defaults().Untrusted(file.Flat()); err == nil {
			for entry := range merged.All() {
				if entry.Key.Grants() || !merged.Walled() {
					t.Errorf("an untrusted file gained %+v", entry)
				}
			}
		}
	})
}
