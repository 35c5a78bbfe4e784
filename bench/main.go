// Command bench measures Cordon against its targets: start-up beside bubblewrap and srt, the gateway and the write
// guard beside the plain command, the cost of undo, and the speed of the filters and gates.
//
// Start at bench.run, which calls one method for each benchmark. docs/benchmarks.md describes how they measure.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

func main() {
	if len(os.Args) == 4 && os.Args[1] == clientVerb {
		exitOn(runClient(os.Args[2], os.Args[3]))
		return
	}
	if len(os.Args) == 3 && os.Args[1] == requestVerb {
		exitOn(runRequests(os.Args[2]))
		return
	}
	cordon := flag.String("cordon", "", "the binary to measure (default: build ./cmd/cordon)")
	rounds := flag.Int("rounds", 300, "start-ups of each program in each workspace; slower things get a twentieth")
	only := flag.String("only", "", "run only this: start-up, search, agents, backends, network, credential, "+
		"leaks, gates, warm, serve, cooldown, kubernetes, git, tar, go, npm, scale or undo")
	podImage := flag.String("pod-image", "",
		"also measure the kubernetes backend, with this image, on the cluster of kubectl's context")
	flag.Parse()
	b := &bench{cordon: *cordon, rounds: *rounds, only: *only, podImage: *podImage}
	exitOn(b.run())
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

type bench struct {
	cordon, scratch, only, podImage string
	rounds                          int
	missed                          error
}

func (b *bench) wants(name string) bool { return b.only == "" || b.only == name }

func (b *bench) run() (err error) {
	// The scratch folder is not in /tmp, where few people's projects are, and which may be in memory.
	home, err := os.UserHomeDir()
	if err == nil {
		b.scratch, err = os.MkdirTemp(home, "cordon-bench")
	}
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)
	if b.cordon == "" {
		b.cordon = filepath.Join(b.scratch, "cordon")
		if err := command(".", "env", "CGO_ENABLED=0", "go", "build", "-o", b.cordon, "./cmd/cordon"); err != nil {
			return err
		}
	}
	config, _ := os.UserConfigDir()
	err = errors.Join(
		os.Mkdir(b.scratch+"/config", 0o700),
		os.Symlink(config+"/containers", b.scratch+"/config/containers"),
		os.Setenv("XDG_STATE_HOME", b.scratch+"/state"),
		os.Setenv("XDG_CONFIG_HOME", b.scratch+"/config"),
	)
	if err != nil {
		return err
	}
	for _, part := range []struct {
		name string
		run  func() error
	}{
		{"start-up", b.startUp}, {"search", b.search}, {"agents", b.agents},
		{"backends", b.backends}, {"network", b.network}, {"credential", b.credential},
		{"leaks", b.leaks}, {"gates", b.gates}, {"warm", b.warm}, {"serve", b.serve}, {"cooldown", b.cooldown},
		{"kubernetes", b.kubernetes},
	} {
		if b.wants(part.name) {
			err = errors.Join(err, part.run())
		}
	}
	err = errors.Join(err, b.guard())
	// Undo comes last, as it leaves the disk busy.
	if b.wants("undo") {
		err = errors.Join(err, b.undo())
	}
	return errors.Join(err, b.missed)
}

func command(dir string, argv ...string) error {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, output)
	}
	return nil
}

// subject is one command in one workspace.
type subject struct {
	dir   string
	argv  []string
	reset string // a shell command that runs before it, untimed
	every int    // it runs in one round of this many
	times []time.Duration
}

// measure times the subjects in turn, so that a slow spell of the machine affects them alike. One untimed round
// comes first, to warm the caches.
func measure(rounds int, subjects ...*subject) error {
	// The kernel frees namespaces after their process has gone. The pause keeps
	// that work out of the next subject's time.
	const settle = 30 * time.Millisecond
	for round := -1; round < rounds; round++ {
		for _, s := range subjects {
			if round >= 0 && round%s.every != 0 {
				continue
			}
			if s.reset != "" {
				if err := command(s.dir, "sh", "-ec", s.reset); err != nil {
					return err
				}
			}
			time.Sleep(settle)
			start := time.Now()
			if err := command(s.dir, s.argv...); err != nil {
				return err
			}
			if round >= 0 {
				s.times = append(s.times, time.Since(start))
			}
		}
	}
	return nil
}

// median is in milliseconds.
func (s *subject) median() float64 {
	return median(s.times).Seconds() * 1000
}

func median[T cmp.Ordered](samples []T) T {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func (b *bench) atMost(label string, value, target float64) {
	b.check(label, value, value <= target, "<=", target)
}

func (b *bench) check(label string, value float64, met bool, relation string, target float64) {
	verdict := "met"
	if !met {
		verdict = "MISSED"
		b.missed = errors.New("a target was missed")
	}
	fmt.Printf("%-44s %6.2f  target %-2s %-5v %s\n", label, value, relation, target, verdict)
}
