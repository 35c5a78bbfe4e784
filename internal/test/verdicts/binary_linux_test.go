package verdicts

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

// TestBinary runs the table through real sandboxes. CORDON_TEST_BINARY may name another build to compare with.
func TestBinary(t *testing.T) {
	testenv.Slow(t)
	binary := os.Getenv("CORDON_TEST_BINARY")
	if binary == "" {
		binary = t.TempDir() + "/cordon"
		if out, err := exec.Command("go", "build", "-o", binary, "../../../cmd/cordon").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	with := func(guard string) func(*testing.T, *Site) {
		return func(t *testing.T, s *Site) {
			settings := "[filesystem]\nguard = " + guard + "\n"
			arguments := []string{"run", "--config", s.Root + "/settings.toml"}
			for _, setting := range s.Policy {
				if strings.HasPrefix(setting, "workspace_writable=") {
					settings += setting + "\n"
					continue
				}
				key, value, _ := strings.Cut(setting, "=")
				arguments = append(arguments, "--"+strings.ReplaceAll(key, "_", "-"), value)
			}
			if err := os.WriteFile(s.Root+"/settings.toml", []byte(settings), 0o644); err != nil {
				t.Fatal(err)
			}
			// The last command tells a refused step from a sandbox that did not start.
			cmd := exec.Command(binary, append(arguments, "--", "sh", "-c", s.Script+"; exit 7")...)
			cmd.Dir = s.Workspace
			cmd.Env = []string{"HOME=" + s.Home, "PATH=" + os.Getenv("PATH")}
			out, _ := cmd.CombinedOutput()
			if cmd.ProcessState.ExitCode() != 7 {
				t.Fatalf("the command did not run: %s", out)
			}
		}
	}
	t.Run("guard", func(t *testing.T) { Run(t, Guard, with("true")) })
	t.Run("sweep", func(t *testing.T) { Run(t, Sweep, with("false")) })
}
