package protect

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// PackageFolders hold installed packages. No tool acts on the protected names in them, except on those that hold
// paths.Everywhere, and on git's own files. A vendor folder is not among them: people commit it and work in it, and any
// command can forge the file that marks it.
var PackageFolders = []string{"node_modules", "site-packages"}

func isPackageFolder(name string) bool { return slices.Contains(PackageFolders, name) }

// Classify returns the class of a real path, for a file of some kind (an S_IF value). It goes by what has been
// discovered so far. To learn whether a write is allowed, call Decide.
func (r *Rules) Classify(name string, kind uint32) Verdict {
	verdict := r.classify(name, kind)
	asLink := r.linksOnPath[name]
	if asLink.Class == Denied || (asLink.Class != Free && verdict.Class == Free && !r.isUnprotected(name)) {
		return asLink
	}
	return verdict
}

// classify is Classify, but ignores that the path may be a link on the way to a protected one.
func (r *Rules) classify(name string, kind uint32) Verdict {
	if hint := r.covering(r.denied, link.Denied, name); hint != "" {
		return Verdict{Denied, hint}
	}
	root := r.Root(name)
	if root == "" || r.isUnprotected(name) {
		return Verdict{}
	}
	verdict := classifyNames(root, name, kind)
	if verdict.Class != Free && verdict.Class != Named && verdict.Class != Listed && verdict.Class != Modules {
		return verdict
	}
	if reason := cmp.Or(r.covering(r.listed, link.Protected, name), r.listedByKind(name, kind)); reason != "" {
		verdict = Verdict{Listed, reason}
	}
	switch {
	case verdict.Class == Free && kind == unix.S_IFLNK:
		return r.classifyLink(root, name)
	case verdict.Class != Free && r.hidden[name] && !r.wasDisguised(name):
		return Verdict{Fixed, "it is hidden from the command, which must not replace what it cannot see"}
	case verdict.Class != Free && startsRepository(name):
		return Verdict{Fixed, repositoryReason}
	}
	return verdict
}

// isUnprotected reports whether filesystem.unprotect covers a path.
func (r *Rules) isUnprotected(name string) bool {
	return slices.ContainsFunc(r.unprotected, func(rule link.Rule) bool {
		return paths.Covers(rule.Path, rule.Glob, name)
	})
}

// leadsToUnprotected reports whether an unprotected path lies in a folder, so that the folder must be able to exist.
func (r *Rules) leadsToUnprotected(dir string) bool {
	return slices.ContainsFunc(r.unprotected, func(rule link.Rule) bool {
		return paths.Within(path.Join(rule.Path, rule.Glob), dir)
	})
}

// covering returns the text of the rule of one kind that covers a path, or "". literals has the rules with no glob.
func (r *Rules) covering(literals map[string]string, kind link.RuleKind, name string) string {
	if len(literals) > 0 {
		for at := name; at != ""; at = parent(at) {
			if text := literals[at]; text != "" {
				return text
			}
		}
		if text := literals["/"]; text != "" {
			return text
		}
	}
	for _, rule := range r.patterns {
		if rule.Kind == kind && !isShadowRule(rule) && paths.Covers(rule.Path, rule.Glob, name) {
			return rule.Text
		}
	}
	return ""
}

// classifyNames applies the built-in names to each element of a path beneath root. A name's leading elements may be
// root's own, as in a writable ~/.cargo. The outermost protected name counts, unless an inner one is stricter. Git's
// own files count in packages' folders too, as `git status` enters any repository that the index names.
func classifyNames(root, name string, kind uint32) (verdict Verdict) {
	exempt := isDotGit(path.Base(root))
	for at := len(root); at < len(name); {
		part, rest, _ := strings.Cut(name[at+1:], "/")
		isFolder := rest != "" || kind == unix.S_IFDIR
		if own := gitFile(part); own.Class != Free && isReadByGit(name[:at], own.Class) {
			return classifyGitFile(own, rest, kind)
		}
		if isDotGit(part) && !isFolder {
			return ifRegular(Verdict{Pointer, pointerReason}, kind)
		}
		at += 1 + len(part)
		protection := paths.Match(name[:at], isFolder)
		if protection == nil && rest == "" && kind == unix.S_IFLNK {
			_, protection = paths.Lead(name)
		}
		switch {
		case protection == nil || verdict.Class == Fixed || (exempt && !protection.Has(paths.Everywhere)):
		case protection.Has(paths.Fixed):
			verdict = Verdict{Fixed, protection.Reason}
		case protection.Has(paths.Program):
			verdict = Verdict{Listed, protection.Reason}
		case verdict.Class != Free || isAgentWork(part, rest, kind):
		case rest == "" && kind == unix.S_IFREG && part == ".gitmodules":
			verdict = Verdict{Modules, protection.Reason}
		default:
			verdict = Verdict{Named, protection.Reason}
		}
		exempt = exempt || isDotGit(part) || isPackageFolder(part)
	}
	return verdict
}

// A link of the user's at a lead, such as .cargo -> shared, makes a folder stand for the lead. Each such folder is kept
// among the patterns, as a rule of the kind standIn with the lead as its Glob.
const standIn = link.LinkOnPath

// isShadowRule reports whether a rule protects programs in a folder on the host's PATH.
func isShadowRule(rule link.Rule) bool {
	return rule.Kind == link.Protected && paths.IsShadowGlob(rule.Glob)
}

// listedByKind applies the patterns that depend on a file's kind. It returns why a path is protected, or "".
func (r *Rules) listedByKind(name string, kind uint32) string {
	for _, rule := range r.patterns {
		switch {
		case !paths.Within(name, rule.Path):
		case rule.Kind == standIn && completesLead(rule.Glob, name[len(rule.Path):], kind):
			return rule.Text
		case isShadowRule(rule) && kind != unix.S_IFDIR && paths.Shadows(rule.Path, rule.Glob, name):
			return rule.Text
		}
	}
	return ""
}

// completesLead reports whether a lead and the start of rest make a protected name. rest is "" or starts with a slash.
func completesLead(lead, rest string, kind uint32) bool {
	for rest != "" {
		part, _, isAbove := strings.Cut(rest[1:], "/")
		rest = rest[1+len(part):]
		name := lead + "/" + part
		if paths.Match(name, isAbove || kind == unix.S_IFDIR) != nil {
			return true
		}
		lead, _ = paths.Lead(name)
		if lead == "" || rest == "" {
			return lead != "" && kind == unix.S_IFLNK
		}
	}
	return false
}

// leadsAt returns the leads that a path stands at: by its own name, or in a folder that stands for a shorter lead.
func (r *Rules) leadsAt(name string) (leads []string) {
	if lead, _ := paths.Lead(name); lead != "" && !r.isUnprotected(name) {
		// The same exemptions hold as for a new link.
		if root := r.Root(name); root != "" && classifyNames(root, name, unix.S_IFLNK).Class != Free {
			leads = append(leads, lead)
		}
	}
	for _, rule := range r.patterns {
		if rule.Kind != standIn || rule.Path != parent(name) {
			continue
		}
		if lead, _ := paths.Lead(rule.Glob + name[len(rule.Path):]); lead != "" {
			leads = append(leads, lead)
		}
	}
	return leads
}

// agentWork has, for an agent's protected folder, the subfolders that hold work and no config.
var agentWork = map[string][]string{
	".claude": {"worktrees"}, ".opencode": {"plans"},
	".qwen": {"worktrees", "tmp", "reviews", "review-cache", "review-leases"},
}

// isAgentWork reports whether rest, in an agent's folder, is free. A link directly in the work folder is not,
// since an agent on the host would write through it.
func isAgentWork(folder, rest string, kind uint32) bool {
	work, inner, isWithin := strings.Cut(rest, "/")
	switch {
	case !slices.Contains(agentWork[folder], work):
		return false
	case !isWithin:
		return kind == unix.S_IFDIR
	}
	return kind != unix.S_IFLNK || strings.Contains(inner, "/")
}

// IsAgentWork reports whether a path ends in a folder where an agent keeps its work.
func IsAgentWork(dir string) bool {
	return slices.Contains(agentWork[path.Base(path.Dir(dir))], path.Base(dir))
}

// classifyLink says whether a new link may be made at a path that is free for a regular file.
func (r *Rules) classifyLink(root, name string) Verdict {
	if r.discovered {
		r.catchUp()
	}
	namedBy, isBanned := r.noLinks[name]
	if (isBanned && (namedBy == "" || exists(namedBy))) || len(r.pathsThrough(name)) > 0 {
		return Verdict{Fixed, "a protected path leads through it"}
	}
	if gitDirAround(root, name) != "" {
		return Verdict{Fixed, linkReason}
	}
	if r.git.push.isSet && r.ledger.HadSetting(ledToRepository(name)) {
		return Verdict{Fixed, "you had a repository there, and a link could send your next push elsewhere"}
	}
	return Verdict{}
}

// pathsThrough applies the paths that are protected in every folder, as a relative core.hooksPath in the user's own
// config is. It returns those that would lead through a link at name, each with its reason.
func (r *Rules) pathsThrough(name string) map[string]string {
	found := map[string]string{}
	for _, rule := range r.patterns {
		glob, isAnywhere := strings.CutPrefix(rule.Glob, "**/")
		if !isAnywhere || rule.Kind != link.Protected || isShadowRule(rule) || !paths.Within(name, rule.Path) {
			continue
		}
		rel := paths.Unspell(glob)
		for lead := path.Dir(rel); lead != "."; lead = path.Dir(lead) {
			if strings.HasSuffix(name, "/"+lead) {
				found[name+rel[len(lead):]] = rule.Text
			}
		}
	}
	return found
}

// isLinkProbe reports whether a link is the one that git init makes to see whether links work, and whether its only
// fault is to lie in a git directory.
func isLinkProbe(name, target string, verdict Verdict) bool {
	return verdict.Reason == linkReason && target == "testing" && len(name) == len("tXXXXXX") && name[0] == 't'
}

// aliasOf returns the protected path that a file with several names also has, or "".
func (r *Rules) aliasOf(device, inode uint64) string { return r.aliases[[2]uint64{device, inode}] }
