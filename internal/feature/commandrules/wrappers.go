package commandrules

import (
	"slices"
	"strings"
)

// wrapper is a program whose arguments are another command.
type wrapper struct {
	programs, subcommand string
	// short and long are its options that take a value, and script the options whose value is a shell string.
	short, long, script string
	// operands counts the words between its options and the command.
	operands int
	// joins is set if it hands the command's words to a shell as one string.
	joins bool
	// inProcess is set if no exec follows, so that an exec of the wrapper is the last that the guard sees.
	inProcess bool
}

var wrappers = []wrapper{
	{programs: "builtin nohup setsid unbuffer chronic caffeinate eatmydata fakeroot valgrind dbus-run-session"},
	{programs: "busybox toybox coreutils", inProcess: true},
	{programs: "ld-linux* ld-musl* ld.so", long: "--library-path --preload --argv0 --audit", inProcess: true},
	{programs: "command"},
	{programs: "exec", short: "a"},
	{programs: "nice", short: "n", long: "--adjustment"},
	{programs: "ionice", short: "cn", long: "--class --classdata"},
	{programs: "time", short: "fo", long: "--format --output"},
	{programs: "timeout gtimeout", short: "sk", long: "--signal --kill-after", operands: 1},
	{programs: "stdbuf", short: "ioe", long: "--input --output --error"},
	{programs: "taskset chrt chroot", operands: 1},
	{
		programs: "flock", operands: 1,
		short: "wEc", long: "--timeout --wait --conflict-exit-code --command", script: "-c --command",
	},
	{programs: "strace ltrace", short: "aeEoOpPsSuXIb", long: "--output"},
	{programs: "prlimit setpriv unshare nsenter systemd-run"},
	{programs: "xvfb-run", short: "nsefpw"},
	{programs: "sudo doas pkexec run0", short: "ugCDhpRrTtU", long: "--user --group --chdir --host --prompt"},
	{programs: "su runuser script", short: "cgGsu", long: "--command", script: "-c --command", operands: 1},
	{programs: "watch", short: "nq", long: "--interval", joins: true},
	{programs: "npx bunx pnpx", short: "pcw", long: "--package --call --workspace", script: "-c --call"},
	{
		programs: "npm pnpm yarn bun", subcommand: "exec x dlx",
		short: "pcw", long: "--package --call --workspace", script: "-c --call",
	},
	{programs: "uvx", short: "pw", long: "--from --with --python"},
	{
		programs: "uv poetry pdm pipx pipenv hatch conda mamba micromamba", subcommand: "run",
		short: "npw",
		long:  "--with --python --project --directory --group --extra --package --env-file --spec --name --prefix",
	},
	{programs: "uv", subcommand: "tool", short: "pw", long: "--from --with --python", operands: 1},
	{programs: "corepack"},
	{programs: "bundle", subcommand: "exec"},
}

// unwrap judges the command that a call runs for its caller, if there is one.
func (j *judge) unwrap(c call) {
	for i := range wrappers {
		if w := &wrappers[i]; listed(w.programs, c.name) && (w.inProcess || !j.atExec) {
			j.wrapped(w, c)
		}
	}
	switch {
	case listed(interpreters, c.name):
		j.interpreted(c)
	case j.atExec:
	case listed(shells, c.name):
		j.shell(c)
	case c.name == "env":
		j.env(c)
	case c.name == "xargs":
		j.xargs(c)
	default:
		j.builtin(c)
	}
}

func (j *judge) wrapped(w *wrapper, c call) {
	args := c.args
	if w.subcommand != "" {
		if args = c.afterGlobals(); len(args) == 0 || !listed(w.subcommand, args[0].text) {
			return
		}
		args = args[1:]
	}
	options, args := leadingOptions(args, w.short, w.long)
	for range w.operands {
		if len(args) > 0 && args[0].doubt != split {
			var more []option
			more, args = leadingOptions(args[1:], w.short, w.long)
			options = append(options, more...)
		}
	}
	if _, onlyAsks := valueOf(options, "-v -V"); onlyAsks && c.name == "command" {
		return
	}
	if script, found := valueOf(options, w.script); found {
		j.scriptIn(c.name, script)
		return
	}
	if w.joins {
		j.scriptIn(c.name, joined(args))
		return
	}
	args = j.assignments(args)
	if len(args) == 0 {
		return
	}
	if w.subcommand != "" || strings.HasSuffix(c.name, "x") {
		// A package runner takes NAME@VERSION.
		if at := strings.LastIndexByte(args[0].text, '@'); at > 0 {
			args = append([]word{withDoubt(args[0].text[:at])}, args[1:]...)
		}
	}
	// A new argv[0] matters, as git takes its subcommand from it.
	if name, renames := valueOf(options, "-a --argv0"); renames && listed("exec ld*", c.name) {
		j.onlyDenials(append([]word{name}, args[1:]...))
	}
	j.command(args, c.input)
}

// assignments judges the NAME=VALUE words at the start, and returns the rest.
func (j *judge) assignments(args []word) []word {
	for len(args) > 0 && args[0].doubt != split {
		name, _, isAssignment := strings.Cut(args[0].start(), "=")
		if !isAssignment {
			break
		}
		j.assignment(name, args[0].from(len(name)+1))
		args = args[1:]
	}
	return args
}

func (j *judge) env(c call) {
	options, args := leadingOptions(c.args, "uCSa", "--unset --chdir --split-string --argv0")
	if len(args) > 0 && args[0].text == "-" {
		args = args[1:]
	}
	if dir, moves := valueOf(options, "-C --chdir"); moves {
		defer j.saveDir()()
		j.location = j.movedTo(dir)
	}
	if text, splits := valueOf(options, "-S --split-string"); splits {
		if strings.ContainsAny(text.text, `\'"$#`+hole) {
			j.unsure("env -S", "its words cannot be known")
		}
		unquoted := strings.NewReplacer(`"`, "", "'", "", hole, "").Replace(text.text)
		j.command(slices.Concat([]word{{text: "env"}}, literals(strings.Fields(unquoted)), args), c.input)
	} else if args = j.assignments(args); len(args) > 0 {
		if name, renames := valueOf(options, "-a --argv0"); renames {
			j.onlyDenials(append([]word{name}, args[1:]...))
		}
		j.command(args, c.input)
	}
}

func (j *judge) xargs(c call) {
	// The value of -e can only be attached.
	args := slices.Clone(c.args)
	for i := 0; i < len(args) && args[i].isOption(); i++ {
		if strings.HasPrefix(args[i].text, "-e") {
			args[i].text = "-e"
		}
	}
	const valued = "--arg-file --delimiter --max-args --max-procs --max-chars --process-slot-var"
	options, args := leadingOptions(args, "adEILnPs", valued)
	if len(args) == 0 {
		args = []word{{text: "echo"}}
	}
	mark, replaces := valueOf(options, "-I -i --replace")
	if !replaces {
		j.command(append(slices.Clip(args), word{hole, split}), nil)
		return
	}
	if !mark.isKnown() {
		j.unsure("xargs -I", "what it replaces cannot be known")
	} else if mark.text == "" {
		mark.text = "{}"
	}
	j.command(replaced(args, mark.text, word{hole, opaque}), nil)
}
