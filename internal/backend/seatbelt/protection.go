package seatbelt

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// protection refuses the writes that protect.Decide would not let land, as far as a path alone can tell. A profile
// cannot call Decide, so the patterns are made from the tables that Decide reads. Two kinds of write are left to the
// sweep: those that protect's MayWait allows, and those to the git files of a repository that the command makes.
type protection struct {
	*profile
	plan  *layout.Plan
	rules *protect.Rules
	// roots are the folders beneath which names are judged.
	roots   []string
	gitDirs []string // those that exist already
}

func newProtection(p *profile, plan *layout.Plan) protection {
	roots := pathsOf(plan, link.Guarded)
	for _, workspace := range pathsOf(plan, link.Workspace) {
		isAbove := func(root string) bool { return root != workspace && paths.Within(workspace, root) }
		if slices.ContainsFunc(roots, isAbove) { // names above the workspace do not count
			roots = append(roots, workspace)
		}
	}
	var gitDirs []string
	for _, name := range slices.Concat(plan.Sweep.Kept, plan.Sweep.Open) {
		if protect.IsRunByGit(path.Base(name)) && protect.IsGitDir(path.Dir(name)) {
			gitDirs = append(gitDirs, path.Dir(name))
		}
	}
	slices.Sort(gitDirs)
	return protection{p, plan, protect.New(plan.Rules, ""), roots, slices.Compact(gitDirs)}
}

// isSwept reports whether the sweep can find and hold a write at any depth beneath a folder.
func (p protection) isSwept(dir string) bool {
	return p.plan.Sweep.Dir != "" && p.rules.IsSearched(dir)
}

func (p protection) pattern(rule link.Rule, side leaning) filter {
	if rule.Glob == "" {
		return p.subpath(rule.Path)
	}
	var regexes []filter
	for _, regex := range side.regexes(rule.Glob) {
		regexes = append(regexes, p.after(rule.Path, regex))
	}
	// A pattern also covers the path that it spells.
	return anyOf(p.subpath(path.Join(rule.Path, rule.Glob)), allOf(p.subpath(rule.Path), anyOf(regexes...)))
}

// beneath matches each of the folders that lies beneath top.
func (p protection) beneath(top string, folders []string) (filters []filter) {
	for _, folder := range folders {
		if folder != top && paths.Within(folder, top) {
			filters = append(filters, p.subpath(folder))
		}
	}
	return filters
}

// own matches the sandbox's own folders beneath top, where nothing is protected.
func (p protection) own(top string) []filter { return p.beneath(top, pathsOf(p.plan, link.Scratch)) }

// unprotected matches what filesystem.unprotect names, and the protected folders that must exist to hold it.
func (p protection) unprotected() (filters []filter) {
	for _, rule := range p.plan.Rules {
		if rule.Kind != link.Unprotected {
			continue
		}
		filters = append(filters, p.pattern(rule, narrow))
		for dir := rule.Path; dir != "/"; dir = path.Dir(dir) {
			if paths.ProtectionOf(dir) != "" {
				filters = append(filters, allOf(p.literal(dir), isFolder))
			}
		}
	}
	return filters
}

// within narrows a filter to the paths that are judged from a root.
func (p protection) within(root string, f filter) filter {
	return allOf(p.subpath(root), f).unless(slices.Concat(p.own(root), p.beneath(root, p.roots), p.unprotected())...)
}

func (p protection) addWrites() {
	for _, rule := range p.plan.Rules {
		switch rule.Kind {
		case link.Sealed:
			var open []string
			if rule.Text != "" {
				open = []string{rule.Path + "/" + rule.Text}
			}
			p.refuse(writing, p.subpath(rule.Path).unless(p.beneath(rule.Path, slices.Concat(open, p.roots))...))
		case link.Denied:
			p.refuse(writing, p.pattern(rule, wide).unless(p.own(rule.Path)...))
		case link.Protected:
			p.refuse(writing, p.pattern(rule, wide).unless(append(p.own(rule.Path), p.unprotected()...)...))
		default:
		}
	}
	for _, root := range p.roots {
		p.refuse(writing, p.within(root, anyOf(p.names(root), p.hooks(root))))
	}
	for _, dir := range p.gitDirs {
		var own []string
		for _, name := range protect.ReadOnlyGitFiles() {
			if name == protect.HooksFolder && p.isSwept(dir) {
				own = append(own, inAnyCase(name)+liveHook())
			} else {
				own = append(own, inAnyCase(name))
			}
		}
		p.refuse(writing, allOf(p.subpath(dir), p.anyAfter(dir, "/", own, nameEnd)).unless(p.unprotected()...))
	}
	for _, name := range p.plan.Sweep.Open {
		if p.plan.IsPinned(name) { // as each folder of hooks is
			p.refuse(writing, allOf(p.subpath(name), p.after(name, liveHook()+nameEnd)).unless(p.unprotected()...))
		}
	}
}

// dotGit is the start of a regex for a .git at any depth.
func dotGit() string { return anyDepth + "/" + inAnyCase(".git") }

// liveHook is a regex for a slash and one of paths.LiveHooks.
func liveHook() string {
	var names []string
	for _, name := range paths.LiveHooks {
		names = append(names, inAnyCase(name))
	}
	return "/" + either(names)
}

// names matches the built-in names that cannot wait for the sweep, and a link at their leading elements.
func (p protection) names(root string) filter {
	exemptNames := []string{inAnyCase(".git")}
	for _, folder := range protect.PackageFolders {
		exemptNames = append(exemptNames, exactly(folder))
	}
	exempt := anyDepth + "/" + either(exemptNames) + "/"
	usual, everywhere := tableRegexes(root, p.isSwept(root))
	if strings.EqualFold(path.Base(root), ".git") {
		return p.anyName(root, everywhere)
	}
	named := p.anyName(root, usual)
	if p.isSwept(root) {
		named = named.unless(p.inert(root))
	} else {
		named = anyOf(named, p.dotenv(root))
	}
	return anyOf(
		named.unless(p.after(root, exempt)),
		p.anyAfter(root, anyDepth+"/", usual.trees, exempt),
		p.anyName(root, everywhere),
	)
}

func (p protection) dotenv(root string) filter {
	var templates []string
	for _, template := range paths.EnvTemplates {
		templates = append(templates, inAnyCase(template))
	}
	isTemplate := p.regex(`\.` + either(templates) + "$")
	return p.after(root, anyDepth+"/"+inAnyCase(".env")+`(\.[^/]*)?$`).unless(isFolder, isTemplate)
}

// inert matches paths.InertFile, and its folder below the top. Seatbelt cannot tell a new folder from one that is moved
// in with files in it. Below the top, those could come with the folder above anyway.
func (p protection) inert(root string) filter {
	folder := anyDepth + "/" + exactly(paths.InertFolder)
	inDotFolder := p.after(root, anyDepth+`/\.[^/]*`+folder+nameEnd) // which may be a protected one
	return anyOf(
		allOf(isFile, p.after(root, folder+"/"+exactly(paths.InertFile)+"$")),
		allOf(isFolder, p.after(root, oneName+folder+"$")),
	).unless(inDotFolder)
}

// nameRegexes has a regex for each of some names. Each starts after a slash.
type nameRegexes struct {
	trees, files, links []string
	// atTop has the rest of the names whose leading elements are the root's own.
	atTop []string
}

// tableRegexes translates paths.Protections, except for the .env files. It sets apart what holds paths.Everywhere.
func tableRegexes(root string, isSwept bool) (usual, everywhere nameRegexes) {
	rootLead, _ := paths.Lead(root)
	for _, entry := range paths.Protections {
		if isSwept && !entry.Has(paths.Live|paths.Fixed) {
			continue
		}
		into := &usual
		if entry.Has(paths.Everywhere) {
			into = &everywhere
		}
		switch {
		case entry.Has(paths.Dotenv):
		case entry.Has(paths.FileOnly):
			into.files = append(into.files, spell(entry, entry.Name)...)
		default:
			into.trees = append(into.trees, spell(entry, entry.Name)...)
			if rest, starts := entry.Beyond(rootLead); starts && rootLead != "" {
				into.atTop = append(into.atTop, spell(entry, rest)...)
			}
		}
		for lead := path.Dir(entry.Name); lead != "."; lead = path.Dir(lead) {
			if regex := inAnyCase(lead); !slices.Contains(into.links, regex) {
				into.links = append(into.links, regex)
			}
		}
	}
	return usual, everywhere
}

// spell returns the regexes for an entry's name, or for its last elements.
func spell(entry paths.Protection, name string) (regexes []string) {
	const anyText = "[^/]*"
	prefix, suffix, hasStar := strings.Cut(name, "*")
	if !hasStar {
		return []string{inAnyCase(name)}
	}
	if !entry.Has(paths.Program) {
		return []string{inAnyCase(prefix) + anyText + inAnyCase(suffix)}
	}
	var programs []string
	for _, program := range paths.Shadowed {
		programs = append(programs, inAnyCase(program))
	}
	for _, start := range paths.ShadowedPrefixes {
		programs = append(programs, inAnyCase(start)+anyText)
	}
	for _, some := range pack(programs, roomForNames-len(inAnyCase(prefix))) {
		regexes = append(regexes, inAnyCase(prefix)+some)
	}
	return regexes
}

// roomForNames keeps a regex under the 1,023 bytes that SBPL allows a string, with room for a deep root.
const roomForNames = 600

// pack joins regexes into as few choices as it can, each of about size bytes at most.
func pack(regexes []string, size int) (choices []string) {
	for len(regexes) > 0 {
		count, length := 1, len(regexes[0])
		for ; count < len(regexes) && length+len(regexes[count]) < size; count++ {
			length += 1 + len(regexes[count])
		}
		choices = append(choices, either(regexes[:count]))
		regexes = regexes[count:]
	}
	return choices
}

// anyAfter matches any of some names beneath root, between two regexes.
func (p protection) anyAfter(root, before string, names []string, after string) filter {
	var filters []filter
	for _, some := range pack(names, roomForNames) {
		filters = append(filters, p.after(root, before+some+after))
	}
	return anyOf(filters...)
}

func (p protection) anyName(root string, names nameRegexes) filter {
	return anyOf(
		p.anyAfter(root, anyDepth+"/", names.trees, nameEnd),
		p.anyAfter(root, "/", names.atTop, nameEnd),
		p.anyAfter(root, anyDepth+"/", names.files, "$").unless(isFolder),
		allOf(isLink, p.anyAfter(root, anyDepth+"/", names.links, "$")),
	)
}

func (p protection) hooks(root string) filter {
	if p.isSwept(root) {
		return p.after(root, dotGit()+"/"+inAnyCase(protect.HooksFolder)+liveHook()+nameEnd)
	}
	hooks := dotGit() + "/" + protect.HooksFolder
	folder := allOf(p.after(root, hooks+"$"), isFolder)
	sample := p.after(root, hooks+"/[^/]*"+exactly(protect.SampleSuffix)+"$").unless(isFolder)
	return p.after(root, dotGit()+"/"+inAnyCase(protect.HooksFolder)+nameEnd).unless(folder, sample)
}

// addEntries adds the rules that go by a file's type.
func (p protection) addEntries() {
	// git init makes this link, to see whether links work.
	probe := p.regex(`/\.git/t` + strings.Repeat("[a-zA-Z0-9]", 6) + "$")
	for _, root := range p.roots {
		p.refuse("file-write-create", p.within(root, allOf(isLink, p.after(root, dotGit()+nameEnd)).unless(probe)))
		// A socket of the host's could be reached, once it was in one of the command's own folders.
		p.refuse("file-write-unlink file-link", allOf(p.subpath(root), isSocket).unless(p.own(root)...))
	}
	for _, dir := range p.gitDirs {
		p.refuse("file-write-create", allOf(p.subpath(dir), isLink).unless(append(p.unprotected(), probe)...))
	}
}
