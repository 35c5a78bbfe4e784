package formats

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/cordon/cordon/internal/core/host/policy"
)

var testBase = policy.Base{Workspace: "/ws", Home: "/home/u", Dir: "/ws/sub"}

const (
	sampleTOML = "# é\n[filesystem]\ndeny_read = [\n  \"$HOME/.ssh\", # keys\n]\n[limits]\nmemory = \"4g\"\n"
	sampleSrt  = "{\n// é\n\"network\": {\"allowedDomains\": [\"a.test\", \"b.test:22\",],},\n\"filesystem\": " +
		"{\"allowWrite\": [\".\"]} /* [[ */ }\n// end"
	sampleOpenCode = "{\"theme\": 1,\n\"experimental\": {\"other\": 1, \"sandbox\": {\"enabled\": false, " +
		"\"excludedCommands\": [\"docker\"]}}}"
	sampleSpacebot = "[llm]\nkey = 1\n[[agents]]\nid = \"a\"\n[[agents]]\nid = \"b\"\ndefault = true\n" +
		"[agents.sandbox]\nmode = \"disabled\"\nwritable_paths = [\"/data\"]\npassthrough_env = [\"T\"]\n"
)

func summary(layer *policy.Layer) string {
	var lines []string
	for _, entry := range layer.Entries() {
		value := entry.Text
		if path := entry.Path(); path.Root != "" {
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
		for _, saved := range []string{
			text, "\ufeff" + crlf, strings.ReplaceAll(text, "\n", "\r"), littleEndian(crlf),
		} {
			file, err := Parse("f", []byte(saved), testBase, "")
			if err != nil {
				t.Fatal(err)
			}
			if got := summary(file.Flat()); got != want {
				t.Errorf("%q:\n got %s\nwant %s", saved, got, want)
			}
		}
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"{\"a\":" + strings.Repeat("[\"]\",", 1<<17): `f:1: nested more than 32`,
		"{\n\"network\": }":                          `f:2: not valid JSON`,
		"{\"network\": {},\n\"network\": {}}":        `f:2: repeated key "network"`,
		`{"network": {"deniedDomain": []}}`:          `did you mean "network.deniedDomains"`,
		`{"credentials": {"envVars": []}}`:           `cannot enforce credentials`,
		`{"experimental": {"sandbx": {}}}`:           `no experimental.sandbox`,
		"[agents.sandbox]\nwritable_path = []":       `f:2: .* did you mean "writable_paths"`,
		"[[agents]]\nid='a'\n[[agents]]\nid='b'":     `--agent: a, b`,
	} {
		_, err := Parse("f", []byte(text), testBase, "")
		if err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("%.60q: got %.200v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, sample := range []string{sampleTOML, sampleSrt, sampleClaude, sampleOpenCode, sampleSpacebot} {
		f.Add([]byte(sample))
	}
	located := regexp.MustCompile(`^f(:\d+| \(.*\)): `)
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse("f", data, testBase, "bot")
		if err != nil {
			if !located.MatchString(err.Error()) {
				t.Errorf("the error has no line: %v", err)
			}
			return
		}
		if merged, err := policy.Defaults().Untrusted(file.Flat()); err == nil {
			for entry := range merged.All() {
				if entry.Key.Grants() || !merged.Walled() {
					t.Errorf("an untrusted file gained %+v", entry)
				}
			}
		}
	})
}
