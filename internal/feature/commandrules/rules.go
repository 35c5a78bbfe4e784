// Package commandrules judges commands by a policy's rules: a shell string on its syntax tree, and a program at its exec.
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

// Rules is safe for concurrent use.
type Rules struct {
	link.Commands
	// ShellHome is what ~ means to the command, where that is not Home.
	ShellHome string
	// deny holds the denials by program. Those whose program is a glob or a path are under "".
	deny    map[string][]*pattern
	allow   [][]*pattern
	outside []*pattern
}

// New compiles the rules.
func New(spec link.Commands) *Rules {
	r := &Rules{Commands: spec, deny: map[string][]*pattern{}}
	lists := map[link.CommandList]int{}
	for _, entry := range spec.Rules {
		for _, p := range patterns(strings.TrimSpace(entry.Text)) {
			switch p.text, p.origin = entry.Text, entry.Origin; entry.List {
			case link.DenyList:
				r.addDenial(p)
			case link.OutsideList:
				r.outside = append(r.outside, p)
			default:
				if _, seen := lists[entry.List]; !seen {
					lists[entry.List], r.allow = len(r.allow), append(r.allow, nil)
				}
				r.allow[lists[entry.List]] = append(r.allow[lists[entry.List]], p)
			}
		}
	}
	return r
}

func patterns(text string) (all []*pattern) {
	if !strings.HasPrefix(text, "@") {
		return []*pattern{compile(text)}
	}
	for _, set := range sets {
		for _, rule := range set.rules {
			if text == set.name || text == paths.Dangerous {
				p := compile(rule.words)
				p.when, p.set = rule.when, set.name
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

// Outcome is how a command fared, best first.
type Outcome uint8

// The outcomes.
const (
	Approved Outcome = iota
	// Unsure means that what the command runs cannot be known before it does.
	Unsure
	Denied
)

// Verdict says why a command is not approved. What holds only the words that decided it, as others may be secrets.
type Verdict struct {
	Outcome    Outcome
	What, Hint string
}

// The limits on a shell string. maxWork bounds the words that all its commands hand on to others.
const (
	MaxScript = 128 << 10
	MaxDepth  = 64
	maxWork   = 4 * MaxScript
)

// judge is one judgement in progress.
type judge struct {
	*Rules
	whereabouts
	// succeeded is where the latest cd leads if it works.
	succeeded whereabouts
	verdict   Verdict
	paths     hostfs.Resolver
	// atExec is set when programs that the call starts will be judged in their turn.
	atExec bool
	// excused is set while the allowlists do not apply.
	excused     bool
	depth, work int
	sources     []string // the scripts so far
	touched     map[string]mention
	functions   []string
}

func (r *Rules) newJudge(dir string) *judge {
	return &judge{Rules: r, whereabouts: whereabouts{dir: dir}}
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

// Argv judges a program with its arguments, and all that those show it to run.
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

// enter goes a level deeper at some cost, and reports whether to go on. If so, leave must follow.
func (j *judge) enter(cost int) bool {
	if j.work += cost; j.depth >= MaxDepth {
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
	j.refuse("a command nested more than "+fmt.Sprint(MaxDepth)+" deep", "that is the limit; flatten it, or put it in a file")
}

func (j *judge) leave() { j.depth-- }

// stay returns a function that takes back any change of directory.
func (j *judge) stay() func() {
	before := j.whereabouts
	return func() { j.whereabouts = before }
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
	plain := aliases[len(aliases)-1]
	uses := codeUses(plain)
	if c.path != "" || (!listed(inert, c.name) && !slices.Contains(j.functions, c.name)) {
		j.allowlists(c, uses)
	}
	j.unwrap(plain)
	for _, use := range uses {
		if j.atExec {
			break
		}
		back := j.stay()
		if use.dir != nil {
			j.whereabouts = j.movedTo(*use.dir)
		}
		if j.command(use.command, nil); use.script != nil {
			j.scriptIn(strings.TrimSpace(c.name+" "+use.name()), *use.script)
		}
		back()
	}
}

// onlyDenials judges a command that needs no permission of its own.
func (j *judge) onlyDenials(words []word) {
	before := j.excused
	j.excused = true
	j.command(words, nil)
	j.excused = before
}
