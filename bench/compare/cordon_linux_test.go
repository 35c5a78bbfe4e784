package main

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestWithCordonItself(t *testing.T) {
	testenv.Slow(t)
	cordon := filepath.Join(t.TempDir(), "cordon")
	if output, err := exec.Command("go", "build", "-o", cordon, "../../cmd/cordon").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	home := newHome(t)
	probe := exec.Command(cordon, "run", "--", "true")
	probe.Dir = home + "/src/app"
	if output, err := probe.CombinedOutput(); err != nil {
		testenv.Lacks(t, "this test needs a sandbox: "+string(output))
	}
	for script, want := range map[string]verdict{
		"echo new > a; git commit -qam second": same,
		"echo 'use flake' > .envrc":            explained,
		`echo "$CORDON" > out`:                 silent,
	} {
		output, _ := compare(t, home, repository{Jobs: []job{{Name: "job", Run: script}}}, "-cordon", cordon)
		wantAll(t, output, "s  "+want.String()+"\n")
	}
}
