// Package protect decides which paths a command may not change, and what git's
// own files may hold. The write guard and the sweep both ask it.
package protect

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// Rules judges real paths. It learns as it is used, and is not safe for concurrent use.
type Rules struct {
	workspace, repository string
	homes                 map[string]string // by what follows ~
	roots                 []string
	denied, listed        map[string]string // to the hint, and to the reason
	patterns              []link.Rule       // those with a glob
	lifted                []link.Rule
	// steps holds the places that must not become links, since something
	// protected is named by way of them. The value is the file that names it, if any.
	steps map[string]string
	// ways holds the links that are there already. They must stay, but the rest of what they lead to is free.
	ways map[string]Verdict
	// aliases holds the protected files that have other names.
	aliases map[[2]uint64]string

	memory               Memory
	discovered           bool
	movingFrom, movingTo string
	trees                map[string]*Tree         // each folder that was examined; nil if it is no work tree
	repos                map[string]*gitrepo.Repo // by identity; nil if made during this run
}

// Memory is what the runs in one workspace remember between them.
type Memory interface {
	Has(fact string) bool
	// Add returns an error if later runs will not know the fact.
	Add(fact string) error
	// News returns the facts of other runs that it has not returned before.
	News() []string
}

// New reads nothing from the disk.
func New(rules []link.Rule, memory Memory) *Rules {
	r := &Rules{
		denied: map[string]string{}, listed: map[string]string{}, steps: map[string]string{}, aliases: map[[2]uint64]string{},
		homes: map[string]string{}, ways: map[string]Verdict{}, memory: memory, trees: map[string]*Tree{}, repos: map[string]*gitrepo.Repo{},
	}
	for _, rule := range rules {
		switch rule.Kind {
		case link.Workspace:
			r.workspace = rule.Path
		case link.Repository:
			r.repository = rule.Path
		case link.HostHome:
			r.homes[rule.Text] = rule.Path
		case link.Guarded:
			r.roots = append(r.roots, rule.Path)
		case link.Unprotected:
			r.lifted = append(r.lifted, rule)
		case link.LinkOnPath:
			r.addWay(rule.Path, Verdict{Denied, rule.Text})
		case link.Denied, link.Protected:
			r.addRestriction(rule)
		default:
		}
	}
	return r
}

func (r *Rules) addRestriction(rule link.Rule) {
	r.anchor(rule.Path, "")
	switch {
	case rule.Glob != "":
		r.patterns = append(r.patterns, rule)
	case rule.Kind == link.Denied:
		r.denied[rule.Path] = rule.Text
	default:
		r.listed[rule.Path] = rule.Text
	}
}

func (r *Rules) addWay(name string, verdict Verdict) {
	if r.anchor(name, ""); r.ways[name].Class != Denied {
		r.ways[name] = verdict
	}
}

func (r *Rules) anchor(name, namedBy string) {
	for ; name != ""; name = parent(name) {
		if by, known := r.steps[name]; !known || by != "" {
			r.steps[name] = namedBy
		}
	}
}

// parent is path.Dir for a clean path, with "" in place of "/".
func parent(name string) string { return name[:max(strings.LastIndexByte(name, '/'), 0)] }

// Root returns the guarded place that holds a path, or "". Only the names beneath it are judged.
func (r *Rules) Root(name string) string {
	for _, root := range r.roots {
		if paths.Within(name, root) {
			if paths.Within(name, r.workspace) && len(root) < len(r.workspace) {
				return r.workspace
			}
			return root
		}
	}
	return ""
}

// Class says which changes a path allows.
type Class uint8

// The classes.
const (
	Free Class = iota
	// Denied and Fixed allow none. Only Fixed can be lifted.
	Denied
	Fixed
	// Named is protected by its name, and Listed because something names it. Git
	// may check either out. Named may also be written in a new repository.
	Named
	Listed
	// These are judged by their content.
	Modules
	Config
	Pointer
	CommonDir
	BackPointer
	Index
)

// GoesByContent reports whether a file of the class may change if its new content is harmless.
func (c Class) GoesByContent() bool { return c >= Modules }

// MayBeTracked reports whether git may check out a path of the class.
func (c Class) MayBeTracked() bool { return c == Named || c == Listed || c == Modules }

// mayBeQuarantined reports whether a path of the class may be written in a repository that the run made.
func (c Class) mayBeQuarantined() bool { return c == Named || c == Modules }

// isInGitDir reports whether the class is for a file of a git directory that is judged by its content.
func (c Class) isInGitDir() bool {
	return c == Config || c == CommonDir || c == BackPointer || c == Index
}

// Verdict is a path's class, and why.
type Verdict struct {
	Class  Class
	Reason string
}

const (
	hooksReason   = "git runs its hooks"
	configReason  = "git runs commands that it names"
	pointerReason = "it tells git where its config and hooks are"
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
	{HooksFolder, Verdict{Fixed, hooksReason}},
	{"config", Verdict{Config, configReason}},
	{"config.worktree", Verdict{Config, configReason}},
	{"commondir", Verdict{CommonDir, pointerReason}},
	{"gitdir", Verdict{BackPointer, "it tells which work tree the repository belongs to"}},
	{rerereFile, Verdict{Index, indexReason}},
}

func gitFile(name string) Verdict {
	if isIndexName(name) {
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

// PackageFolders hold installed packages. No tool acts on the protected names in them, but git's own files count.
var PackageFolders = []string{"node_modules", "site-packages"}

func isPackageFolder(name string) bool { return slices.Contains(PackageFolders, name) }

// IsRunByGit reports whether a name in a git directory is that of its hooks, or of a file that can name a command to run.
func IsRunByGit(name string) bool {
	class := gitFile(name).Class
	return class == Fixed || class == Config || class == CommonDir
}

func isDotGit(name string) bool { return strings.EqualFold(name, ".git") }

// Classify judges a file of that kind (an S_IF value) at a real path.
func (r *Rules) Classify(name string, kind uint32) Verdict {
	verdict := r.classify(name, kind)
	if way := r.ways[name]; way.Class == Denied || (way.Class != Free && verdict.Class == Free && !r.IsLifted(name)) {
		return way
	}
	return verdict
}

func (r *Rules) classify(name string, kind uint32) Verdict {
	if hint := r.covering(r.denied, link.Denied, name); hint != "" {
		return Verdict{Denied, hint}
	}
	root := r.Root(name)
	if root == "" || r.IsLifted(name) {
		return Verdict{}
	}
	verdict := classifyNames(root, name, kind)
	if verdict.Class != Free && verdict.Class != Named && verdict.Class != Modules {
		return verdict
	}
	if reason := r.covering(r.listed, link.Protected, name); reason != "" {
		verdict = Verdict{Listed, reason}
	}
	switch {
	case verdict.Class == Free && kind == unix.S_IFLNK:
		return r.classifyLink(root, name)
	case verdict.Class != Free && startsRepository(name):
		return Verdict{Fixed, repositoryReason}
	}
	return verdict
}

// IsLifted reports whether filesystem.unprotect covers a path.
func (r *Rules) IsLifted(name string) bool {
	return slices.ContainsFunc(r.lifted, func(lifted link.Rule) bool { return paths.Covers(lifted.Path, lifted.Glob, name) })
}

// LeadsToLifted reports whether a folder must exist for an unprotected path to.
func (r *Rules) LeadsToLifted(dir string) bool {
	return slices.ContainsFunc(r.lifted, func(lifted link.Rule) bool { return paths.Within(path.Join(lifted.Path, lifted.Glob), dir) })
}

func (r *Rules) covering(literals map[string]string, kind link.RuleKind, name string) string {
	for at := name; len(literals) > 0; at = parent(at) {
		if text := literals[at]; text != "" {
			return text
		} else if at == "" {
			if text := literals["/"]; text != "" {
				return text
			}
			break
		}
	}
	for _, rule := range r.patterns {
		if rule.Kind == kind && paths.Covers(rule.Path, rule.Glob, name) {
			return rule.Text
		}
	}
	return ""
}

// classifyNames applies the built-in names. Git's own hold in packages' folders
// too: `git status` enters any repository that the index names.
func classifyNames(root, name string, kind uint32) (verdict Verdict) {
	exempt := isDotGit(path.Base(root))
	for at := len(root); at < len(name); {
		part, rest, _ := strings.Cut(name[at+1:], "/")
		isFolder := rest != "" || kind == unix.S_IFDIR
		if own := gitFile(part); own.Class != Free && (IsGitDir(name[:at]) || (own.Class == CommonDir && exists(name[:at]+"/HEAD"))) {
			return classifyGitFile(own, rest, kind)
		}
		switch reason := paths.ProtectionOf(part); {
		case isDotGit(part) && !isFolder:
			return ifRegular(Verdict{Pointer, pointerReason}, kind)
		case isDotGit(part) || isPackageFolder(part):
			exempt = true
		case exempt || reason == "" || verdict.Class != Free:
		case isAgentWork(part, rest, kind):
		case isFolder && paths.IsDotenv(part): // people name Python environments so
		case rest == "" && kind == unix.S_IFREG && part == ".gitmodules":
			verdict = Verdict{Modules, reason}
		default:
			verdict = Verdict{Named, reason}
		}
		at += 1 + len(part)
	}
	return verdict
}

// agentWork has, for an agent's folder, the one in it that holds work and no config.
var agentWork = map[string]string{".claude": "worktrees", ".opencode": "plans"}

// isAgentWork is false for a link near the top, through which an agent on the host would write.
func isAgentWork(folder, rest string, kind uint32) bool {
	work, found := agentWork[folder]
	inner, isWithin := strings.CutPrefix(rest, work+"/")
	return found && ((rest == work && kind == unix.S_IFDIR) || (isWithin && (kind != unix.S_IFLNK || strings.Contains(inner, "/"))))
}

// LeadsToAgentWork reports whether a folder that is protected by its name must exist for an agent's work to. It does nothing while it is empty.
func LeadsToAgentWork(root, dir string) bool {
	work, found := agentWork[path.Base(dir)]
	return found && classifyNames(root, dir+"/"+work, unix.S_IFDIR).Class == Free
}

func classifyGitFile(own Verdict, rest string, kind uint32) Verdict {
	isSample := kind == unix.S_IFREG && strings.HasSuffix(rest, SampleSuffix) && !strings.Contains(rest, "/")
	switch {
	case own.Reason == hooksReason && (isSample || (rest == "" && kind == unix.S_IFDIR)):
		return Verdict{}
	case rest != "":
		return Verdict{Fixed, own.Reason}
	}
	return ifRegular(own, kind)
}

func ifRegular(verdict Verdict, kind uint32) Verdict {
	if kind != unix.S_IFREG {
		verdict.Class = Fixed
	}
	return verdict
}

func (r *Rules) classifyLink(root, name string) Verdict {
	if r.discovered {
		r.catchUp()
	}
	if by, isStep := r.steps[name]; isStep && (by == "" || exists(by)) {
		return Verdict{Fixed, "a protected path leads through it"}
	}
	if gitDirAround(root, name) != "" {
		return Verdict{Fixed, linkReason}
	}
	return Verdict{}
}

// IsLinkProbe reports whether a link is the one that git init makes to see whether
// links work, and is refused only for lying in a git directory.
func IsLinkProbe(name, target string, verdict Verdict) bool {
	return verdict.Reason == linkReason && target == "testing" && len(name) == len("tXXXXXX") && name[0] == 't'
}

// AliasOf returns the protected path that a file with several names also has, or "".
func (r *Rules) AliasOf(device, inode uint64) string { return r.aliases[[2]uint64{device, inode}] }

// Hint says how to allow a change to a path.
func (r *Rules) Hint(name string, verdict Verdict) string {
	if verdict.Class == Denied {
		return verdict.Reason
	}
	return verdict.Reason + "; allow it with --unprotect " + printable.ShellWord(paths.Spell(name, r.workspace))
}
