package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const mostOverBare = 1.2

// backends times a start on each backend that works here, beside the bare program that the backend runs.
func (b *bench) backends() error {
	dir := filepath.Join(b.scratch, "backends")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	for _, backend := range []struct {
		name, bare string
		every      int
	}{
		{"native", "", 1}, {"bwrap", "", 1}, {"landlock", "", 1},
		{"gvisor", "runsc --rootless --network=none --ignore-cgroups do true", 5},
		{"podman", "podman run --rm --pull=never --network=none --userns=keep-id localhost/cordon:latest true", 5},
		{"microvm", "", 60},
	} {
		argv := []string{b.cordon, "run", "--backend", backend.name, "--allow", "example.com", "--", "true"}
		subjects := []*subject{{dir: dir, every: 1, argv: argv}}
		// The bare program goes first: with no image, Cordon would fetch and build one.
		if err := command(dir, "sh", "-c", backend.bare); err != nil {
			fmt.Printf("%s: left out: %v\n", backend.name, err)
			continue
		}
		probe := exec.Command(b.cordon, "run", "--backend", backend.name, "--workspace", dir, "true")
		if output, err := probe.CombinedOutput(); err != nil {
			fmt.Printf("%s: left out: %s", backend.name, output)
			continue
		}
		if backend.bare != "" {
			// Podman goes on removing a container after Cordon has returned.
			bare := &subject{dir: dir, every: 1, argv: strings.Fields(backend.bare), reset: "sleep 0.3"}
			subjects = append(subjects, bare)
			subjects[0].reset = subjects[1].reset
		}
		if err := measure(max(b.rounds/backend.every, 1), subjects...); err != nil {
			return err
		}
		fmt.Printf("%s: %.1f ms\n", backend.name, subjects[0].median())
		if backend.bare != "" {
			label := fmt.Sprintf("cordon / bare %s, of %.0f ms", subjects[1].argv[0], subjects[1].median())
			b.atMost(label, subjects[0].median()/subjects[1].median(), mostOverBare)
		}
	}
	return nil
}
