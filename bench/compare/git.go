package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// gitViews stand for git's objects and index, whose bytes differ from run to run.
var gitViews = map[string][]string{
	"git refs":    {"for-each-ref", "--format=%(refname) %(objectname)"},
	"git index":   {"ls-files", "--stage", "-v"}, // -v shows the skip-worktree and assume-unchanged bits
	"git status":  {"--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=normal"},
	"git objects": {"fsck", "--connectivity-only", "--no-dangling", "--no-progress"},
}

func coveredByGitViews(path string) bool {
	// Each linked worktree and submodule has an index too, with inodes and times in it.
	isIndex := strings.HasPrefix(path, ".git/") && filepath.Base(path) == "index"
	return isIndex || strings.HasPrefix(path, ".git/objects/")
}

// git runs in the repository at dir, and never in one above it.
func git(dir string, args ...string) (string, error) {
	cmd := exec.Command("git", args...)
	cmd.Dir = dir
	cmd.Env = append(environment(), "GIT_CEILING_DIRECTORIES="+filepath.Dir(dir))
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, strings.TrimSpace(string(output)))
	}
	return string(output), nil
}

// clone makes a copy of what is committed in source. It shares no file with source, and cannot push to it.
func clone(source, path string) error {
	if _, err := git("/", "clone", "--quiet", "--no-local", "--origin=origin", "--", source, path); err != nil {
		return err
	}
	_, err := git(path, "remote", "remove", "origin")
	return err
}
