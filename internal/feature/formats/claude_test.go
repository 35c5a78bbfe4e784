package formats

import (
	"regexp"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/policy"
)

const sampleClaude = `{"model": "x", "env": {"A": "1"}, "sandbox": {"enabled": true, "failIfUnavailable": true,
"excludedCommands": ["docker *"], "autoAllowBashIfSandboxed": true,
"filesystem": {"allowWrite": ["//out", "a/[b]"], "denyRead": ["~/"], "allowRead": ["."]},
"network": {"allowedDomains": ["a.test"], "allowLocalBinding": true},
"credentials": {"files": [{"path": "~/k", "mode": "deny"}], "envVars": [{"name": "T", "mode": "deny"}]}}}`

func TestClaudeSettings(t *testing.T) {
	for name, root := range map[string]string{
		"s.json": "/ws", "../.claude/settings.json": "/ws", "/p/.claude/settings.local.json": "/p",
		"/home/u/.claude/settings.json": "/home/u/.claude",
	} {
		file, err := Parse(name, []byte(sampleClaude), testBase, "")
		if err != nil {
			t.Fatal(err)
		}
		want := "commands.outside=docker * filesystem.write=/out filesystem.write=ROOT/a/[b] " +
			"filesystem.deny_read=/home/u filesystem.read=ROOT network.allow=a.test:* fallback=false " +
			"filesystem.deny_read=/home/u/k"
		got := regexp.MustCompile(`@\S+|\\`).ReplaceAllString(summary(file.Flat()), "")
		if got != strings.ReplaceAll(want, "ROOT", root) {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

func TestClaudeKeysThatCordonLacksGrantNothing(t *testing.T) {
	for text, want := range map[string]string{
		`{"sandbox": {"enabled": false}}`:                                            "stays on",
		`{"sandbox": {"excludedCommands": ["docker"]}}`:                              "stays in the sandbox",
		`{"sandbox": {"filesystem": {"disabled": true}}}`:                            "does not grant",
		`{"sandbox": {"allowNestedUserNamespaces": true}}`:                           "does not grant",
		`{"sandbox": {}, "permissions": {"deny": ["Bash(rm *)", "Read(./k)"]}}`:      `"Read(./k)"`,
		`{"sandbox": {"credentials": {"envVars": [{"name": "T", "mode": "mask"}]}}}`: "not masked",
		`{"sandbox": {"network": {"allowManagedDomainsOnly": true}}}`:                "cannot enforce",
		`{"sandbox": {"filesystem": {"denyread": ["k"]}}}`:                           "did you mean",
		`{"sandbox": {"credentials": {"files": [{"path": "k", "mode": "refuse"}]}}}`: "needs a path, and a mode",
		`{"sandbox": {}, "network": {"deniedDomains": ["a.test"]}}`:                  "move it into",
		`{"permissions": {}}`: `no "sandbox" block`,
	} {
		file, err := Parse("f", []byte(text), testBase, "")
		said := ""
		if err != nil {
			said = err.Error()
		} else {
			said = strings.Join(policy.Defaults().Trusted(&file.Layer).Warnings(), "\n")
		}
		if err == nil && len(file.Entries()) > 0 {
			t.Errorf("%s: got %s", text, summary(file.Flat()))
		}
		if !strings.Contains(said, want) {
			t.Errorf("%s: got %q, want %q", text, said, want)
		}
	}
}

func TestStrayCharacterIsNamed(t *testing.T) {
	// Each ^ is a place where no format allows the character.
	templates := []string{
		"^[^limits^]^\n^memory^ ^=^ ^\"é\"^\n^x = [^1^,^]",
		"[[agents]]\n^[agents.sandbox]\nmode^=^true^",
		" ^{^\"é\"^:^true^,\n^\"sandbox\"^:^ [^1^,^]^}^",
	}
	for stray, want := range map[string]string{
		"\u00a0": "U+00A0, a no-break space", "\u200b": "U+200B, a zero-width", "\ufeff": "U+FEFF, a byte order mark",
		"“": "U+201C '“', a curly quote", "\u3000": "U+3000, a special space", "\xa0": "0xA0 is not UTF-8",
	} {
		for i, template := range templates {
			parts := strings.Split("\n"+template, "^")
			for at := 1; at < len(parts); at++ {
				text := strings.Join(parts[:at], "") + stray + strings.Join(parts[at:], "")
				_, err := Parse([]string{"f", "f", "f.json"}[i], []byte(text), testBase, "")
				if err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("%q: got %v, want %s", text, err, want)
				}
			}
		}
	}
}
