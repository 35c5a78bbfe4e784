// Package testenv tells tests what this machine has.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Reporter is the part of a test that can stop it.
type Reporter interface {
	Skip(args ...any)
	Fatal(args ...any)
}

// Lacks skips the test, except in CI, which must have everything.
func Lacks(t Reporter, reason string) {
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Slow skips the test unless CORDON_TEST_SLOW is set, as it is in CI.
func Slow(t Reporter) {
	if !WantsSlow() {
		t.Skip("this test is slow; set CORDON_TEST_SLOW=1 to run it")
	}
}

// WantsSlow reports whether the slow tests are to run too.
func WantsSlow() bool { return os.Getenv("CORDON_TEST_SLOW") != "" }

// Need stops the test unless each program is on PATH.
func Need(t Reporter, programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Lacks(t, "this test needs "+program)
		}
	}
}

// Tree makes a temporary folder that holds files, and returns its real path.
// A name that ends in / is a folder, and content that starts with -> is a link's target.
func Tree(t testing.TB, files map[string]string) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	for name, content := range files {
		if err != nil {
			break
		}
		full := root + "/" + name
		switch err = os.MkdirAll(filepath.Dir(full), 0o755); {
		case err != nil || name[len(name)-1] == '/':
		case len(content) > 2 && content[:2] == "->":
			err = os.Symlink(content[2:], full)
		default:
			err = os.WriteFile(full, []byte(content), 0o755)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return root
}

// Shell runs a script in dir, with a git identity and none of the user's settings.
func Shell(t interface{ Fatal(...any) }, dir, script string) string {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir,
		"GIT_AUTHOR_NAME=t", "GIT_AUTHOR_EMAIL=t@example.test", "GIT_COMMITTER_NAME=t",
		"GIT_COMMITTER_EMAIL=t@example.test",
	}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatal(script, ": ", err, ": ", string(output))
	}
	return string(output)
}
