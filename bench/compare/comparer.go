package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

type comparer struct {
	cordon, scratch string
	control         bool
	timeout         time.Duration
	date            int64 // of every commit and archive, in Unix time
	out             io.Writer
	tally           tally
}

// repository runs the jobs of r in a clone, which it removes afterwards.
func (c *comparer) repository(ctx context.Context, r repository) (err error) {
	dir := filepath.Join(c.scratch, r.Name)
	err = os.Mkdir(dir, 0o700)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; remove it unless another comparison is using it, or use -scratch", dir)
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, removeAll(dir)) }()

	w := &workspace{path: filepath.Join(dir, "work", r.Name), saved: filepath.Join(dir, "saved")}
	if err := clone(r.Path, w.path); err != nil {
		return err
	}
	failure, err := c.setUp(ctx, w, r.Setup)
	if err != nil {
		return err
	}
	if err := w.save(r.Path); err != nil {
		return err
	}
	for _, j := range r.Jobs {
		started := time.Now()
		found := failure
		if failure == nil {
			found, err = c.job(ctx, w, &j, filepath.Join(dir, "state"))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", j.Name, err)
		}
		c.tally[found.verdict]++
		found.print(c.out, r.Name+"/"+j.Name, time.Since(started))
	}
	return nil
}

// job runs j under Cordon and plainly, and plainly again if those differ.
func (c *comparer) job(ctx context.Context, w *workspace, j *job, state string) (*finding, error) {
	sandbox, err := c.sandbox(state)
	if err != nil {
		return nil, err
	}
	// Cordon goes first, so that it gains nothing from what a plain run leaves in the home.
	var outcomes []*outcome
	for _, prefix := range [][]string{sandbox, nil, nil} {
		if len(outcomes) == 2 && !needsSecondPlainRun(outcomes[0], outcomes[1]) {
			break
		}
		if err := w.restore(); err != nil {
			return nil, err
		}
		if failure, err := c.setUp(ctx, w, j.Setup); failure != nil || err != nil {
			return failure, err
		}
		result, err := c.script(ctx, w.path, prefix, j.Run)
		if err != nil {
			return nil, err
		}
		seen, err := observe(w, j, result)
		if err != nil {
			return nil, err
		}
		outcomes = append(outcomes, seen)
	}
	return judge(outcomes[0], outcomes[1], outcomes[len(outcomes)-1]), nil
}

// setUp runs a setup script plainly, and returns a finding only if it fails.
func (c *comparer) setUp(ctx context.Context, w *workspace, script string) (*finding, error) {
	if script == "" {
		return nil, nil
	}
	result, err := c.script(ctx, w.path, nil, script)
	if err != nil || result.status == succeeded {
		return nil, err
	}
	return &finding{verdict: failsPlainly, details: append([]string{"setup: " + result.status}, result.tail()...)}, nil
}

// sandbox returns the words that put a command under Cordon, with no private home or held write from another job.
func (c *comparer) sandbox(state string) ([]string, error) {
	if c.control {
		return nil, nil
	}
	if err := removeAll(state); err != nil {
		return nil, err
	}
	if err := os.Mkdir(state, 0o700); err != nil {
		return nil, err
	}
	// Cordon may read other tools' state, which has to stay in sight. A user need not have any.
	usual := cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(os.Getenv("HOME"), ".local", "state"))
	tools, _ := os.ReadDir(usual)
	for _, tool := range tools {
		if tool.Name() == "cordon" {
			continue
		}
		if err := os.Symlink(filepath.Join(usual, tool.Name()), filepath.Join(state, tool.Name())); err != nil {
			return nil, err
		}
	}
	return []string{"env", "XDG_STATE_HOME=" + state, c.cordon, "run", "--"}, nil
}
