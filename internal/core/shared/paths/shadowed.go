package paths

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Shadowed lists the programs that no file of the workspace may stand in for, by lying earlier on the host's PATH.
//
// Names that packages install in ordinary work are left out: node, npm, python, pip, which, watch, link, git-cz and the
// like. The agents are listed although npm and pip can install them.
var Shadowed = []string{
	"cordon",
	// Agents.
	"claude", "codex", "gemini", "opencode", "copilot", "cursor", "cursor-agent", "pi", "aider", "kiro", "kiro-cli",
	"windsurf", "goose", "qwen",
	// Git, and what it looks up on PATH. See also ShadowedPrefixes.
	"git", "git-lfs", "git-crypt", "git-annex", "git-shell", "git-upload-pack", "git-upload-archive",
	"git-receive-pack", "gpg", "gpg2", "gpgsm", "less", "more", "pager", "editor", "vi", "vim", "nvim", "nano", "gh",
	// Shells.
	"sh", "bash", "dash", "zsh", "fish", "ksh", "csh", "tcsh", "ash", "busybox",
	// Other machines and other users.
	"ssh", "ssh-add", "ssh-agent", "ssh-keygen", "scp", "sftp", "rsync", "curl", "wget", "sudo", "su", "doas",
	// Coreutils.
	"[", "base64", "basename", "cat", "chgrp", "chmod", "chown", "cksum", "comm", "cp", "cut", "date", "dd", "df",
	"dirname", "du", "echo", "env", "expr", "false", "head", "id", "install", "kill", "ln", "ls", "md5sum", "mkdir",
	"mkfifo", "mktemp", "mv", "nice", "nohup", "nproc", "od", "paste", "printenv", "printf", "pwd", "readlink",
	"realpath", "rm", "rmdir", "seq", "sha1sum", "sha256sum", "sha512sum", "sleep", "sort", "stat", "stty", "tac",
	"tail", "tee", "test", "timeout", "touch", "tr", "true", "tty", "uname", "uniq", "wc", "whoami",
	// Other basic tools.
	"awk", "gawk", "grep", "egrep", "fgrep", "sed", "find", "xargs", "diff", "cmp", "patch", "tar", "gzip", "gunzip",
	"unzip", "xz", "perl", "make", "ps", "hostname", "tput", "clear", "man", "file", "shasum",
}

// ShadowedPrefixes start the names of the helpers that git runs for a remote's URL and for credentials.
var ShadowedPrefixes = []string{"git-remote-", "git-credential-"}

// IsShadowed reports whether a file name is one of Shadowed, or starts with one of ShadowedPrefixes. It ignores case.
func IsShadowed(base string) bool {
	base = fold(base)
	starts := func(prefix string) bool { return fits(prefix, base[:min(len(prefix), len(base))]) }
	equals := func(program string) bool { return len(program) == len(base) && strings.EqualFold(program, base) }
	return slices.ContainsFunc(ShadowedPrefixes, starts) || slices.ContainsFunc(Shadowed, equals)
}

// IsShadowGlob reports whether a glob ends in a choice of shadowed programs, which ShadowedPrefixes close. Such a glob
// means the programs alone, and not a folder that is named test or install.
func IsShadowGlob(glob string) bool {
	choices, isClosed := strings.CutSuffix(glob, "*}")
	return isClosed && strings.HasSuffix(choices, ShadowedPrefixes[len(ShadowedPrefixes)-1])
}

// Shadows is Covers for a glob that IsShadowGlob accepts. It matches only the path itself, whose last element may be in
// any case.
func Shadows(root, glob, name string) bool {
	dir, base := cutLast(name)
	if name == root || !Within(name, root) || !IsShadowed(base) {
		return false
	}
	rel := (dir + "/" + strings.ToLower(fold(base)))[len(root):]
	return doublestar.MatchUnvalidated(glob, strings.TrimPrefix(rel, "/"))
}
