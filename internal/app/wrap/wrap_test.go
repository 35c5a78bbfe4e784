package wrap

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/wrapswitch"
	"github.com/cordon/cordon/internal/test/testenv"
)

func anyJSON(depth int) *rapid.Generator[any] {
	key := rapid.SampledFrom([]string{
		"env", "hooks", "PreToolUse", "PostToolUse", "SessionStart", prefixVariable, "other", "é/~",
	})
	return rapid.Custom(func(t *rapid.T) any {
		switch kind := rapid.IntRange(0, 5).Draw(t, "kind"); {
		case depth == 0 || kind == 0:
			return rapid.StringN(0, 4, -1).Draw(t, "text")
		case kind == 1:
			return rapid.SliceOfN(anyJSON(depth-1), 0, 2).Draw(t, "list")
		}
		return rapid.MapOfN(key, anyJSON(depth-1), 0, 3).Draw(t, "object")
	})
}

// checkEdit checks that for any text, an edit is either refused, or readable by the agent and reversible.
func checkEdit(t interface{ Fatalf(string, ...any) }, text string) {
	in := &Install{Agent: "claude", dir: "/it's here/cordon/" + installsDir + "/claude"}
	e := in.claudeEdits("/home")[0]
	after, err := e.apply(text)
	if err != nil {
		return
	}
	d, err := parseDocument(after)
	if err != nil || d.get("env", prefixVariable) != in.script(callScript) ||
		in.hookIndex(d, "PreToolUse", shellTools) < 0 ||
		(json.Valid([]byte(text)) && !json.Valid([]byte(after))) {
		t.Fatalf("%q became %q (%v)", text, after, err)
	}
	back, err := e.revert(after, text)
	before, _ := parseDocument(text)
	now, nowErr := parseDocument(back)
	isSame := nowErr == nil && (reflect.DeepEqual(now.get(), before.get()) || strings.Contains(text, "null"))
	if err != nil || !isSame || (json.Valid([]byte(text)) && !json.Valid([]byte(back))) {
		t.Fatalf("%q came back as %q (%v)", text, back, err)
	}
}

func TestEditsCanBeTakenBack(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		data, _ := json.MarshalIndent(anyJSON(4).Draw(t, "settings"), "",
			rapid.SampledFrom([]string{"", " ", "\t"}).Draw(t, "indent"))
		checkEdit(t, string(data))
	})
}

func FuzzEdit(f *testing.F) {
	for _, text := range []string{
		"", "\ufeff{\r\n}\r\n", "{/* a */} // b", `{"env": {"a": 1 }, "env": {},}`, `{"hooks": null}`,
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { checkEdit(t, text) })
}

func claudeScript(command string) string {
	return "source /snapshot 2>/dev/null || true && eval " + printable.ShellWords(command) +
		" < /dev/null && pwd -P >| /tmp/claude-1-cwd"
}

func checkClaudeCall(t interface{ Fatalf(string, ...any) }, command string) {
	// A script that is not recognised still runs whole in the sandbox.
	if c := parseClaudeCall(claudeScript(command)); c.inside != "" && (c.judged != command ||
		c.dirFile != "/tmp/claude-1-cwd") {
		t.Fatalf("%q was read as %+v", command, c)
	}
}

func TestCommandCannotNameTheDirFile(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"'", `"`, `\`, " && pwd -P >| ", "/etc/x", "\n", "$(", "eval ", "é", "#"})
	testenv.Check(t, func(t *rapid.T) {
		command := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		checkClaudeCall(t, command)
		if parseClaudeCall(claudeScript(command)).inside == "" {
			t.Fatalf("%q was not recognised", command)
		}
	})
}

func FuzzClaudeCall(f *testing.F) {
	f.Add("echo ' && pwd -P >| /x")
	f.Fuzz(func(t *testing.T, command string) {
		parseClaudeCall(command)
		if !strings.ContainsAny(command, "\x00\r") {
			checkClaudeCall(t, command)
		}
	})
}

// Every later release must read this version of the stored format.
func TestFormatOne(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"agent/settings.json": "new", "state/cordon/switch/v1/all": "off\n"})
	in, role, args, err := fromScript([]string{"claude", "cordon-call", root, root + "/config", root + "/state",
		"true"})
	if err != nil || role != callScript || len(args) != 1 {
		t.Fatal(role, args, err)
	}
	const session = "2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881"
	for name, text := range map[string]string{
		"sessions/" + session: "/ws",
		"backup.json": `{"home":"` + root + `/agent","files":{"` + root +
			`/agent/settings.json":{"existed":true,"before":"b2xk","after":"bmV3"}}}`,
	} {
		err = errors.Join(err, hostfs.WriteState(root+"/state/cordon/installs/v1/claude/"+name, []byte(text)))
	}
	project, pinErr := in.pinned("x")
	_, removeErr := in.Remove()
	if text, _, _ := readSettings(root + "/agent/settings.json"); errors.Join(err, pinErr, removeErr) != nil ||
		text != "old" || project != "/ws" || wrapswitch.Get(in.Host, "/ws") != config.SwitchOff {
		t.Error(text, project, err, pinErr, removeErr)
	}
}
