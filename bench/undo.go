package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The targets.
const (
	mostForTenfold  = 12 // ten times the files, and a fifth for noise
	mostUndoMiB     = 128
	mostOverUnsaved = 1.1
)

const (
	savedDeletion   = "rm -rf"
	unsavedDeletion = "rm -rf, --no-undo"
)

// undoMode is a way in which runs are saved.
type undoMode struct {
	name    string
	isGuard bool
}

// undoSeries has what each step cost in the trials of one mode and size.
type undoSeries struct {
	undoMode
	files int
	steps []string // in the order that they ran
	usage map[string][]usage
	// idle has runs that change nothing: after the deletion, where nothing is saved, and with --no-undo.
	idle []*subject
}

func (b *bench) undo() error {
	for _, mode := range []undoMode{{"guard", true}, {"checkpoint", false}} {
		few := &undoSeries{undoMode: mode, files: workFiles, usage: map[string][]usage{}}
		many := &undoSeries{undoMode: mode, files: 10 * workFiles, usage: map[string][]usage{}}
		// A large trial takes a minute. The small ones, which noise moves more, go on both sides of it.
		for _, series := range slices.Repeat([]*undoSeries{few, many, few, few}, max(b.rounds/300, 1)) {
			if err := b.undoTrial(series); err != nil {
				return fmt.Errorf("undo, %s, %d files: %w", mode.name, series.files, err)
			}
		}
		b.reportUndo(few, many)
	}
	return nil
}

func writeRepo(dir string, files int) error {
	if err := writeSources(dir+"/src", files); err != nil {
		return err
	}
	// The threshold sends the files straight to one pack, as a clone has them, without the wait for a gc.
	return command(dir, "sh", "-ec", `git init -q; git -c core.bigFileThreshold=1 -c pack.compression=1 add .
		git -c user.name=bench -c user.email=bench@example.com -c maintenance.auto=false commit -qm full`)
}

// trial is one pass through the steps. It has its own workspace and state directory,
// so that its first checkpoint is cold and it counts no other trial's saves.
type trial struct {
	*undoSeries
	cordon, dir, config string
	// original is the digest of the workspace before any run.
	original string
}

func (b *bench) undoTrial(series *undoSeries) error {
	home, err := os.MkdirTemp(b.scratch, "trial")
	if err != nil {
		return err
	}
	t := &trial{undoSeries: series, cordon: b.cordon, dir: home + "/work", config: home + "/cordon.toml"}
	settings := fmt.Sprintf("[filesystem]\nguard = %t\n", t.isGuard)
	if err := errors.Join(writeFile(t.config, settings), writeRepo(t.dir, t.files)); err != nil {
		return err
	}
	if t.original, err = treeDigest(t.dir); err != nil {
		return err
	}
	if err := t.rewrite(); err != nil {
		return err
	}
	return t.delete(b.rounds/6 + 1)
}

func (t *trial) rewrite() error {
	if !t.isGuard {
		if err := errors.Join(t.run("first start", "true"), t.run("later start", "true")); err != nil {
			return err
		}
	}
	// It does not truncate: on a disk that discards freed blocks, that would take most of the time.
	if err := t.run("rewrite", "sh", "-ec", `for file in src/*/*/*; do echo changed 1<> "$file"; done`); err != nil {
		return err
	}
	return t.takeBack("rewrite")
}

func (t *trial) delete(idleRounds int) error {
	// The undo has left the stat cache cold, which is no cost of deleting.
	if err := command(t.dir, t.runArgv(t.dir, "true")...); err != nil {
		return err
	}
	if err := errors.Join(t.run(savedDeletion, "rm", "-rf", "src"), t.run("start after rm -rf", "true")); err != nil {
		return err
	}
	if t.files > workFiles {
		if err := t.measureIdle(idleRounds); err != nil {
			return err
		}
	}
	if err := t.takeBack(savedDeletion); err != nil {
		return err
	}
	return t.run(unsavedDeletion, "--no-undo", "rm", "-rf", "src")
}

// measureIdle follows the deletion, so only .git is left to copy.
func (t *trial) measureIdle(rounds int) error {
	fresh := t.dir + "-fresh"
	if err := command(t.dir, "cp", "-a", ".", fresh); err != nil {
		return err
	}
	t.idle = []*subject{
		{dir: t.dir, every: 1, argv: t.runArgv(t.dir, "true")},
		{dir: fresh, every: 1, argv: t.runArgv(fresh, "true")},
		{dir: t.dir, every: 1, argv: t.runArgv(t.dir, "--no-undo", "true")},
	}
	return measure(rounds, t.idle...)
}

// takeBack reviews and undoes the latest change, and fails unless all was listed and all is back.
func (t *trial) takeBack(change string) error {
	listing, err := t.step("diff --stat of "+change, t.argv(t.dir, "diff", "--stat"))
	if err != nil {
		return err
	}
	if !strings.Contains(listing, fmt.Sprintf("\n%d files, ", t.files)) {
		end := listing[max(len(listing)-200, 0):]
		return fmt.Errorf("diff --stat of %s does not count every file: %q", change, end)
	}
	if _, err := t.step("undo of "+change, t.argv(t.dir, "undo")); err != nil {
		return err
	}
	digest, err := treeDigest(t.dir)
	if err == nil && digest != t.original {
		return fmt.Errorf("after the undo of %s, the workspace is not as it was", change)
	}
	return err
}

// argv gives each workspace a state directory of its own.
func (t *trial) argv(workspace string, args ...string) []string {
	return append([]string{"env", "XDG_STATE_HOME=" + workspace + ".state", t.cordon}, args...)
}

func (t *trial) runArgv(workspace string, args ...string) []string {
	return append(t.argv(workspace, "run", "--config", t.config), args...)
}

func (t *trial) run(name string, args ...string) error {
	_, err := t.step(name, t.runArgv(t.dir, args...))
	return err
}

// step records what a command costs, and returns its output.
func (t *trial) step(name string, argv []string) (string, error) {
	// Otherwise this step would wait for the previous step's writes.
	if err := command(t.dir, "sync"); err != nil {
		return "", err
	}
	var output strings.Builder
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.dir, &output, &output
	used, err := watch(cmd)
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", name, err, &output)
	}
	if t.usage[name] == nil {
		t.steps = append(t.steps, name)
	}
	t.usage[name] = append(t.usage[name], used)
	return output.String(), nil
}

// treeDigest covers every name, mode and content, also in .git.
func treeDigest(dir string) (string, error) {
	hash := sha256.New()
	err := filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(name)
		}
		fmt.Fprintf(hash, "%q %v %x\n", name, info.Mode(), sha256.Sum256(content))
		return err
	})
	return string(hash.Sum(nil)), err
}

// summary has a step's median time, and the peaks of the trial in which their sum was highest.
func (s *undoSeries) summary(step string) (sum usage) {
	var times []time.Duration
	for _, used := range s.usage[step] {
		times = append(times, used.time)
		if used.totalMiB() > sum.totalMiB() {
			sum = used
		}
	}
	sum.time = median(times)
	return sum
}

func (s *undoSeries) seconds(step string) float64 { return s.summary(step).time.Seconds() }

func (b *bench) reportUndo(few, many *undoSeries) {
	for _, s := range []*undoSeries{few, many} {
		title := fmt.Sprintf("%s, %d files", s.name, s.files)
		fmt.Printf("%-26s %9s %11s %9s\n", title, "ms", "cordon MiB", "init MiB")
		for _, step := range s.steps {
			used := s.summary(step)
			fmt.Printf("  %-24s %9d %11.1f %9.1f\n", step, used.time.Milliseconds(), used.ownMiB, used.initMiB)
		}
		fmt.Printf("  rm -rf / the same with --no-undo: %.2f\n", s.seconds(savedDeletion)/s.seconds(unsavedDeletion))
	}
	for _, step := range many.steps {
		if step == unsavedDeletion {
			continue // it is only the yardstick
		}
		peak := max(few.summary(step).totalMiB(), many.summary(step).totalMiB())
		b.atMost(many.name+", "+step+", tenfold", many.seconds(step)/few.seconds(step), mostForTenfold)
		b.check("  its resident MiB", peak, peak < mostUndoMiB, "<", mostUndoMiB)
	}
	saved, fresh, unsaved := many.idle[0].median(), many.idle[1].median(), many.idle[2].median()
	fmt.Printf("%s, true: %.2f ms after the deletion, %.2f ms with no saves, %.2f ms with --no-undo\n",
		many.name, saved, fresh, unsaved)
	b.atMost(many.name+", true, with saves / with none", saved/fresh, mostOverUnsaved)
	if many.isGuard { // a checkpoint has to look at every file
		b.atMost(many.name+", true, with saves / --no-undo", saved/unsaved, mostOverUnsaved)
	}
}
