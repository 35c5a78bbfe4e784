package setup

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

const (
	// scriptEndings are those of files that a command runs or reads to the model, even if they are not executable.
	scriptEndings = ".sh .bash .zsh .fish .md .jar .pl .lua .jq .awk " + moduleEndings
	// moduleEndings are those of scripts that may need the rest of their project.
	moduleEndings = ".js .mjs .cjs .ts .mts .py .rb .php"
	// projectMarkers are found at the top of a program's own folder.
	projectMarkers = "package.json pyproject.toml pyvenv.cfg requirements.txt deno.json Gemfile composer.json"
	// projectOptions are followed by such a folder.
	projectOptions = "--directory --project --prefix --cwd --dir -C cd"
)

// shellWords returns the arguments of all commands in a shell line. $HOME is written ~, and any other variable $.
func shellWords(line string) (words []string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
	if err != nil {
		return strings.Fields(line)
	}
	syntax.Walk(file, func(n syntax.Node) bool {
		if call, isCall := n.(*syntax.CallExpr); isCall {
			for _, word := range call.Args {
				words = append(words, spell(word.Parts))
			}
		}
		return true
	})
	return words
}

func spell(parts []syntax.WordPart) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(strings.ReplaceAll(part.Value, `\ `, " "))
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(spell(part.Parts))
		case *syntax.ParamExp:
			if part.Param != nil && part.Param.Value == "HOME" {
				text.WriteString("~")
			} else {
				text.WriteString("$")
			}
		default:
			text.WriteString("$")
		}
	}
	return text.String()
}

// withoutMoves fills in the variables that move the set-up on the host, as the sandbox has none of them.
func (g *gatherer) withoutMoves(command string) string {
	if !strings.Contains(command, "$") {
		return command
	}
	return references().ReplaceAllStringFunc(command, func(reference string) string {
		match := references().FindStringSubmatch(reference)
		name := match[1] + match[3]
		if value := g.Getenv(name); slices.Contains(g.Moves, name) && path.IsAbs(value) {
			return value
		}
		return reference
	})
}

// carryScripts shows the programs and scripts among a command's words. Data is not shown: isServer has the user told
// of that, as a hook's paths are mostly those of its logs.
func (g *gatherer) carryScripts(u user, words []string, isServer bool) {
	for i, word := range words {
		if option, value, isPair := strings.Cut(word, "="); isPair && strings.HasPrefix(option, "-") {
			g.carryScripts(u, []string{option, value}, isServer)
			continue
		}
		if rest, isInHome := strings.CutPrefix(word, "${HOME}/"); isInHome {
			word = "~/" + rest
		}
		if u.isIdle || (!path.IsAbs(word) && !strings.HasPrefix(word, "~/")) {
			continue
		}
		s := g.named(u.file, word)
		place := g.fs.Resolve(s.onHost)
		isFile := place.Mode.IsRegular()
		isProject := i > 0 && wordlist.Has(projectOptions, words[i-1]) || isServer && i > 0 && words[i-1] == "node"
		switch {
		case !place.Exists, isWithinAny(s.onHost, systemFolders+" "+neverShown), word == "/tmp":
		case g.Config.IsWritable(place.Path) && len(place.Links) == 0:
		case isFile && (place.IsProgram() || wordlist.Has(scriptEndings, path.Ext(word))):
			g.carryProgram(u, s)
		case !isFile && isProject && g.isProject(place.Path):
			g.carryNamed(u.file, s)
		case isServer && !g.isShown(place.Path):
			g.leaveOut(g.short(s.onHost)+" for "+u.title, "show it with --read "+printable.ShellWord(place.Path))
		}
	}
}

// carryProgram shows a program or a script, with its project if it has one.
func (g *gatherer) carryProgram(u user, s spot) {
	if !g.mayName(u.file, s) {
		return
	}
	target := g.fs.Resolve(s.onHost).Path
	// An environment's python is a link that leads out of it, and a package's command is one that leads into it.
	for _, name := range []string{s.onHost, target} {
		isModule := wordlist.Has(moduleEndings, path.Ext(name)) || path.Base(path.Dir(name)) == "bin"
		if dir := g.projectOf(name); isModule && dir != "" && !g.isShown(g.fs.Resolve(dir).Path) {
			g.carryFolder(g.spotAt(dir))
		}
	}
	if isWithinAny(target, systemFolders) {
		g.show(s, g.fs.Resolve(s.onHost))
	} else {
		g.carryFile(s)
	}
}

// projectOf returns the folder of the project that a file is a part of, or "".
func (g *gatherer) projectOf(name string) string {
	const mostLevels = 3
	if top, _, isPackage := strings.Cut(name, "/node_modules/"); isPackage {
		return top + "/node_modules"
	}
	for range mostLevels {
		name = path.Dir(name)
		if place := g.fs.Resolve(name); g.isWide(place.Path) || g.isSensitive(place) {
			return ""
		}
		if path.Base(name) == ".venv" && g.isProject(path.Dir(name)) {
			continue // it may have the project installed in place
		}
		if g.isProject(name) {
			return name
		}
	}
	return ""
}

func (g *gatherer) isProject(dir string) bool {
	return slices.ContainsFunc(strings.Fields(projectMarkers), func(name string) bool {
		return g.fs.Exists(dir + "/" + name)
	})
}
