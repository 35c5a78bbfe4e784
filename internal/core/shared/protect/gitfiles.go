package protect

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// This file gives a class to the paths in a git directory.

const (
	hooksReason   = "git runs its hooks"
	configReason  = "git runs commands that it names"
	pointerReason = "it tells git where its config and hooks are"
	remotesReason = "git reads the address of a remote from it"
	linkReason    = "git on the host would write through a link there"
)

const (
	// HooksFolder is in a git directory.
	HooksFolder = "hooks"
	// SampleSuffix ends the files there that git init writes, and git never runs.
	SampleSuffix = ".sample"
)

// gitFiles lists the protected names of a git directory.
var gitFiles = []struct {
	name string
	Verdict
}{
	{HooksFolder, Verdict{Hook, hooksReason}},
	{"remotes", Verdict{Hook, remotesReason}},
	{"branches", Verdict{Hook, remotesReason}},
	{"config", Verdict{Config, configReason}},
	{"config.worktree", Verdict{Config, configReason}},
	{"commondir", Verdict{CommonDir, pointerReason}},
	{"gitdir", Verdict{BackPointer, "it tells which work tree the repository belongs to"}},
	{RerereFile, Verdict{Index, indexReason}},
}

func gitFile(name string) Verdict {
	if isIndexName(name) || gitrepo.IsStashIndex(name) {
		return Verdict{Index, indexReason}
	}
	name = paths.WithoutLigatures(name)
	for i := range gitFiles {
		if strings.EqualFold(name, gitFiles[i].name) {
			return gitFiles[i].Verdict
		}
	}
	return Verdict{}
}

// ReadOnlyGitFiles returns the names in a git directory that must be read-only where nothing can judge their content.
// The index is not among them, as git cannot work without writing it.
func ReadOnlyGitFiles() (names []string) {
	for _, file := range gitFiles {
		if file.Class != Index {
			names = append(names, file.name)
		}
	}
	return names
}

// IsRunByGit reports whether a name in a git directory is its hooks folder, or a file that can name a command to run.
func IsRunByGit(name string) bool {
	class := gitFile(name).Class
	return class == Hook || class == Config || class == CommonDir
}

func isDotGit(name string) bool { return strings.EqualFold(name, ".git") }

// isReadByGit reports whether git would read one of its own files in a folder. A commondir file needs only a HEAD
// beside it to make the folder a git directory.
func isReadByGit(dir string, class Class) bool {
	return IsGitDir(dir) || (class == CommonDir && exists(dir+"/HEAD"))
}

// classifyGitFile classifies a path at or beneath one of git's own names. rest is the part beneath.
func classifyGitFile(own Verdict, rest string, kind uint32) Verdict {
	isSample := kind == unix.S_IFREG && strings.HasSuffix(rest, SampleSuffix) && !strings.Contains(rest, "/")
	switch {
	case own.Reason == hooksReason && isSample, own.Class == Hook && rest == "" && kind == unix.S_IFDIR:
		return Verdict{}
	case own.Class == Hook:
		return own
	case rest != "":
		return Verdict{Fixed, own.Reason}
	}
	return ifRegular(own, kind)
}

// ifRegular keeps a class that goes by content only for a regular file, as nothing else has content to judge.
func ifRegular(verdict Verdict, kind uint32) Verdict {
	if kind != unix.S_IFREG {
		verdict.Class = Fixed
	}
	return verdict
}
