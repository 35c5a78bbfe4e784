package layout

import (
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

const shadowReason = "it would stand in for a program on your PATH"

// addShadowRules protects the names of paths.Shadowed in each folder where the host looks for programs, if a command
// can write there. Each folder costs one rule.
func (p *planner) addShadowRules(roots []string) {
	value, isSet := p.Host.Getenv("PATH")
	var done, earlier []string
	protect := func(dir string, earlier []string) {
		place := p.fs.Resolve(dir)
		p.keepLinks(place, "a folder on your PATH leads through it; take that folder off PATH to change it")
		if p.isWritable(place.Path) && !slices.Contains(done, place.Path) {
			done = append(done, place.Path)
			p.addRule(link.Protected, place.Path, p.shadowGlob(place.Path, earlier), shadowReason)
		}
	}
	for entry := range strings.SplitSeq(value, ":") {
		if rest, isInHome := strings.CutPrefix(entry, "~/"); isInHome && p.Host.Home != "" {
			entry = p.Host.Home + "/" + rest // bash expands it
		}
		switch clean := path.Clean(entry); {
		case !isSet:
		case path.IsAbs(entry):
			protect(entry, nil)
			earlier = append(earlier, entry)
		case path.Base(clean) == "." || path.Base(clean) == "..":
			// This stands for every folder, where names such as "test" are common. So it covers only where the user is.
			protect(p.Host.Dir+"/"+entry, earlier)
			protect(p.Workspace, earlier)
		default:
			protect(p.Host.Dir+"/"+entry, nil)
			protect(p.Workspace+"/"+entry, nil)
			p.protectAtAnyDepth(roots, clean)
		}
	}
	// An environment may be activated after the run, or while a warm sandbox lasts.
	for _, name := range []string{".venv", "venv"} {
		place := p.fs.Resolve(p.Workspace + "/" + name + "/bin")
		if place.Exists && len(place.Links) == 0 {
			protect(place.Path, nil)
		}
	}
}

// keepLinks keeps a command from changing where a path leads.
func (p *planner) keepLinks(place hostfs.Place, hint string) {
	for _, step := range place.Links {
		if p.isWritable(step.Path) {
			p.addRule(link.LinkOnPath, step.Path, "", hint)
		}
	}
}

// protectAtAnyDepth is for a relative entry of PATH, which starts wherever the user's shell is.
func (p *planner) protectAtAnyDepth(roots []string, entry string) {
	glob := "**" + paths.Spell(path.Join("/", entry), "/") + "/" + namesGlob(paths.Shadowed)
	for _, root := range roots {
		p.addRule(link.Protected, root, glob, shadowReason)
	}
}

// shadowGlob leaves out the programs that the system's folder has, if that comes earlier on PATH.
func (p *planner) shadowGlob(dir string, earlier []string) string {
	isSystemFirst := slices.Contains(earlier, "/usr/bin") && !p.isWritable("/usr/bin")
	return namesGlob(slices.DeleteFunc(slices.Clone(paths.Shadowed), func(name string) bool {
		// Seatbelt's patterns would cover a subfolder of that name too.
		isSubfolder := runtime.GOOS == "darwin" && p.fs.Resolve(dir+"/"+name).Mode.IsDir()
		return isSubfolder || (isSystemFirst && hostfs.Lstat("/usr/bin/"+name).Mode != 0)
	}))
}

// namesGlob matches the names, and all that starts with one of paths.ShadowedPrefixes.
func namesGlob(names []string) string {
	glob := strings.ReplaceAll(strings.Join(names, ","), "[", `\[`)
	return "{" + strings.TrimPrefix(glob+",", ",") + strings.Join(paths.ShadowedPrefixes, "*,") + "*}"
}
