package resumeline

import (
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestWhichValuesAreRepeated(t *testing.T) {
	for setting, isKept := range map[string]bool{
		"NODE_ENV=production": true, "AWS_REGION=us-east-1": true, "DEBUG=1": true, "USE_AUTH=false": true,
		"ANTHROPIC_BASE_URL=http://localhost:8099/v1": true, "ANTHROPIC_MODEL=claude-sonnet-4-5-20250929": true,
		"JAVA_HOME=/opt/Java/21": true, "API_KEY=secret:work": true, "EMPTY=": true,
		"API_KEY=word": false, "X=hunter2": false, "X=Swordfish": false, "X=postgres://me:word@db/app": false,
		"X=https://a.test/?key=word": false, "X=https://a.test/hook/T0a9XkQ2zLm": false, "X=12345678": false,
	} {
		run := Run{Flags: []Flag{{Name: "env", Value: setting}}, Getenv: func(string) string { return "" }}
		lines := run.Lines()
		name, _, _ := strings.Cut(setting, "=")
		want := "--env " + map[bool]string{true: setting, false: name}[isKept] + " --"
		if lines[1] != want || strings.Contains(lines[0], "export "+name) == isKept {
			t.Errorf("%s: got %q, want %q", setting, lines, want)
		}
	}
}

func TestNoArgumentRepeatsASecret(t *testing.T) {
	run := Run{
		Verb:  []string{"cordon", "claude"},
		Flags: []Flag{{Name: "env", Value: "TOKEN=made-up"}, {Name: "gpu", Value: "false", IsSwitch: true}},
		Args:  []string{"--settings", "a=made-up,b=ghp_" + strings.Repeat("a1B2c3", 6)},
		Getenv: func(name string) string {
			return map[string]string{"TOKEN": "made-up"}[name]
		},
	}
	want := []string{
		"cordon: to resume this session in the sandbox, fill in each SECRET, then run:",
		"cordon claude --env TOKEN --gpu=false -- --settings a=SECRET,b=SECRET",
	}
	if got := run.Lines(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAShellReadsTheSameWords(t *testing.T) {
	testenv.Need(t, "bash")
	parts := []string{"a", " ", "'", `"`, `\`, "\n", "\x1b", "$(id)", "*", "é", "\xff", "!", "=", "~", "\u202e", "1"}
	random := rand.New(rand.NewPCG(1, 2))
	words := []string{"--"}
	for range 300 {
		word := ""
		for range random.IntN(6) {
			word += parts[random.IntN(len(parts))]
		}
		words = append(words, word)
	}
	line := Run{Verb: []string{"printf", `%s\0`}, Args: words[1:]}.Lines()[1]
	output, err := exec.Command("bash", "-c", printable.Line(line)).Output()
	if err != nil || string(output) != strings.Join(words, "\x00")+"\x00" {
		t.Errorf("%s gave %q: %v", line, output, err)
	}
}
