package layout

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// The ambient variables pass from the caller to each command by default. None is meant for a secret, a socket or a
// file of the host's. The list is in docs/configuration.md too.
const (
	// preferenceVariables say how programs are to talk and behave. LC_* counts too.
	preferenceVariables = `LANG LANGUAGE TZ TIME_STYLE QUOTING_STYLE POSIXLY_CORRECT
		TERM COLORTERM TERM_PROGRAM TERM_PROGRAM_VERSION COLORFGBG COLUMNS LINES MANWIDTH
		NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE LS_COLORS LSCOLORS GREP_COLORS GCC_COLORS CARGO_TERM_COLOR
		PY_COLORS NODE_DISABLE_COLORS
		CI CONTINUOUS_INTEGRATION DEBIAN_FRONTEND DEBUG SOURCE_DATE_EPOCH
		DO_NOT_TRACK DOTNET_CLI_TELEMETRY_OPTOUT DOTNET_NOLOGO NEXT_TELEMETRY_DISABLED NO_UPDATE_NOTIFIER
		EMAIL GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_AUTHOR_DATE GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL GIT_COMMITTER_DATE
		JJ_USER JJ_EMAIL GIT_TERMINAL_PROMPT GIT_MERGE_AUTOEDIT GIT_OPTIONAL_LOCKS GIT_LFS_SKIP_SMUDGE
		NODE_ENV NODE_NO_WARNINGS RAILS_ENV RACK_ENV MIX_ENV
		PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PYTHONHASHSEED PYTHONUTF8 PYTHONIOENCODING PYTHONFAULTHANDLER
		RUST_BACKTRACE RUST_LOG RUST_TEST_THREADS GOTRACEBACK GOMAXPROCS
		CARGO_BUILD_JOBS CARGO_INCREMENTAL CMAKE_BUILD_PARALLEL_LEVEL CMAKE_BUILD_TYPE CTEST_PARALLEL_LEVEL
		CTEST_OUTPUT_ON_FAILURE OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS
		CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER CUDA_LAUNCH_BLOCKING CUDA_MODULE_LOADING PYTORCH_CUDA_ALLOC_CONF
		HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES GPU_DEVICE_ORDINAL HSA_OVERRIDE_GFX_VERSION`

	// programVariables hold a program that tools start, and maybe its arguments. Without one, tools use a default.
	programVariables = `SHELL EDITOR VISUAL PAGER MANPAGER GIT_EDITOR GIT_SEQUENCE_EDITOR GIT_PAGER GH_PAGER`

	// optionVariables hold options, which may name code to run.
	optionVariables = `LESS MORE MAKEFLAGS GNUMAKEFLAGS GOFLAGS GOOS GOARCH GOEXPERIMENT CGO_ENABLED
		RUSTFLAGS RUSTDOCFLAGS PYTHONWARNINGS PYTEST_ADDOPTS`

	// compilerVariables describe the host's compilers, which an image does not have.
	compilerVariables = `CC CXX CPP FC AR AS LD NM RANLIB STRIP CFLAGS CXXFLAGS CPPFLAGS FFLAGS LDFLAGS LDLIBS
		CGO_CFLAGS CGO_CXXFLAGS CGO_CPPFLAGS CGO_LDFLAGS CPATH LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH
		CMAKE_GENERATOR MACOSX_DEPLOYMENT_TARGET`
)

const (
	// filterVariables hold lists in which "auth=debug" or "*.key=01" is no secret.
	filterVariables = `RUST_LOG DEBUG LS_COLORS`
	// desktopEditors need a window or a server on the host.
	desktopEditors = `code code-insiders codium cursor windsurf zed zeditor subl mate bbedit open xdg-open idea gedit
		gnome-text-editor kate kwrite mousepad gvim mvim emacsclient nvr`
	// inEveryImage are the programs that any system has.
	inEveryImage = `true false cat sh /bin/true /bin/false /bin/cat /bin/sh`
)

func isPreference(name string) bool {
	return wordlist.Has(preferenceVariables, name) || strings.HasPrefix(name, "LC_")
}

func isAmbient(name string) bool {
	return isPreference(name) || wordlist.Has(programVariables, name) || wordlist.Has(optionVariables, name) ||
		wordlist.Has(compilerVariables, name)
}

// Ambient returns the NAME=VALUE pairs of a caller's environment that pass by default. withheld names those that are
// left out because their value seems to hold a secret.
func Ambient(environ []string) (pairs, withheld []string) {
	redactor := journal.NewRedactor(nil, environ)
	isSecret := func(text string) bool { return redactor.Text(text) != text }
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		if !isAmbient(name) {
			continue
		}
		if strings.HasSuffix(name, "MAKEFLAGS") {
			value = makeOptions(value)
		}
		parts := []string{value}
		if wordlist.Has(filterVariables, name) && !strings.Contains(value, "://") {
			parts = strings.FieldsFunc(value, func(r rune) bool { return r == ':' || r == '=' })
		}
		if slices.ContainsFunc(parts, isSecret) {
			withheld = append(withheld, name)
		} else {
			pairs = append(pairs, name+"="+value)
		}
	}
	return pairs, withheld
}

// makeOptions drops what a make on the host adds for its own children: its job server, which is out of reach, and the
// variables of its command line, which may be anything.
func makeOptions(flags string) string {
	options, _, _ := strings.Cut(" "+flags+" ", " -- ")
	isJobServer := func(word string) bool { return strings.HasPrefix(word, "--jobserver-") }
	return strings.Join(slices.DeleteFunc(strings.Fields(options), isJobServer), " ")
}

// Preferences returns the pairs that cannot choose what code runs.
func Preferences(pairs []string) []string {
	return slices.DeleteFunc(slices.Clone(pairs), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !isPreference(name)
	})
}

// Variables returns all of one command's variables, given the result of Ambient. The plan's own win.
func (plan *Plan) Variables(ambient []string) map[string]string {
	env := map[string]string{}
	for _, pair := range slices.Backward(ambient) { // as for getenv, the first of two counts
		name, value, _ := strings.Cut(pair, "=")
		switch {
		case wordlist.Has(compilerVariables, name) && plan.planner.shape.Image:
		case wordlist.Has(programVariables, name) && !plan.planner.canStart(value):
		default:
			env[name] = value
		}
	}
	maps.Copy(env, plan.Env)
	return env
}

// VariableNames lists the variables of a command that this process would start.
func (plan *Plan) VariableNames() []string {
	ambient, _ := Ambient(plan.planner.Host.Environ)
	return slices.Sorted(maps.Keys(plan.Variables(ambient)))
}

// canStart reports whether the program of a command line would work in the sandbox.
func (p *planner) canStart(line string) bool {
	program := firstWord(line)
	switch {
	case program == "" || program == ":":
		return true
	case len(p.grants) == 0: // there are no walls
		return true
	case p.shape.Image:
		return wordlist.Has(inEveryImage, program)
	case wordlist.Has(desktopEditors, path.Base(program)):
		return false
	case strings.Contains(program, "/"):
		return path.IsAbs(program) && p.showsProgram(program)
	}
	for dir := range strings.SplitSeq(p.plan.Env["PATH"], ":") {
		if p.showsProgram(dir + "/" + program) {
			return true
		}
	}
	return false
}

// firstWord returns the first word of a command line, which may be quoted.
func firstWord(line string) string {
	line = strings.TrimSpace(line)
	end := " "
	if strings.HasPrefix(line, `"`) || strings.HasPrefix(line, "'") {
		end, line = line[:1], line[1:]
	}
	word, _, _ := strings.Cut(line, end)
	return word
}

// showsProgram looks at the host anew, as a warm sandbox asks long after it was planned.
func (p *planner) showsProgram(name string) bool {
	place := hostfs.Resolve(name)
	return place.IsProgram() && p.shows(place)
}

// shows reports whether the name that led to a place on the host leads there in the sandbox too.
func (p *planner) shows(place hostfs.Place) bool {
	_, isHidden := covering(p.hidden, place.Path)
	return place.Exists && p.isVisible(place.Path) && !isHidden && !slices.ContainsFunc(place.Links, p.lacksLink)
}

// lacksLink reports whether a link of the host's is absent from the sandbox.
func (p *planner) lacksLink(l hostfs.Link) bool { return p.links[l.Path] == "" && !p.isVisible(l.Path) }
