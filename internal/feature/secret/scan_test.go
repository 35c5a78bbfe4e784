package secret

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

// made returns that many characters that look like a key's, so that no token stands in this file.
func made(size int) string { return strings.Repeat("aB3dE7gH9", size)[:size] }

var tokens = [][2]string{
	{"anthropic", "sk-ant-api03-" + made(93) + "AA"}, {"openai", "sk-proj-" + made(120)}, {"openai", "sk-" + made(48)},
	{"openrouter", "sk-or-v1-" + made(64)},
	{"github", "ghp_" + made(36)}, {"github", "github_pat_" + made(22) + "_" + made(59)}, {"google", "AIza" + made(35)},
	{"google", "ya29." + made(90)},
	{"aws", "AKIA" + strings.ToUpper(made(16))}, {"slack", "xoxb-" + "1234567890-" + made(24)},
	{"discord", base64.RawURLEncoding.EncodeToString([]byte("123456789012345678")) + "." + made(6) + "." + made(38)},
	{"telegram", "123456789:" + "AA" + made(33)}, {
		"private-key", "-----BEGIN RSA " + "PRIVATE KEY-----\n" + made(64) + "\n",
	},
}

func TestTokensAreFoundInAnyEncodingAtAnyPlace(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		token := rapid.SampledFrom(tokens).Draw(t, "token")
		around := rapid.StringMatching(`[ ,=]{0,7}`)
		encoded := drawEncoding(t)(around.Draw(t, "before") + token[1] + around.Draw(t, "after"))
		// Some cases lie across the end of a window.
		lines := rapid.SampledFrom([]int{0, 3, (windowSize - overlap) / 2, windowSize / 2}).Draw(t, "lines")
		lines = max(lines-rapid.IntRange(0, 200).Draw(t, "less"), 0)
		var leaks []Leak
		text := strings.Repeat(".\n", lines) + rapid.StringMatching(`(k=|a/[a-z]{0,3}/|\x1b\[1;31m)?`).Draw(t,
			"lead") + encoded + strings.Repeat(" ", 2*overlap)
		writeInChunks(NewScanner(func(leak Leak) {
			leaks = append(leaks, leak)
		}), text, rapid.IntRange(1000, 9000).Draw(t, "size"))
		if len(leaks) != 1 || leaks[0].Kind != token[0] || leaks[0].Line != lines+1 {
			t.Fatalf("found %+v in %q, on line %d", leaks, encoded, lines+1)
		}
	})
}

func TestALettersPaddingHidesNoEncodedToken(t *testing.T) {
	for _, token := range tokens {
		for _, pad := range []string{"", "x", "xx"} {
			for _, name := range []string{"base64", "hex"} {
				if leaks := Leaks(encodings[name](pad + token[1] + pad)); len(leaks) != 1 || leaks[0].Kind != token[0] {
					t.Errorf("%s in %s after %q: found %+v", token[0], name, pad, leaks)
				}
			}
		}
	}
}

func TestAFingerprintIsTheTokensHash(t *testing.T) {
	token := "ghp_" + made(36)
	sum := sha256.Sum256([]byte(token))
	leak := Leak{"github", 2, fmt.Sprintf("%x", sum[:4])}
	if got := Leaks("\n" + token + " " + token + "\n" +
		encodings["base64"](encodings["hex"](token))); !slices.Equal(got,
		[]Leak{leak, {leak.Kind, 3, leak.Fingerprint}}) {
		t.Errorf("got %+v", got)
	}
}

func TestNoFalseAlarm(t *testing.T) {
	noise := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for name, text := range map[string]string{
		"words": "risk-assessment-of-the-whole-plan task-admin-create-a-new-project " +
			"helpdesk-admin-7d9f8b6c5d-x2k4q-worker xoxb-your-bot-token disk-" + strings.Repeat("0a",
			16) + " ASIAN_MARKETS_OPEN_EARLY " + `strings.HasPrefix(s, "-----BEGIN PRIVATE KEY-----")`,
		"noise": string(noise), "base64": base64.StdEncoding.EncodeToString(noise),
		"hex": encodings["hex"](string(noise[:1<<20])),
	} {
		if leaks := Leaks(text); len(leaks) > 0 {
			t.Errorf("%s: found %+v", name, leaks)
		}
	}
}

func TestNoFalseAlarmInTheStandardLibrary(t *testing.T) {
	testenv.Slow(t)
	root, err := exec.Command("go", "env", "GOROOT").Output()
	files := 0
	if err == nil {
		err = filepath.WalkDir(strings.TrimSpace(string(root))+"/src/", func(name string, entry fs.DirEntry,
			err error) error {
			if err != nil {
				return err
			}
			if entry.Type().IsRegular() && slices.Contains([]string{".go", ".s", ".c", ".h"}, filepath.Ext(name)) &&
				!strings.HasSuffix(name, "_test.go") {
				data, _ := os.ReadFile(name)
				files++
				if len(Leaks(string(data))) > 0 {
					t.Errorf("%s: found %+v", name, Leaks(string(data)))
				}
			}
			return nil
		})
	}
	if err != nil || files < 1000 {
		t.Errorf("read %d files: %v", files, err)
	}
}

func FuzzScan(f *testing.F) {
	for _, token := range tokens {
		f.Add(encodings["base64 URL"](token[1]))
	}
	f.Fuzz(func(t *testing.T, text string) {
		lines := strings.Count(text, "\n") + 2
		leaks := Leaks(text + "\n ghp_" + made(36))
		if !slices.ContainsFunc(leaks, func(leak Leak) bool { return leak.Kind == "github" && leak.Line == lines }) {
			t.Errorf("found %+v", leaks)
		}
	})
}
