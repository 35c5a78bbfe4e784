// Command bench measures Cordon's start-up beside bubblewrap's and srt's.
// docs/benchmarks.md describes the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"
)

// The targets.
const (
	mostOverBubblewrap = 1.5
	leastUnderSrt      = 40
	mostOverEmpty      = 1.1
	mostResidentMiB    = 25
)

const manyFiles = 100_000

func main() {
	cordon := flag.String("cordon", "", "the binary to measure (default: build ./cmd/cordon)")
	rounds := flag.Int("rounds", 300, "runs of each program in each workspace; srt gets a twentieth")
	flag.Parse()
	if err := run(*cordon, *rounds); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// subject is one command in one workspace.
type subject struct {
	dir   string
	argv  []string
	every int // it runs in one round of this many
	times []time.Duration
}

type workspace struct {
	name                    string
	cordon, bubblewrap, srt *subject
}

func run(cordon string, rounds int) error {
	scratch, err := os.MkdirTemp("", "cordon-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if cordon == "" {
		cordon = filepath.Join(scratch, "cordon")
		build := exec.Command("go", "build", "-o", cordon, "./cmd/cordon")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		if err := build.Run(); err != nil {
			return err
		}
	}
	if err := errors.Join(os.Setenv("XDG_STATE_HOME", scratch+"/state"), os.Setenv("XDG_CONFIG_HOME", scratch+"/config")); err != nil {
		return err
	}
	empty, err := newWorkspace(scratch, cordon, 0)
	if err != nil {
		return err
	}
	large, err := newWorkspace(scratch, cordon, manyFiles)
	if err != nil {
		return err
	}
	if err := measure(rounds, empty.cordon, empty.bubblewrap, large.cordon, large.bubblewrap, empty.srt, large.srt); err != nil {
		return err
	}
	resident, err := residentMiB(cordon, large.cordon.dir)
	if err != nil {
		return err
	}
	return report(empty, large, resident)
}

func newWorkspace(scratch, cordon string, files int) (*workspace, error) {
	dir := filepath.Join(scratch, "files-"+strconv.Itoa(files))
	settings := dir + ".json"
	err := errors.Join(exec.Command("git", "init", "-q", dir).Run(), os.WriteFile(settings, []byte(`{
		"network": {"allowedDomains": ["example.com"], "deniedDomains": []},
		"filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`), 0o600))
	for i := 0; i < files && err == nil; i++ {
		folder := filepath.Join(dir, strconv.Itoa(i/10_000), strconv.Itoa(i/100))
		err = errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, strconv.Itoa(i)), nil, 0o600))
	}
	return &workspace{
		name:   strconv.Itoa(files) + " files",
		cordon: &subject{dir: dir, every: 1, argv: []string{cordon, "run", "--allow", "example.com", "--", "true"}},
		bubblewrap: &subject{dir: dir, every: 1, argv: []string{
			"bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--ro-bind", "/", "/",
			"--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--bind", dir, dir, "--", "true",
		}},
		srt: &subject{dir: dir, every: 20, argv: []string{"srt", "-s", settings, "-c", "true"}},
	}, err
}

// measure runs the subjects in turn, so that a slow spell of the machine hits them alike.
func measure(rounds int, subjects ...*subject) error {
	// The kernel frees namespaces after their process has gone. The pause keeps
	// that work out of the next subject's time.
	const settle = 30 * time.Millisecond
	for round := -1; round < rounds; round++ {
		for _, s := range subjects {
			if round >= 0 && round%s.every != 0 {
				continue
			}
			cmd := exec.Command(s.argv[0], s.argv[1:]...)
			cmd.Dir = s.dir
			time.Sleep(settle)
			start := time.Now()
			if output, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%s: %w: %s", s.argv[0], err, output)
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
	return slices.Sorted(slices.Values(s.times))[len(s.times)/2].Seconds() * 1000
}

func report(empty, large *workspace, resident float64) error {
	var missed error
	check := func(label string, value float64, met bool, target string) {
		verdict := "met"
		if !met {
			verdict, missed = "MISSED", errors.New("a target was missed")
		}
		fmt.Printf("%-42s %6.2f  target %-6s %s\n", label, value, target, verdict)
	}
	for _, w := range []*workspace{empty, large} {
		fmt.Printf("%s: cordon %.2f ms, bubblewrap %.2f ms, srt %.0f ms\n", w.name, w.cordon.median(), w.bubblewrap.median(), w.srt.median())
	}
	for _, w := range []*workspace{empty, large} {
		over, under := w.cordon.median()/w.bubblewrap.median(), w.srt.median()/w.cordon.median()
		check("cordon / bubblewrap, "+w.name, over, over <= mostOverBubblewrap, fmt.Sprint("<= ", mostOverBubblewrap))
		check("srt / cordon, "+w.name, under, under >= leastUnderSrt, fmt.Sprint(">= ", leastUnderSrt))
	}
	growth := large.cordon.median() / empty.cordon.median()
	check("cordon, "+large.name+" / "+empty.name, growth, growth <= mostOverEmpty, fmt.Sprint("<= ", mostOverEmpty))
	check("resident MiB, supervisor and init", resident, resident < mostResidentMiB, fmt.Sprint("< ", mostResidentMiB))
	return missed
}
