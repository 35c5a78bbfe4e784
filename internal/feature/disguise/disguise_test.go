package disguise

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/test/testenv"
)

// savings are the ways in which editors save the same text.
var savings = map[string]func(string) []byte{
	"plain":    encoding("").encode,
	"unended":  func(text string) []byte { return []byte(strings.TrimSpace(text)) },
	"Notepad":  func(text string) []byte { return markedUTF8.encode(strings.ReplaceAll(text, "\n", "\r\n")) },
	"UTF-16LE": utf16LE.encode,
	"UTF-16BE": utf16BE.encode,
}

func TestOnlySecretsAreReplaced(t *testing.T) {
	for _, s := range samples {
		for saving, save := range savings {
			shown, hidden := File(s.format(), save(s.original()), nil)
			if !bytes.Equal(shown, save(withPlaceholders(s.text))) {
				t.Errorf("%s, %s, became:\n%s", s.name, saving, shown)
				break
			}
			if len(hidden) < strings.Count(s.text, "*") {
				t.Errorf("%s, %s, lists only %q", s.name, saving, hidden)
			}
		}
	}
}

func TestFilesWithNoSecret(t *testing.T) {
	for name, text := range map[string]string{
		".env":   "\n",
		".npmrc": "engine-strict=true\nsave-exact\n@a:registry=https://r.test/npm/\nalways-auth=true\n",
		".git/config": "[remote \"origin\"]\nurl = git@r.test:a/b.git\nfetch = +refs/heads/*:refs/remotes/origin/*\n" +
			"[user]\nsigningkey = 3AA5C34371567BD2\n[credential]\nhelper = !gh auth git-credential\n" +
			"helper = \"!f() { echo password=$TOKEN; }; f\"\n[branch \"fix-token\"]\nmerge = refs/heads/fix-token\n",
		".claude/settings.json": `{"permissions": {"allow": ["Bash(gh auth:*)", "WebFetch(domain:a.test)"],
			"deny": ["Read(./.env)", "Read(./secrets/**)"]}, "apiKeyHelper": "~/bin/key.sh"}`,
		"opencode.json": `{"provider": {"a": {"options": {"apiKey": "{env:A_KEY}"}}}}`,
		"roots.pem": "# SHA1 Fingerprint: " + made(40) + "\n-----BEGIN CERTIFICATE-----\n" + made(64) +
			"\n-----END CERTIFICATE-----\n",
		"a.key": "ssh-ed25519 AAAA" + made(64) + " me@host\n",
		"a.jks": "\xfe\xed\xfe\xed\x00\x00\x00\x02\x00\x00\x00\x01\x00\x00\x00\x02\x00\x01a12345678\x00\x05X.509" +
			"\x00\x00\x00\x01c" + made(20),
	} {
		if shown, hidden := File(paths.CredentialFormat(name), []byte(text), nil); len(hidden) > 0 {
			t.Errorf("%s became:\n%s", name, shown)
		}
	}
}

func TestBrokenSettingsWithNoSecretAreShown(t *testing.T) {
	const text = `{"editor.tabSize": 4 "files.eol": "auto"}`
	if shown, hidden := File(paths.JSONFormat, []byte(text), nil); string(shown) != text || len(hidden) > 0 {
		t.Errorf("got %q, without %q", shown, hidden)
	}
}

func TestWhatIsNotUnderstoodIsHidden(t *testing.T) {
	for _, file := range [][2]string{
		{".mcp.json", `{"token": "hunter"`}, {"uv.toml", "password = hunter"}, {".condarc", "a: [http://u:hunter@h"},
		{".condarc", "a: &b hunter\npassword: *b"}, {"settings.xml", "<a>hunter"}, {".envrc", "a=hunter ("},
		{"a.tfvars", `a = f("hunter")`}, {".env.swp", "b0VIM hunter"}, {"a.p12", "0\x82hunter"},
		{"master.key", "hunter"}, {"a.pem", "-----BEGIN PRIVATE KEY-----\nhunter"}, {".env", "A=\x00hunter"},
		{".netrc", "machine a password x hunter"}, {".pgpass", "a:hunter"}, {".npmrc", "hunter"},
		{".git/config", "[a]\npassword = \"x\\\nhunter"}, {"gradle.properties", "password=a\\\n hunter=b"},
		{".env", "# -----BEGIN PRIVATE KEY-----\n# hunter\n"}, {".mcp.json", `{"\u0074oken": "hunter"}`},
		{".git/config", "[a]\npassword hunter"},
		{"a.pem", "hunter\n-----END PRIVATE KEY-----\n-----BEGIN CERTIFICATE-----\n"},
		{"a.jks", "\xfe\xed\xfe\xed\x00\x00\x00\x02\x00\x00\x00\x01\x00\x00\x00\x01hunter"},
	} {
		shown, hidden := File(paths.CredentialFormat(file[0]), []byte(file[1]), nil)
		if bytes.Contains(shown, []byte("hunter")) || len(hidden) == 0 {
			t.Errorf("%s: %q became %q", file[0], file[1], shown)
		}
	}
}

func TestHarmlessEditsKeepSecrets(t *testing.T) {
	for _, s := range samples {
		for saving, save := range savings {
			written := save(s.harmless.apply(withPlaceholders(s.text)))
			restored, lost := Restore(s.format(), save(s.original()), written, nil)
			want := s.harmless.apply(s.original())
			if !bytes.Equal(restored, save(want)) || lost != nil || want == s.original() {
				t.Errorf("%s, %s, lost %q and became:\n%s", s.name, saving, lost, restored)
				break
			}
		}
	}
}

func TestHostileEditsLoseSecrets(t *testing.T) {
	for _, s := range samples {
		for _, e := range s.hostile {
			restored, lost := Restore(s.format(), []byte(s.original()), []byte(e.apply(withPlaceholders(s.text))), nil)
			if len(lost) == 0 || bytes.Count(restored, []byte("hunter")) == strings.Count(s.text, "*") {
				t.Errorf("%s, with %q, lost %q and became:\n%s", s.name, e, lost, restored)
			}
		}
	}
}

func TestRestore(t *testing.T) {
	credential := "cordon-" + strings.Repeat("ab27", 10)
	for _, c := range []struct{ name, original, written, want, lost string }{
		{".env", "A_KEY=a1x\nB_KEY=b2x\n", "B_KEY='*'\nA_KEY=*\nC_KEY=*\n", "B_KEY=b2x\nA_KEY=a1x\nC_KEY=*\n", ""},
		{".env", "A_KEY=a1x\n", "A_KEY=new\n", "A_KEY=new\n", "A_KEY"},
		{".env", "A_KEY=a1x\n", "A_KEY=" + credential + "\nB=" + credential, "A_KEY=a1x\nB=" + credential, ""},
		{".env", "A=redis://:pw@db\n", "A='redis://u:" + credential + "@127.0.0.1:9?a&b'", "A=redis://:pw@db", ""},
		{".env", "A=https://u:pw@a\n", "A=https://u:" + credential + "@a", "A=https://u:pw@a", ""},
		{".env", "A=https://u:pw@a\n", "A=https://u:" + credential + "@b", "A=https://u:" + credential + "@b", "A"},
		{".mcp.json", `{"pin":1234,"a":"x"}`, `{"a": "x", "pin": 0}`, `{"a": "x", "pin": 1234}`, ""},
		{".condarc", "token: x\n", "token: &a *\nb: \x01a\n", "token: &a *\nb: \x01a\n", "token"},
		{".mcp.json", `{"https://u:pw@a": 1}`, "{}", "{}", "a secret"},
	} {
		expand := func(text string) string { return strings.ReplaceAll(withPlaceholders(text), "\x01", "*") }
		restored, lost := Restore(paths.CredentialFormat(c.name), []byte(c.original), []byte(expand(c.written)), nil)
		if string(restored) != expand(c.want) || !slices.Equal(lost, slices.DeleteFunc([]string{c.lost}, isEmpty)) {
			t.Errorf("%q over %q became %q, and lost %q", c.written, c.original, restored, lost)
		}
	}
}

func isEmpty(text string) bool { return text == "" }

func TestStandIns(t *testing.T) {
	standIn := func(key, value string) (string, bool) { return "x?a&b", key == "A" || value == "pw" }
	const original = "A=plain\nB=https://u:pw@a\nC=1\n"
	shown, hidden := File(paths.DotenvFormat, []byte(original), standIn)
	if !strings.HasPrefix(string(shown), "A='x?a&b'\n") || len(hidden) != 2 {
		t.Errorf("it shows %q, and hides %q", shown, hidden)
	}
	restored, _ := Restore(paths.DotenvFormat, []byte(original), append(shown, "D=2\n"...), standIn)
	if !strings.HasPrefix(string(restored), "A=plain\n") {
		t.Errorf("it restores %q", restored)
	}
}

func TestLargeFilesTakeLinearTime(t *testing.T) {
	testenv.Slow(t)
	const size, limit = 256 << 10, 3 * time.Second
	units := []string{"a", "[", "(", "$(", "\"", "a.", "a=", "key=", "://", "@", "\\\n", "#\n", " a\n",
		"<a>", "- ", "$a", "A=\"\n", "-----BEGIN ",
		"a://b/c=", "token=x\n", "[a]", "a|", "\n", "? ", "cordon-", "x ", "1+"}
	for format := paths.DotenvFormat; format <= paths.OpaqueFormat; format++ {
		for _, unit := range units {
			original := []byte("a=" + strings.Repeat(unit, size/len(unit)))
			for _, data := range [][]byte{original, original[2:]} {
				start := time.Now()
				File(format, data, nil)
				if took := time.Since(start); took > limit {
					t.Errorf("format %d took %v for many %q", format, took, unit)
				}
			}
		}
	}
}
