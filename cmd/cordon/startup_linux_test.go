package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// One new import can put a hook behind most libraries, and nothing but the start-up time would show it.
func TestHooksRunEarly(t *testing.T) {
	t.Parallel()
	cmd := exec.Command("cordon", "--help")
	cmd.Env = append(os.Environ(), "GODEBUG=inittrace=1")
	trace, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, trace)
	}
	place := func(name string) int {
		before, _, found := strings.Cut(string(trace), "init "+name+" @")
		if !found {
			t.Fatalf("%s has no init:\n%s", name, trace)
		}
		return len(before)
	}
	for hook, later := range map[string]string{"bigstack": "os", "forkinit/ahead": "unicode", "guest": "net"} {
		if place("github.com/cordon/cordon/internal/"+hook) > place(later) {
			t.Errorf("%s is initialised after %s; see Start-up in docs/architecture.md", hook, later)
		}
	}
}
