package login

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/zalando/go-keyring"

	"github.com/cordon/cordon/internal/test/testenv"
)

// The test runs itself again, with a bus and a keyring of its own.
func TestALoginInTheKeyring(t *testing.T) {
	const inside = "CORDON_TEST_HAS_KEYRING"
	if os.Getenv(inside) == "" {
		testenv.Need(t, "dbus-run-session", "gnome-keyring-daemon")
		const script = `printf word | gnome-keyring-daemon --unlock --components=secrets >/dev/null; exec "$@"`
		run := exec.Command("dbus-run-session", "--", "sh", "-c", script, "sh", os.Args[0], "-test.run=^"+t.Name()+"$")
		home := t.TempDir()
		run.Env = []string{inside + "=1", "PATH=" + os.Getenv("PATH"), "HOME=" + home, "XDG_RUNTIME_DIR=" + home}
		if output, err := run.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return
	}
	home := testenv.Tree(t, map[string]string{".agent/auth.json": `{"user": "ada"}`})
	k := sampleKind()
	k.Keyring = Keyring{Service: "agent", Account: "cli|{user}"}
	check(t, keyring.Set("agent", "cli|ada", sampleFile))
	wantToken(t, find(t, home, k), &issuer{}, "", "access-1")
	text, err := keyring.Get("agent", "cli|ada")
	if !strings.Contains(text, "refresh-1") || read(home+"/.agent/auth.json") != `{"user": "ada"}` {
		t.Errorf("the keyring has %s (%v)", text, err)
	}

	// The item may be the bare token, and the file may say whose it is.
	k.At = "tokens.{user}"
	check(t, keyring.Set("agent", "cli|ada", "bare"))
	wantToken(t, find(t, home, k), &issuer{}, "", "bare")
}
