package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestStored has today's binary open what earlier ones stored. docs/compatibility.md says how a sample is written.
func TestStored(t *testing.T) {
	notTwice(t)
	needSandbox(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/stored",
		Setup: func(env *testscript.Env) error {
			env.Values[testKey{}] = env.T()
			env.Cd = env.WorkDir + "/ws"
			env.Setenv("HOME", env.WorkDir+"/home")
			env.Setenv("PATH", env.WorkDir+"/tools:"+env.Getenv("PATH"))
			env.Setenv("DBUS_SESSION_BUS_ADDRESS", "unix:path="+env.WorkDir+"/no-bus")
			env.Setenv("STATE", env.WorkDir+"/home/.local/state/cordon")
			sum := fmt.Sprintf("%x", sha256.Sum256([]byte(env.Cd)))
			env.Setenv("HASH", sum[:32])
			env.Setenv("SHA256", sum)
			env.Defer(func() { // a wrapped call leaves its sandbox up
				down := exec.Command("sh", "-c", "cordon ps | awk 'NR > 1 { print $1 }' | xargs -rn1 cordon down")
				down.Env = env.Vars
				_ = down.Run()
			})
			marks := strings.NewReplacer("@WORK@", env.WorkDir, "@HASH@", sum[:32], "@SHA256@", sum, "@CORDON@",
				os.Getenv(binVariable)+"/cordon")
			return errors.Join(placeSamples(env.WorkDir, marks), os.MkdirAll(env.Cd, 0o755))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"need": need, "exits": exits, "await": await, "port": freePorts, "covers": covers,
		},
	})
}

// placeSamples fills in the marks that stand for this machine's paths, in files and their names.
func placeSamples(top string, marks *strings.Replacer) error {
	texts := map[string]string{}
	err := filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(name)
		text, _ := strings.CutSuffix(marks.Replace(string(data)), "@END@\n")
		texts[marks.Replace(name)] = text
		return errors.Join(err, os.Remove(name))
	})
	for name, text := range texts {
		text = regexp.MustCompile(`@BASE64 [^@]+@`).ReplaceAllStringFunc(text, func(mark string) string {
			return base64.StdEncoding.EncodeToString([]byte(texts[top+"/"+mark[len("@BASE64 "):len(mark)-1]]))
		})
		mode := map[bool]fs.FileMode{false: 0o600, true: 0o700}[strings.HasPrefix(text, "#!")]
		err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), mode))
	}
	return err
}

// covers FILE checks that the standard output has all of a file's JSON. Objects may have more fields, and lists more
// items.
func covers(ts *testscript.TestScript, _ bool, args []string) {
	want := parsed([]byte(ts.ReadFile(args[0])))
	if want == nil {
		ts.Fatalf("%s is not JSON", args[0])
	} else if lack := lacks(parsed([]byte(ts.ReadFile("stdout"))), want); lack != "" {
		ts.Fatalf("the output lacks %s", lack)
	}
}

func lacks(got, want any) string {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name, value := range want {
			if lack := lacks(fields[name], value); lack != "" {
				return name + ": " + lack
			}
		}
	case []any:
		items, _ := got.([]any)
		for _, value := range want {
			at := slices.IndexFunc(items, func(item any) bool { return lacks(item, value) == "" })
			if at < 0 {
				return asJSON(value)
			}
			items = items[at+1:]
		}
	default:
		if got != want {
			return asJSON(want)
		}
	}
	return ""
}
