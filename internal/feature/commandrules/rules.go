// Package commandrules judges commands by a policy's [commands] rules. It judges a shell string on its syntax tree
// before the run (Rules.Script), and each program at its exec (Rules.Exec).
//
// A shell word may not be known before the command runs, so most answers are yes, no or maybe; see word.go. Start with
// judge.command in rules.go. script.go and expand.go read the shell's syntax, pattern.go matches one rule, and
// verdict.go applies the lists. The other files hold what is known of particular programs.
//
// The package runs in init, so it must not import net.
package commandrules

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Rules are a policy's compiled command rules. They are safe for concurrent use.
type Rules struct {
	link.Commands
	// ShellHome is what ~ means to the command, if that differs from Home.
	ShellHome string
	// deny holds the denials by program. A denial whose program is a glob or a path is under "".
	deny    map[string][]*pattern
	allow   [][]*pattern
	outside []*pattern
}

// New compiles the rules.
func New(spec link.Commands) *Rules {
	r := &Rules{Commands: spec, deny: map[string][]*pattern{}}
	lists := map[link.CommandList]int{}
	opensPullRequests := slices.ContainsFunc(spec.Rules, func(entry link.CommandRule) bool {
		return entry.List == link.PermitList && entry.Text == paths.PullRequest
	})
	for _, entry := range spec.Rules {
		for _, p := range patterns(strings.TrimSpace(entry.Text)) {
			p.text, p.origin = entry.Text, entry.Origin
			switch entry.List {
			case link.DenyList:
				if !opensPullRequests || !p.isForPullRequests || p.origin != paths.AgentOrigin {
					r.addDenial(p)
				}
			case link.PermitList: // the policy has left out the sets that it permits
			case link.OutsideList:
				r.outside = append(r.outside, p)
			default:
				if _, seen := lists[entry.List]; !seen {
					lists[entry.List] = len(r.allow)
					r.allow = append(r.allow, nil)
				}
				r.allow[lists[entry.List]] = append(r.allow[lists[entry.List]], p)
			}
		}
	}
	return r
}

// patterns compiles one rule, or every rule of the built-in set that it names.
func patterns(text string) (all []*pattern) {
	if !strings.HasPrefix(text, "@") {
		return []*pattern{compile(text)}
	}
	for _, set := range sets {
		for _, rule := range set.rules {
			if text == set.name || text == paths.Dangerous {
				p := compile(rule.words)
				p.when, p.set = rule.when, set.name
				p.isForPullRequests = slices.Contains(forPullRequests, rule.words)
				all = append(all, p)
			}
		}
	}
	return all
}

func (r *Rules) addDenial(p *pattern) {
	for _, program := range p.program {
		if strings.ContainsAny(program, "*?/") {
			program = ""
		}
		if !slices.Contains(r.deny[program], p) {
			r.deny[program] = append(r.deny[program], p)
		}
	}
}

// Outcome is the judgement on a command. A worse outcome has a larger value.
type Outcome uint8

// The outcomes.
const (
	Approved Outcome = iota
	// Unsure means that what the command runs cannot be known before it does.
	Unsure
	Denied
)

// Verdict says why a command is not approved. What holds only the words that decided the outcome, as the others may be
// secrets.
type Verdict struct {
	Outcome    Outcome
	What, Hint string
}

// The limits on a shell string. maxWork bounds the total that its commands pass on to other commands.
const (
	MaxScript = 128 << 10
	MaxDepth  = 64
	maxWork   = 4 * MaxScript
)

// judge is one judgement in progress.
type judge struct {
	*Rules
	location
	// afterCD is where the shell is if the latest cd succeeds.
	afterCD location
	verdict Verdict
	paths   hostfs.Resolver
	// atExec is set when judging an exec. The programs that it starts are then judged at their own execs.
	atExec bool
	// skipsAllowlists is set while the allowlists do not apply.
	skipsAllowlists bool
	depth, work     int
	sources         []string // the scripts that have been read so far
	touched         map[string]mention
	functions       []string // the shell functions that are certainly defined
}

func (r *Rules) newJudge(dir string) *judge {
	return &judge{Rules: r, location: location{dir: dir}}
}

// Script judges a shell string that is to run in dir.
func (r *Rules) Script(script, dir string) Verdict {
	j := r.newJudge(dir)
	switch {
	case len(script) > MaxScript:
		j.refuse("a script of "+fmt.Sprint(len(script))+" bytes", "the limit is 128 KiB; put it in a file")
	case strings.Contains(script, hole):
		j.refuse("a script with a NUL character", "remove that")
	default:
		j.script(script)
	}
	return j.verdict
}

// Argv judges a program with its arguments, and whatever the arguments show that it will run.
func (r *Rules) Argv(argv []string, dir string) Verdict {
	j := r.newJudge(dir)
	j.work = -len(argv)
	j.command(literals(argv), nil)
	return j.verdict
}

func (j *judge) refuse(what, hint string) {
	if j.verdict.Outcome < Denied {
		j.verdict = Verdict{Denied, what, hint}
	}
}

func (j *judge) unsure(what, why string) {
	if j.verdict.Outcome < Unsure {
		j.verdict = Verdict{Unsure, what, why + "; spell the command out, or let `cordon run` judge it as it runs"}
	}
}

// enter goes one level deeper and adds cost to the work done. It reports whether to go on; if so, the caller must call
// leave.
func (j *judge) enter(cost int) bool {
	j.work += cost
	if j.depth >= MaxDepth {
		j.tooDeep()
	} else if j.work > maxWork {
		j.refuse("a command that expands to more than 512 KiB", "that is the limit; put it in a file")
	}
	if j.verdict.Outcome == Denied {
		return false
	}
	j.depth++
	return true
}

func (j *judge) tooDeep() {
	what := "a command nested more than " + fmt.Sprint(MaxDepth) + " deep"
	j.refuse(what, "that is the limit; flatten it, or put it in a file")
}

func (j *judge) leave() { j.depth-- }

// saveDir returns a function that undoes any later change of directory.
func (j *judge) saveDir() func() {
	before := j.location
	return func() { j.location = before }
}

// command judges a program with its arguments.
func (j *judge) command(words []word, input *word) {
	if len(words) == 0 || !j.enter(len(words)) {
		return
	}
	defer j.leave()
	if program := words[0]; !program.isKnown() {
		// The name is enough for a denial, as in "$bin"/git.
		if base := withDoubt(path.Base(program.text)); base.isKnown() {
			j.onlyDenials(append([]word{base}, words[1:]...))
		}
		j.unsure(program.shown(), "the program cannot be known")
		return
	}
	c := j.newCall(words, input)
	aliases := c.aliases()
	for _, alias := range aliases {
		j.denials(alias)
	}
	plain := aliases[len(aliases)-1] // under the program's usual name
	uses := codeUses(plain)
	if c.path != "" || (!listed(inert, c.name) && !slices.Contains(j.functions, c.name)) {
		j.allowlists(c, uses)
	}
	j.unwrap(plain)
	for _, use := range uses {
		if j.atExec {
			break
		}
		back := j.saveDir()
		if use.dir != nil {
			j.location = j.movedTo(*use.dir)
		}
		j.command(use.command, nil)
		if use.script != nil {
			j.scriptIn(strings.TrimSpace(c.name+" "+use.name()), *use.script)
		}
		back()
	}
}

// onlyDenials judges a command by the denials, and not by the allowlists.
func (j *judge) onlyDenials(words []word) {
	before := j.skipsAllowlists
	j.skipsAllowlists = true
	j.command(words, nil)
	j.skipsAllowlists = before
}
