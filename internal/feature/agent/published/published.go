// Package published says which npm packages the agents come in, and where their binaries are. Start at All.
package published

import (
	"runtime"
	"slices"
	"strings"
)

// Package is an agent's npm package. It only starts a binary, which is in an optional dependency for each platform.
type Package struct {
	Program, Name string
	// native lists the binary's possible paths, relative to node_modules. OS, ARCH and TRIPLE are placeholders.
	native []string
}

// All has the package of each agent that Cordon's image holds.
var All = []Package{
	{"claude", "@anthropic-ai/claude-code", []string{
		"@anthropic-ai/claude-code-OS-ARCH/claude",
		"@anthropic-ai/claude-code-OS-ARCH-musl/claude",
	}},
	{"codex", "@openai/codex", []string{"@openai/codex-OS-ARCH/vendor/TRIPLE/bin/codex"}},
	{"opencode", "opencode-ai", []string{
		"opencode-OS-ARCH-baseline/bin/opencode",
		"opencode-OS-ARCH/bin/opencode",
		"opencode-OS-ARCH-musl/bin/opencode",
	}},
}

// outsideImage has the other agents that come as a binary.
var outsideImage = []Package{
	{"copilot", "@github/copilot", []string{
		"@github/copilot-OS-ARCH/copilot",
		"@github/copilot-OSmusl-ARCH/copilot",
	}},
}

// Natives returns the paths, from node_modules, at which this machine may have an agent's binary.
func Natives(program string) (names []string) {
	for _, p := range slices.Concat(All, outsideImage) {
		if p.Program != program {
			continue
		}
		for _, binary := range p.Binaries(runtime.GOOS) {
			names = append(names, binary.Package+"/"+binary.File)
		}
	}
	return names
}

// Of returns the package of an agent in All.
func Of(program string) Package {
	for _, p := range All {
		if p.Program == program {
			return p
		}
	}
	return Package{}
}

// Machine names this processor as `uname -m` does on Linux.
func Machine() string {
	return map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]
}

// Binary is a file in a package.
type Binary struct{ Package, File string }

// Binaries returns the package's binaries for an operating system on this processor, the best first.
func (p Package) Binaries(system string) (all []Binary) {
	triple := Machine() + map[string]string{"linux": "-unknown-linux-musl", "darwin": "-apple-darwin"}[system]
	arch := strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	fill := strings.NewReplacer("OS", system, "ARCH", arch, "TRIPLE", triple)
	for _, name := range p.native {
		name = fill.Replace(name)
		end := strings.Index(name, "-"+system)
		end += strings.IndexByte(name[end:], '/')
		all = append(all, Binary{name[:end], name[end+1:]})
	}
	return all
}
