package commandrules

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

func (c call) isRedirection() bool { return c.isSyntax && (c.name == ">" || c.name == "<") }

// atPath reports whether a rule's path names a call's program.
func (j *judge) atPath(glob string, c call) bool {
	if rest, inHome := strings.CutPrefix(glob, "~/"); inHome {
		glob = path.Join(j.Home, rest)
	}
	if !path.IsAbs(glob) {
		rest, inside := strings.CutPrefix(c.path, j.Workspace+"/")
		return inside && matches(path.Clean(glob), rest)
	}
	if c.path == "" {
		return slices.ContainsFunc(j.Path, func(dir string) bool {
			return matches(glob, dir+"/"+c.name) && j.paths.Exists(dir+"/"+c.name)
		})
	}
	return matches(glob, c.path) || j.paths.Resolve(glob).Path == j.paths.Resolve(c.path).Path
}

// denials judges a call by commands.deny.
func (j *judge) denials(c call) {
	for _, p := range slices.Concat(j.deny[c.name], j.deny[""]) {
		named := slices.ContainsFunc(p.program, func(glob string) bool {
			if strings.Contains(glob, "/") {
				return j.atPath(glob, c)
			}
			return glob == c.name || (!c.isSyntax && matches(glob, c.name))
		})
		if !named {
			continue
		}
		found, what := p.forbids(j, c)
		switch {
		case found == yes && p.isForPullRequests && p.origin == paths.AgentOrigin:
			j.refuse(what, "allow new branches and pull requests with --permit "+paths.PullRequest+
				", or all of it with --permit "+p.set)
		case found == yes && p.set != "" && p.origin == paths.AgentOrigin:
			j.refuse(what, "allow it with --permit "+p.set)
		case found == yes && p.set != "" && p.set != p.text:
			j.refuse(what, "in "+p.set+", "+printable.Denial(p.text, p.origin))
		case found == yes:
			j.refuse(what, printable.Denial(p.text, p.origin))
		// A built-in set is not unsure of a redirection, or no script could name a file by a variable.
		case found == maybe && (p.set == "" || !c.isRedirection()):
			j.unsure(what, "it may be what "+printable.ShellWord(p.text)+" denies")
		}
	}
}

// grants reports whether a grant is about a call's program.
func (j *judge) grants(p *pattern, c call) bool {
	return slices.ContainsFunc(p.program, func(glob string) bool {
		switch {
		case strings.Contains(glob, "/"):
			return j.atPath(glob, c)
		case c.isSyntax:
			return glob == c.name
		case glob == "*":
			return !listed(shells, c.name) && !listed(interpreters, c.name) && !listed("eval source .", c.name)
		}
		return matches(glob, c.name) && (c.path == "" || (c.path != hole && !j.isPlanted(c.path, &j.paths)))
	})
}

// permitted judges a call by one allowlist. Unless the answer is yes, rule is a grant that would allow the call.
func (j *judge) permitted(list []*pattern, c call, uses []codeUse) (found answer, rule string) {
	rule = j.spelled(c)
	words := 0 // how many arguments the suggested rule names, going by the list's own rules
	list = slices.DeleteFunc(slices.Clone(list), func(p *pattern) bool { return !j.grants(p, c) })
	for _, p := range list {
		found = max(found, p.permits(c, uses))
		words = max(words, min(len(p.terms), 2))
	}
	if found != yes {
		for _, arg := range c.afterGlobals() {
			words--
			if words < 0 || (arg.isOption() && strings.Contains(arg.text, "=")) {
				break
			}
			rule += " " + arg.shown()
		}
		return found, rule
	}
	for _, use := range uses {
		names := func(p *pattern) bool {
			return slices.ContainsFunc(p.options, use.isNamedBy) && p.permits(c, uses) == yes
		}
		if use.names != "" && !slices.ContainsFunc(list, names) && yes-use.sure < found {
			found = yes - use.sure
			rule = j.spelled(c) + " " + use.name()
			if use.subcommand != "" {
				rule = j.spelled(c) + " " + use.subcommand + " " + use.name()
			}
		}
	}
	return found, rule
}

// spelled names a program as a rule would.
func (j *judge) spelled(c call) string {
	switch {
	case c.path == "" || c.path == hole || !j.isPlanted(c.path, &j.paths):
		return c.name
	case paths.Within(c.path, j.Workspace):
		return "." + c.path[len(j.Workspace):]
	}
	return c.path
}

// allowlists judges a call by each commands.allow list.
func (j *judge) allowlists(c call, uses []codeUse) {
	for _, list := range j.allow {
		if j.skipsAllowlists {
			return
		}
		found, rule := j.permitted(list, c, uses)
		if found == maybe && c.isRedirection() {
			found, rule = no, c.name // a redirection has no exec at which to judge it later
		}
		switch found {
		case yes:
		case maybe:
			j.unsure(rule, "its words may go beyond commands.allow")
		case no:
			// Suggest the flag only if the list came from flags, as a flag would replace a file's list.
			hint := "add " + printable.ShellWord(rule) + " to commands.allow in " + list[0].origin
			if strings.HasPrefix(list[0].origin, "--") {
				hint = "allow it with --allow-command " + printable.ShellWord(rule)
			}
			if rule == c.name && c.isRedirection() {
				rule += " " + c.args[0].shown()
			}
			j.refuse(rule, hint)
		}
	}
}
