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

func TestALoginIsFoundAnywhereInADatabase(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		const url, piece = "https://ada:secret@example.test/", 32 * longestLogin
		data := make([]byte, 3*piece)
		at := rapid.SampledFrom([]int{0, piece, 2*piece - longestLogin}).Draw(t, "border")
		at = max(at-rapid.IntRange(0, len(url)).Draw(t, "before"), 0)
		if holdsLogin(bytes.NewReader(data)) {
			t.Fatal("zeros hold a login")
		}
		end := at + copy(data[at:], url) + rapid.IntRange(0, piece).Draw(t, "after")
		if !holdsLogin(bytes.NewReader(data[:end])) {
			t.Fatalf("missed at %d", at)
		}
	})
}

func FuzzHoldsLogin(f *testing.F) {
	f.Add([]byte("\x00://a"), []byte("@\x01"))
	f.Fuzz(func(t *testing.T, before, after []byte) {
		data := slices.Concat(before, []byte("https://ada:secret@host/"), after)
		if !holdsLogin(bytes.NewReader(data)) {
			t.Fatalf("missed in %q", data)
		}
	})
}

func TestARememberedTreeIsSearchedAgainAfterAnyChange(t *testing.T) {
	dir := testenv.Tree(t, map[string]string{"a/b/old.record": "", "a/c/": ""})
	file := t.TempDir() + "/scan"
	scans := 0
	check := func(now time.Time, want ...string) {
		t.Helper()
		scan := func() (watched, found []string) {
			scans++
			return scanTree(dir, "*.record")
		}
		if got := remembered(dir, file, now, scan); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	check(time.Now())
	testenv.Shell(t, dir, "echo https://ada:secret@host > a/b/old.record")
	check(time.Now(), "a/b/old.record")
	testenv.Shell(t, dir, "cp a/b/old.record a/c/new.record")
	check(time.Now().Add(time.Hour), "a/b/old.record", "a/c/new.record")
	check(time.Now(), "a/b/old.record", "a/c/new.record")
	if scans != 3 {
		t.Errorf("it was searched %d times", scans)
	}
}
