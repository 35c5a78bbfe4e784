package commandrules

import (
	"path"
	"slices"
	"strings"
)

// Exec is a program that is about to start.
type Exec struct {
	// Path is absolute, as it was asked for. Real is where its links lead.
	Path, Real string
	Argv       []string
	Dir        string
	// By returns the process that asks, then its parent, and so on. Past the last it returns the zero value.
	By func(generation int) Process
}

// Process is a running program.
type Process struct {
	Program string
	// Name is the kernel's short name for the process. For a script it is the script's, and not the interpreter's.
	Name string
	Argv []string
}

// Exec judges one program. The programs that it starts are judged at their own execs.
func (r *Rules) Exec(e Exec) Verdict {
	j := r.newJudge(e.Dir)
	j.atExec = true
	j.work = -MaxDepth * len(e.Argv)
	if len(e.Argv) == 0 {
		e.Argv = []string{e.Path}
	}
	args := literals(e.Argv[1:])
	as := func(name string) []word { return append([]word{{text: name}}, args...) }
	j.command(as(e.Path), nil)
	if j.verdict.Outcome == Denied && len(r.allow) > 0 && j.isHelper(e, j.newCall(as(e.Path), nil)) {
		j.verdict = Verdict{}
		j.onlyDenials(as(e.Path))
	}
	// The denials also apply under the link's target, and under argv[0], by which a multi-call program chooses what to
	// be.
	for _, name := range []string{e.Real, path.Base(e.Argv[0])} {
		if name != e.Path && name != path.Base(e.Path) && !listed("busybox toybox coreutils", path.Base(name)) {
			j.onlyDenials(as(name))
		}
	}
	if j.verdict.Outcome == Unsure {
		return Verdict{}
	}
	return j.verdict
}

// isHelper reports whether an allowed program starts this one only to do its own work.
func (j *judge) isHelper(e Exec, c call) bool {
	caller := e.By(0)
	isPlanted := j.isPlanted(c.path, &j.paths)
	parent := path.Base(caller.Program)
	letters, _ := shellArguments(c.args)
	switch {
	case caller.Program == "":
		return false
	case listed("env coreutils busybox", parent) && len(caller.Argv) > 0 && path.Base(caller.Argv[0]) == "env":
		return caller.Name != "env" && !isPlanted // it is a script's "#!/usr/bin/env node"
	case isShell(caller):
		if j.runsInstalledScript(caller) && !isPlanted {
			return true
		}
	case caller.Program == e.Real:
		return true
	case listed(shells, c.name) && strings.Contains(letters, "c") && !isPlanted:
		// This is system(3). What the shell starts is judged.
		isParent := func(w wrapper) bool { return w.subcommand == "" && listed(w.programs, parent) }
		return !slices.ContainsFunc(wrappers, isParent) && !listed("xargs find", parent)
	}
	for generation := 1; isShell(caller) && generation < MaxDepth; generation++ {
		caller = e.By(generation)
	}
	return slices.ContainsFunc(helpers, func(known helperSet) bool {
		return listed(known.programs, path.Base(caller.Program)) &&
			((!isPlanted && listed(known.helpers, c.name)) || listed(known.built, c.path))
	})
}

func isShell(p Process) bool {
	name := path.Base(p.Program)
	return listed(shells, name) || (name == "busybox" && len(p.Argv) > 0 && listed(shells, path.Base(p.Argv[0])))
}

// runsInstalledScript reports whether a shell is running a script that no command can change, such as a version
// manager's shim.
func (j *judge) runsInstalledScript(shell Process) bool {
	letters, operands := shellArguments(literals(shell.Argv[min(1, len(shell.Argv)):]))
	if len(operands) == 0 || strings.ContainsAny(letters, "cs") {
		return false
	}
	script := operands[0].text
	if !path.IsAbs(script) || listed("/dev/* /proc/*", script) {
		return false
	}
	return !j.isOwn(path.Clean(script)) && !j.isOwn(j.paths.Resolve(script).Path)
}
