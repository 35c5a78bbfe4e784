package layout

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestWithoutLoginsHidesAnyPassword(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		password := rapid.StringMatching(`Z[A-Za-z0-9%@:._-]{0,30}`).Draw(t, "password")
		form := rapid.SampledFrom([]string{
			`{"key":"tarball:git+https://ada:%s@host/x"}`, "\turl = http://:%s@host\n",
			`  "reference": "https://a:%s@h",`,
		}).Draw(t, "form")
		if shown := withoutLogins(fmt.Appendf(nil, form, password)); bytes.Contains(shown, []byte("Z")) {
			t.Fatalf("%s", shown)
		}
	})
}

func TestWithoutLoginsSparesTheRest(t *testing.T) {
	for _, text := range []string{
		`{"url":"https://example.test","email":"ada@example.test"}`, `"git+ssh://git@example.test:ada/x.git"`,
		`"https://example.test:8443/@scope/x"`, `  "readme": "mongodb://user:password@host"`,
	} {
		if shown := withoutLogins([]byte(text)); string(shown) != text {
			t.Errorf("%s became %s", text, shown)
		}
	}
}

func FuzzWithoutLogins(f *testing.F) {
	f.Add([]byte(`"https://ada:secret@host/x"`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if shown := withoutLogins(text); len(shown) != len(text) || !bytes.Equal(withoutLogins(shown), shown) {
			t.Fatalf("%q became %q", text, shown)
		}
	})
}

func TestLoginInName(t *testing.T) {
	for name, want := range map[string]bool{
		"v10/git+https+++ada+secret@example.test+x.git": true, "v10/http+++token@127.0.0.1+8099+x.tgz": true,
		"https:/ada:secret@example.test": true, "https:/example.test": false,
		"v10/https+++example.test+vite@1234": false, "v10/https+++example.test+@scope+x.tgz": false,
		"v10/git+ssh+++git@example.test+x.git": false,
	} {
		if got := loginInName.MatchString(name); got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestRememberedScanFindsNewLogins(t *testing.T) {
	part := toolPart{path: hostfs.Resolve(t.TempDir()).Path, toolFolder: toolFolder{urlFiles: "*"}}
	file := t.TempDir() + "/scan"
	write := func(name, text string) {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	check := func(want ...string) {
		t.Helper()
		if got := scanForLogins(part, file, time.Now().Add(time.Hour)); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	for i := range worthRemembering {
		write(fmt.Sprint(part.path, "/", i), "https://example.test")
	}
	write(part.path+"/a", "https://ada:secret@example.test")
	check("a")

	// An unchanged cache is not read again.
	changed := hostfs.Lstat(part.path).Changed
	write(file, fmt.Sprintf(`{"changed":%d,"settled":true,"found":["a","remembered"]}`, changed))
	check("a", "remembered")

	for hostfs.Lstat(part.path).Changed == changed {
		_ = os.Remove(part.path + "/b")
		write(part.path+"/b", "https://ada:secret@example.test")
	}
	check("a", "b")
	write(file, `{"changed":`)
	check("a", "b")
}
