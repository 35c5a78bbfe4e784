package layout

import (
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/test/testenv"
)

// planWith plans the workspace ws of a tree, whose home is home. In environ, ~ stands for that home.
func planWith(t *testing.T, root string, shape Shape, secrets Secrets, environ ...string) *Plan {
	t.Helper()
	host := config.Host{Dir: root + "/ws", Home: root + "/home"}
	for _, pair := range environ {
		host.Environ = append(host.Environ, strings.ReplaceAll(pair, "~", host.Home))
	}
	loaded, err := config.Load(host, "", "", "")
	if err != nil {
		t.Fatal(err)
	}
	plan, err := New(loaded, shape, secrets)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestOrdinaryValuesPass(t *testing.T) {
	ordinary := []string{
		"CI=true", "NO_COLOR=", "TZ=:/etc/localtime", "LANGUAGE=de:en", "LC_ALL=C.UTF-8", "DEBUG=app:*,-app:db",
		"LS_COLORS=rs=0:di=01;34:*.key=00;90:*.tar=01;31", "GIT_AUTHOR_DATE=@1700000000 +0100", "EMAIL=me@a.test",
		"RUST_LOG=info,hyper=warn", "RUST_LOG=app::auth=debug", "CFLAGS=-O2 -DNDEBUG -I/opt/x/include",
		"GOFLAGS=-mod=mod -tags=a,b", "LESS=-FRX", "CUDA_VISIBLE_DEVICES=GPU-8932f937-d72c-4106-c12f-20bd9faed9f6",
	}
	pairs, withheld := Ambient(append([]string{"OTHER=1", "=", "C=1", "CI CC=1"}, ordinary...))
	if !slices.Equal(pairs, ordinary) {
		t.Errorf("passed %q, and withheld %q", pairs, withheld)
	}
}

func TestMakesOwnAdditionsAreDropped(t *testing.T) {
	for given, want := range map[string]string{
		"-j8": "-j8", "ks -j4 --jobserver-auth=3,4": "ks -j4", " -j2 --jobserver-auth=fifo:/tmp/GMfifo1 -- A=b": "-j2",
		"-- A=b": "",
	} {
		if got := makeOptions(given); got != want {
			t.Errorf("%q: got %q, want %q", given, got, want)
		}
	}
}

func TestAnImageGetsNoneOfTheHostsPrograms(t *testing.T) {
	plan := planWith(t, testenv.Tree(t, map[string]string{"ws/a": ""}), Shape{Image: true}, Secrets{})
	env := plan.Variables([]string{"CI=1", "PAGER=cat", "GIT_EDITOR=true", "SHELL=/bin/bash", "EDITOR=vi", "CC=gcc"})
	got := env["CI"] + env["PAGER"] + env["GIT_EDITOR"] + env["SHELL"] + env["EDITOR"] + env["CC"]
	if got != "1cattrue" {
		t.Errorf("got %q", got)
	}
}

func TestTheManualListsEachAmbientVariable(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, list := range []string{preferenceVariables, programVariables, optionVariables, compilerVariables} {
		for name := range strings.FieldsSeq(list) {
			if !strings.Contains(string(manual), "`"+name+"`") {
				t.Errorf("%s is missing", name)
			}
		}
	}
}

// checkAmbient holds that another variable's secret never passes, whatever is around it.
func checkAmbient(t rapid.TB, name, before, after string) {
	const secret = "hunter2hunter2"
	pairs, _ := Ambient([]string{name + "=" + before + secret + after, "MY_TOKEN=" + secret})
	if strings.Contains(strings.Join(pairs, " "), secret) {
		t.Fatalf("passed %q", pairs)
	}
}

func TestNoAmbientVariablePassesASecret(t *testing.T) {
	names := strings.Fields(preferenceVariables + " " + programVariables + " " + optionVariables)
	around := rapid.SampledFrom([]string{"", " ", "-DX=", " -- ", "'", "--jobserver-auth=", "\n"})
	testenv.Check(t, func(t *rapid.T) {
		checkAmbient(t, rapid.SampledFrom(names).Draw(t, "name"), around.Draw(t, "before"), around.Draw(t, "after"))
	})
}

func FuzzAmbient(f *testing.F) {
	f.Add("-j4 ", " -- A=b")
	f.Fuzz(func(t *testing.T, before, after string) { checkAmbient(t, "MAKEFLAGS", before, after) })
}
