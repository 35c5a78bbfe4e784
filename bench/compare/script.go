package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

const succeeded = "exit status 0"

// result is how a script ended, and what it printed.
type result struct {
	status, stdout, stderr string
}

// script runs a shell script in dir, as the arguments of prefix if there is one.
func (c *comparer) script(ctx context.Context, dir string, prefix []string, script string) (result, error) {
	// With one date, the same commit has the same ID in each run. The script sets it, as Cordon drops variables.
	dates := fmt.Sprintf("export GIT_AUTHOR_DATE='@%d +0000' GIT_COMMITTER_DATE='@%[1]d +0000' "+
		"SOURCE_DATE_EPOCH=%[1]d; ", c.date)
	argv := slices.Concat(prefix, []string{"sh", "-ec", dates + script})
	limited, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	cmd := exec.CommandContext(limited, argv[0], argv[1:]...)
	cmd.Dir = dir
	cmd.Env = append(environment(), "PWD="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	status, stdout, stderr, err := capture(cmd)
	if ctx.Err() != nil {
		return result{}, context.Cause(ctx)
	}
	if limited.Err() != nil {
		return result{"timed out", stdout, stderr}, nil
	}
	return result{status, stdout, stderr}, err
}

// capture runs the leader of a process group, and then ends the group, so that it cannot touch the next run.
func capture(cmd *exec.Cmd) (status, stdout, stderr string, err error) {
	outPipe, err := cmd.StdoutPipe()
	if err != nil {
		return "", "", "", err
	}
	errPipe, err := cmd.StderrPipe()
	if err != nil {
		return "", "", "", err
	}
	killGroup := func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.Cancel = func() error {
		killGroup()
		// A daemon that left the group may still hold the pipes.
		outPipe.Close()
		return errPipe.Close()
	}
	if err := cmd.Start(); err != nil {
		return "", "", "", err
	}
	defer killGroup()
	errText := make(chan string)
	go func() { errText <- readAll(errPipe) }()
	stdout, stderr = readAll(outPipe), <-errText
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return "", "", "", err
	}
	return cmd.ProcessState.String(), stdout, stderr, nil
}

// readAll reads a pipe until it ends, or until a timeout closes it.
func readAll(pipe io.Reader) string {
	text, _ := io.ReadAll(pipe)
	return string(text)
}

// environment is the user's, less the variables that would point git at a repository of theirs.
func environment() []string {
	pointers := []string{
		"GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY",
		"GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_CONFIG",
	}
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(pointers, name)
	})
}

// tail returns the last lines of each stream.
func (r result) tail() (last []string) {
	for _, text := range []string{r.stdout, r.stderr} {
		all := lines(text)
		last = append(last, all[max(0, len(all)-maxLines):]...)
	}
	return last
}

func lines(text string) []string {
	return slices.Collect(strings.Lines(text))
}
