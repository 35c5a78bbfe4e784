package layout

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// manager is a version manager, whose programs on PATH need more of its folder.
type manager struct {
	variable string // names its folder; it is set inside, where HOME differs
	inHome   string // its folder by default
	parts    []string
	// choices are the variables by which a shell picks a version.
	choices []string
}

// Only the parts are shown, since some managers keep tokens beside them.
var managers = []manager{
	{"NVM_DIR", ".nvm", []string{"versions"}, nil},
	{"PYENV_ROOT", ".pyenv", []string{"."}, []string{"PYENV_VERSION"}},
	{"RBENV_ROOT", ".rbenv", []string{"."}, []string{"RBENV_VERSION"}},
	{"MISE_DATA_DIR", ".local/share/mise", []string{"installs", "plugins", "shims"}, nil},
	{"ASDF_DATA_DIR", ".asdf", []string{"bin", "installs", "lib", "plugins", "shims"}, nil},
	{"VOLTA_HOME", ".volta", []string{"bin", "tools", "layout.v3", "layout.v4"}, nil},
	{"SDKMAN_DIR", ".sdkman", []string{"candidates"}, nil},
}

var rustup = manager{
	"RUSTUP_HOME", ".rustup", []string{"settings.toml", "toolchains", "update-hashes"}, []string{"RUSTUP_TOOLCHAIN"},
}

// installation is a kind of folder with a bin/ in it, known by a marker.
type installation struct {
	marker string
	parts  []string // nil for the whole folder
}

var unixParts = []string{"bin", "include", "lib", "lib64", "libexec", "share", "pyvenv.cfg"}

var installations = []installation{
	{marker: "pkg/tool"},      // Go
	{marker: "conda-meta"},    // conda
	{marker: "lib/jvm.cfg"},   // Java
	{marker: "Cellar"},        // Homebrew
	{marker: "bin/m2.conf"},   // Maven
	{"pyvenv.cfg", unixParts}, // a Python environment
	{"include/node", unixParts},
	{"lib/node_modules", unixParts},
	{"lib/rustlib", unixParts},
	{"bin/python3", unixParts},
	{"bin/ruby", unixParts},
	{"libexec/git-core", unixParts},
	{"libexec/gcc", unixParts},
}

// pointerVariables name a toolchain's folder. They pass if that folder is visible.
var pointerVariables = []string{
	"GOROOT", "JAVA_HOME", "CONDA_PREFIX", "VIRTUAL_ENV", "SSL_CERT_FILE", "SSL_CERT_DIR", "NIX_SSL_CERT_FILE",
	"NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "LOCALE_ARCHIVE",
}

func toolchainVariables() []string {
	names := slices.Concat(pointerVariables, []string{"CARGO_HOME", "GOPATH", "GOMODCACHE"})
	for _, m := range append(slices.Clip(managers), rustup) {
		names = append(append(names, m.variable), m.choices...)
	}
	return names
}

const toolchainOrigin = "toolchain on PATH"

func (p *planner) grantToolchains() {
	for _, dir := range p.searchPath() {
		p.grantBin(dir)
	}
	if p.findProgram("rustup") != "" {
		p.grantManager(rustup, p.Host.PathVariable(rustup.variable, rustup.inHome))
	}
	for _, name := range pointerVariables {
		if dir := p.Host.PathVariable(name, ""); dir != "" && p.isVisible(p.fs.Resolve(dir).Path) {
			p.pass(name)
		}
	}
}

func (p *planner) grantBin(dir string) {
	place := p.fs.Resolve(dir)
	if !place.Mode.IsDir() || p.isHostile(place.Path) || p.isTooWide(place.Path) {
		return
	}
	for _, m := range managers {
		if root := p.Host.PathVariable(m.variable, ""); root != "" && paths.Within(dir, root) {
			p.grantManager(m, root)
		} else if home, _, found := strings.Cut(dir, "/"+m.inHome+"/"); found {
			p.grantManager(m, home+"/"+m.inHome)
		}
	}
	wasVisible := p.isVisible(place.Path)
	if p.grantPath(dir, toolchainOrigin) && !wasVisible && !p.grantInstallation(place.Path) {
		p.grantLinkedPrograms(place.Path)
	}
}

// isTooWide reports whether a folder holds much more than a toolchain.
func (p *planner) isTooWide(dir string) bool {
	if p.Host.Home == "" {
		return path.Dir(dir) == "/"
	}
	home := p.fs.Resolve(p.Host.Home).Path
	return path.Dir(dir) == "/" || paths.Within(home, dir) || dir == home+"/.local"
}

func (p *planner) grantManager(m manager, root string) {
	if _, done := p.plan.Env[m.variable]; done || root == "" || p.isTooWide(root) {
		return
	}
	for _, part := range m.parts {
		if p.grantPath(path.Join(root, part), toolchainOrigin) {
			p.plan.Env[m.variable] = root
		}
	}
	p.pass(m.choices...)
}

// grantInstallation shows the toolchain that the folder bin belongs to, if it is one.
func (p *planner) grantInstallation(bin string) bool {
	prefix := path.Dir(bin)
	if p.isTooWide(prefix) || !strings.HasSuffix(bin, "bin") {
		return false
	}
	i := slices.IndexFunc(installations, func(kind installation) bool {
		return p.fs.Exists(path.Join(prefix, kind.marker))
	})
	if i < 0 {
		return false
	}
	if installations[i].parts == nil {
		p.grantPath(prefix, toolchainOrigin)
	}
	for _, part := range installations[i].parts {
		p.grantPath(path.Join(prefix, part), toolchainOrigin)
	}
	// A Python environment's interpreter is a link to another installation.
	if installations[i].marker == "pyvenv.cfg" {
		p.grantProgram(path.Join(bin, "python"))
	}
	return true
}

// grantLinkedPrograms follows the links that installers leave in folders such as ~/.local/bin.
func (p *planner) grantLinkedPrograms(dir string) {
	const mostEntries = 512
	entries, _, _ := hostfs.List(dir, mostEntries)
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink != 0 {
			p.grantProgram(path.Join(dir, entry.Name()))
		}
	}
}

func (p *planner) grantProgram(name string) {
	place := p.fs.Resolve(name)
	if !place.IsProgram() || p.isHostile(place.Path) || p.plantedLink(place, nil) != "" {
		return
	}
	wasVisible := p.isVisible(place.Path)
	p.grantPath(name, toolchainOrigin)
	if modules, _, isPackage := strings.Cut(place.Path, "/lib/node_modules/"); isPackage {
		p.grantPath(modules+"/lib/node_modules", toolchainOrigin)
	} else if !wasVisible {
		p.grantInstallation(path.Dir(place.Path))
	}
}

// findProgram returns the real path of a program on PATH that the workspace did not supply.
func (p *planner) findProgram(name string) string {
	for _, dir := range p.searchPath() {
		place := p.fs.Resolve(dir + "/" + name)
		if place.IsProgram() && !p.isHostile(place.Path) && p.plantedLink(place, nil) == "" {
			return place.Path
		}
	}
	return ""
}
