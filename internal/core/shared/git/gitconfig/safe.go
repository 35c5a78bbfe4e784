package gitconfig

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// harmless lists the keys that are safe with any value: they cannot run a program, name a file that git acts on,
// or say where data goes. * stands for any subsection. A section that ends in a dot is harmless as a whole.
const harmless = `
	advice. color. column. index. status. user.name user.email user.useconfigonly
	author.name author.email committer.name committer.email init.defaultbranch
	core.filemode core.bare core.logallrefupdates core.ignorecase
	core.precomposeunicode core.symlinks core.autocrlf core.eol core.safecrlf core.quotepath core.abbrev
	core.compression core.whitespace core.longpaths core.sparsecheckout core.sparsecheckoutcone
	core.untrackedcache core.preloadindex core.commentchar core.trustctime core.commitgraph core.multipackindex
	extensions.worktreeconfig
	extensions.relativeworktrees feature.manyfiles lfs.repositoryformatversion lfs.*.locksverify
	branch.autosetupmerge branch.autosetuprebase branch.sort tag.sort
	branch.*.merge branch.*.rebase branch.*.description branch.*.vscode-merge-base branch.*.gh-merge-base
	remote.*.fetch remote.*.tagopt remote.*.prune
	remote.*.gh-resolved remote.*.followremotehead submodule.active submodule.*.active submodule.*.branch
	submodule.*.ignore submodule.*.shallow submodule.*.fetchrecursesubmodules
	commit.gpgsign commit.verbose commit.cleanup tag.gpgsign pull.rebase pull.ff fetch.prune fetch.prunetags
	push.default push.autosetupremote push.followtags merge.ff merge.conflictstyle merge.log merge.renamelimit
	rebase.autostash rebase.autosquash rebase.updaterefs 
	diff.algorithm diff.renames diff.renamelimit diff.colormoved diff.noprefix diff.mnemonicprefix
	log.date log.decorate log.follow gc.auto gc.autodetach maintenance.auto http.postbuffer protocol.version`

// Split returns the key with * in place of its subsection, and the subsection.
func (s Setting) Split() (pattern, subsection string) {
	first, last := strings.IndexByte(s.Key, '.'), strings.LastIndexByte(s.Key, '.')
	if first == last {
		return s.Key, ""
	}
	return s.Key[:first] + ".*" + s.Key[last:], s.Key[first+1 : last]
}

// IsAddress reports whether the setting says where a remote or a submodule is.
func (s Setting) IsAddress() bool {
	pattern, _ := s.Split()
	return pattern == "remote.*.url" || pattern == "remote.*.pushurl" || pattern == "submodule.*.url"
}

// IsHarmless reports whether git on the host can act on the setting without running the command's code. A plain
// address counts as harmless, so the caller must check separately that no existing remote is redirected.
func (s Setting) IsHarmless() bool {
	pattern, _ := s.Split()
	section, _, _ := strings.Cut(pattern, ".")
	switch {
	case !s.HasPlainName():
		return false
	case s.IsAddress() || pattern == "branch.*.remote":
		return isPlainAddress(s.Value)
	case pattern == "core.repositoryformatversion":
		return s.Value == "0" || s.Value == "1"
	case pattern == "extensions.objectformat":
		return s.Value == "sha1" || s.Value == "sha256"
	case pattern == "extensions.refstorage":
		return s.Value == "files" || s.Value == "reftable" // it can also name a folder
	case pattern == "lfs.*.access":
		return s.Value == "basic" // Git LFS notes that a server has asked for a login
	case pattern == "submodule.*.update":
		return slices.Contains([]string{"checkout", "rebase", "merge", "none"}, s.Value)
	case pattern == "submodule.*.path":
		return !strings.HasPrefix(s.Value, "-") && !hasControl(s.Value) && !hasDotDot(s.Value)
	}
	return wordlist.Has(harmless, pattern) || wordlist.Has(harmless, section+".")
}

// HasPlainName judges the name of the remote, branch, submodule or the like that the setting is for.
func (s Setting) HasPlainName() bool {
	section, _, _ := strings.Cut(s.Key, ".")
	_, subsection := s.Split()
	if section == "submodule" && hasDotDot(subsection) {
		return false // the name is a path under .git/modules
	}
	// Git would take it for an option, or put it in place of a URL.
	return !strings.HasPrefix(subsection, "-") && (section != "remote" || !strings.Contains(subsection, ":"))
}

// hasDotDot reports whether a path has ".." as one of its names, with either kind of slash.
func hasDotDot(name string) bool {
	isSeparator := func(r rune) bool { return r == '/' || r == '\\' }
	return slices.Contains(strings.FieldsFunc(name, isSeparator), "..")
}

func hasControl(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r < ' ' })
}

// isPlainAddress is false for an address that makes git start a remote helper, or pass an option to ssh.
func isPlainAddress(address string) bool {
	scheme, rest, isURL := strings.Cut(address, "://")
	if !isURL {
		scheme, rest = "file", address
	}
	isBuiltIn := slices.Contains([]string{"https", "http", "ssh", "git", "file"}, scheme)
	// HELPER::ADDRESS names a helper, unless the colons are part of a path or an IPv6 address.
	helper, _, hasColons := strings.Cut(address, "::")
	namesHelper := hasColons && !strings.ContainsAny(helper, "/[")
	isOption := strings.HasPrefix(rest, "-") || strings.Contains(rest, "@-")
	return isBuiltIn && !namesHelper && !isOption && !hasControl(address)
}
