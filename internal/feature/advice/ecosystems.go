package advice

import (
	"path"
	"slices"
	"strings"
)

// ecosystem says where one language's tools look for path dependencies. Each field is a list of name patterns.
type ecosystem struct {
	programs string
	// manifests name the dependencies. Those in enclosing also apply from a folder above the workspace.
	manifests, enclosing string
	// installs are the folders in which a link or a manifest belongs to this ecosystem.
	installs string
	// marks are files of which a dependency has at least one.
	marks string
}

var ecosystems = []ecosystem{
	{
		programs:  "node npm npx pnpm pnpx yarn bun bunx deno tsc tsx vite vitest jest eslint turbo",
		manifests: "package.json pnpm-workspace.yaml tsconfig*.json deno.json", enclosing: "pnpm-workspace.yaml",
		installs: "node_modules", marks: "package.json index.[jt]s tsconfig*.json",
	},
	{programs: "go gopls golangci-lint", manifests: "go.mod go.work", enclosing: "go.work", marks: "go.mod"},
	{programs: "cargo cargo-* rustc", manifests: "Cargo.toml", marks: "Cargo.toml"},
	{
		programs: "python* pip* uv uvx poetry pdm hatch pytest tox nox mypy",
		manifests: "pyproject.toml requirements*.txt Pipfile setup.cfg tox.ini " +
			"*.pth *.egg-link __editable__*_finder.py",
		installs: ".venv venv site-packages", marks: "pyproject.toml setup.cfg setup.py __init__.py",
	},
	{
		programs: "mvn mvnw gradle gradlew", manifests: "pom.xml settings.gradle* build.gradle*",
		marks: "pom.xml build.gradle* settings.gradle*",
	},
	{programs: "ruby bundle rake rspec rails", manifests: "Gemfile", marks: "*.gemspec"},
	{programs: "php composer phpunit", manifests: "composer.json", installs: "vendor", marks: "composer.json"},
	{programs: "dotnet", manifests: "*.[cf]sproj", marks: "*.[cf]sproj"},
	{programs: "mix iex", manifests: "mix.exs", marks: "mix.exs"},
	{programs: "dart flutter", manifests: "pubspec.yaml", marks: "pubspec.yaml"},
	{programs: "cmake ctest ninja", manifests: "CMakeLists.txt", marks: "CMakeLists.txt"},
}

// plainPrograms read only the paths that they are given, so no dependency can make them fail.
const plainPrograms = `: [ [[ true false test exit return cd pwd echo printf read set unset export trap wait kill sleep
	exec umask ulimit type which ls cat head tail wc grep egrep rg fd find sed awk sort uniq cut tr diff cmp stat file
	mkdir rmdir rm mv cp ln touch chmod tee tar gzip unzip git gh curl wget nc ssh unshare bwrap printenv date id
	jq`

func matchesAny(patterns, name string) bool {
	for pattern := range strings.FieldsSeq(patterns) {
		if matches, _ := path.Match(pattern, name); matches {
			return true
		}
	}
	return false
}

// ecosystemsOf returns the ecosystems whose tools these programs may have run. For make, or a script, that is all.
func ecosystemsOf(programs []string) (used []ecosystem) {
	for _, program := range programs {
		at := slices.IndexFunc(ecosystems, func(e ecosystem) bool { return matchesAny(e.programs, program) })
		switch {
		case isOneOf(program, plainPrograms):
		case at < 0:
			return ecosystems
		case !slices.Contains(used, ecosystems[at]):
			used = append(used, ecosystems[at])
		}
	}
	return used
}

// wordsIn returns each word and each quoted string of a manifest, without its comments. One reading serves for every
// format, because a word counts only if it turns out to lead to a project on the host.
func wordsIn(text string) (words []string) {
	text = withoutXMLComments(text)
	if strings.Contains(text, "<parent>") && !strings.Contains(text, "<relativePath") {
		words = append(words, "../pom.xml") // Maven's default
	}
	for line := range strings.Lines(text) {
		for _, comment := range []string{" #", " //", "\t#", "\t//"} {
			line, _, _ = strings.Cut(" "+line, comment)
		}
		line = strings.ReplaceAll(line, `\`, "/")
		words = append(words, strings.FieldsFunc(line, isPathEnd)...)
		// These may have spaces in them.
		for _, quoted := range strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(`"'<>:`, r) }) {
			if quoted = strings.TrimSpace(quoted); strings.Contains(quoted, " ") {
				words = append(words, quoted)
			}
		}
	}
	return words
}

func withoutXMLComments(text string) string {
	var kept strings.Builder
	for text != "" {
		before, comment, _ := strings.Cut(text, "<!--")
		kept.WriteString(before)
		_, text, _ = strings.Cut(comment, "-->")
	}
	return kept.String()
}
