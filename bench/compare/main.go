// Command compare runs jobs in copies of local repositories, plainly and under Cordon, and compares what they did.
//
// Start at comparer.job, which runs one job, and at judge, which gives its verdict. docs/comparison.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"syscall"
	"time"
)

const (
	exitMissed = 1
	exitBroken = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	c := &comparer{out: stdout, date: time.Now().Unix()}
	flags := flag.NewFlagSet("compare [flags] LIST.toml", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&c.cordon, "cordon", "cordon", "the `binary` to measure")
	flags.StringVar(&c.scratch, "scratch", "", "the `folder` for the copies (default ~/cordon-compare)")
	flags.BoolVar(&c.control, "control", false, "run plainly on both sides, to find a list's noise without Cordon")
	flags.DurationVar(&c.timeout, "timeout", 10*time.Minute, "end a script after this `time`")
	only := flags.String("only", "", "run only the jobs whose REPOSITORY/JOB matches this `regexp`")
	if err := flags.Parse(args); err != nil {
		return exitBroken
	}
	if flags.NArg() != 1 {
		flags.Usage()
		return exitBroken
	}
	if err := c.list(ctx, flags.Arg(0), *only); err != nil {
		fmt.Fprintln(stderr, "compare:", err)
		return exitBroken
	}
	c.tally.print(stdout)
	if !c.tally.meetsTarget() {
		return exitMissed
	}
	return 0
}

// list runs the jobs of a list whose names match only.
func (c *comparer) list(ctx context.Context, file, only string) error {
	wanted, err := regexp.Compile(only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	repositories, err := readList(file)
	if err != nil {
		return err
	}
	repositories = selectJobs(repositories, wanted)
	if len(repositories) == 0 {
		return fmt.Errorf("%s has no job to run; check -only against the names REPOSITORY/JOB", file)
	}
	if err := c.findCordon(); err != nil {
		return err
	}
	if err := c.makeScratch(repositories); err != nil {
		return err
	}
	for _, r := range repositories {
		if err := c.repository(ctx, r); err != nil {
			return fmt.Errorf("%s: %w", r.Name, err)
		}
	}
	return nil
}

func (c *comparer) findCordon() error {
	if c.control {
		return nil
	}
	found, err := exec.LookPath(c.cordon)
	if err != nil {
		return fmt.Errorf("%w; name Cordon's binary with -cordon", err)
	}
	c.cordon, err = filepath.Abs(found)
	return err
}

func (c *comparer) makeScratch(repositories []repository) error {
	if c.scratch == "" {
		// It is not in /tmp, where few people's projects are, and which the guard treats differently.
		home, err := os.UserHomeDir()
		if err != nil {
			return err
		}
		c.scratch = filepath.Join(home, "cordon-compare")
	}
	scratch, err := realPath(c.scratch)
	if err != nil {
		return err
	}
	for _, r := range repositories {
		if within(scratch, r.Path) {
			return fmt.Errorf("the scratch folder lies in %s, which must not change; use -scratch", r.Path)
		}
	}
	c.scratch = scratch
	return os.MkdirAll(scratch, 0o700)
}

// realPath makes a path absolute, and follows the links in as much of it as exists.
func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, os.ErrNotExist) {
		return resolved, err
	}
	parent, err := realPath(filepath.Dir(path))
	return filepath.Join(parent, filepath.Base(path)), err
}

func within(path, folder string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}
