package hostruns

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

const (
	venvConfig   = "pyvenv.cfg"
	sitePackages = "/site-packages/"
	// startupModules are imported as Python starts. virtualenv and uv bring the last.
	startupModules = "sitecustomize usercustomize _virtualenv"
)

// venvOf returns the environment that would run a file unasked, going by the path alone, or "".
func venvOf(name string) string {
	dir := path.Dir(name)
	if before, _, isPackage := strings.Cut(name, sitePackages); isPackage && isStartupFile(name) {
		return path.Dir(path.Dir(before)) // above lib/python3.N
	}
	if path.Base(dir) == "bin" && isStartupFile(name) {
		return path.Dir(dir)
	}
	return ""
}

// isStartupFile reports whether activating an environment, or starting its Python, may run the file.
func isStartupFile(name string) bool {
	if _, rest, isPackage := strings.Cut(name, sitePackages); isPackage {
		first, _, isNested := strings.Cut(rest, "/")
		module, _, _ := strings.Cut(first, ".")
		return wordlist.Has(startupModules, module) || (!isNested && path.Ext(first) == ".pth")
	}
	base := path.Base(name)
	return path.Base(path.Dir(name)) == "bin" && (isActivator(base) || paths.IsShadowed(base))
}

func isActivator(base string) bool {
	stem, _, _ := strings.Cut(strings.ToLower(base), ".")
	return wordlist.Has("activate activate_this deactivate postactivate preactivate", stem)
}

func (w *watch) noteVenvs() {
	w.venvs = map[string]string{}
	active := w.Config.Host.PathVariable("VIRTUAL_ENV", "")
	for _, dir := range []string{active, w.workspace + "/.venv", w.workspace + "/venv"} {
		if dir != "" && exists(dir+"/"+venvConfig) {
			w.venvs[hostfs.Resolve(dir).Path] = hostfs.Identity(dir + "/bin")
		}
	}
}

// age says what a command did to an environment as a whole.
type age uint8

const (
	noVenv age = iota
	made
	remade // in place of an earlier one
	kept
)

func (e *examination) ageOf(dir string) age {
	found := noVenv
	// Running venv again over an old environment leaves its Python alone.
	for _, marker := range []string{venvConfig, "bin/python", "bin/python3"} {
		name := dir + "/" + marker
		isChanged := e.isChanged(name)
		if exists(name) && isChanged {
			found = max(found, made)
		} else if exists(name) {
			found = kept
		}
	}
	switch identity, existed := e.venvs[dir]; {
	case !existed:
		return found
	case identity == hostfs.Identity(dir+"/bin"):
		return kept
	}
	return max(found, remade)
}

func (e *examination) examineVenv(dir string) {
	const mostEntries = 50_000
	age := e.ageOf(dir)
	if age == noVenv {
		return
	}
	folders := []string{dir + "/bin"}
	for _, lib := range []string{"/lib/", "/lib64/"} {
		versions, _, _ := hostfs.List(dir+lib, maxPlaces)
		for _, version := range versions {
			site := e.resolver.Resolve(dir + lib + version.Name() + sitePackages).Path
			folders = append(folders, site, site+"/sitecustomize", site+"/usercustomize")
		}
	}
	slices.Sort(folders)
	for _, folder := range slices.Compact(folders) {
		entries, _, _ := hostfs.List(folder, mostEntries)
		for _, entry := range entries {
			if name := folder + "/" + entry.Name(); !entry.IsDir() && isStartupFile(name) {
				e.examineStartupFile(dir, name, age)
			}
		}
	}
}

func (e *examination) examineStartupFile(venv, name string, age age) {
	if !e.leadsToChange(e.resolver.Resolve(name)) {
		return
	}
	switch base := path.Base(name); {
	case strings.Contains(name, sitePackages):
		isPartOfIt := age == made || (age == remade && strings.HasPrefix(base, "_virtualenv."))
		if !isPartOfIt && (path.Ext(base) != ".pth" || !e.isUsualPathFile(name)) {
			e.add(name, "every start of Python in "+e.relative(venv))
		}
	case !isActivator(base):
		e.add(name, "any use of "+base+" while "+e.relative(venv)+" is active")
	case age == made:
	case !e.isStockActivator(venv, name, age):
		e.add(name, "activating "+e.relative(venv))
	}
}

// isStockActivator reports whether a script is what the venv module of the environment's Python writes. A remade
// environment passes if there is nothing to compare with, as when uv or virtualenv made it.
func (e *examination) isStockActivator(venv, name string, age age) bool {
	config, _ := hostfs.ReadFile(venv+"/"+venvConfig, maxFileSize)
	if age == remade && (bytes.Contains(config, []byte("\nuv =")) || bytes.Contains(config, []byte("\nvirtualenv ="))) {
		return true
	}
	python := e.resolver.Resolve(venv + "/bin/python").Path
	script, err := hostfs.ReadFile(name, maxFileSize)
	if err != nil {
		return false
	}
	if e.Config.IsWritable(python) {
		return age == remade
	}
	scripts := path.Dir(path.Dir(python)) + "/lib/" + path.Base(python) + "/venv/scripts/"
	for _, folder := range []string{"common/", "posix/"} {
		template, err := hostfs.ReadFile(scripts+folder+path.Base(name), maxFileSize)
		if err == nil {
			return fillsTemplate(string(script), string(template))
		}
	}
	return age == remade && !exists(scripts)
}

// fillsTemplate reports whether text is the template with plain words in place of its __VENV_NAME__ marks.
func fillsTemplate(text, template string) bool {
	const plain = `(?:[\w./@+-]+|'[\p{L}\w./@+ ()-]+'|\([\w.@+-]+\) )`
	pattern := regexp.MustCompile(`__VENV_[A-Z_]+?__`).ReplaceAllLiteralString(regexp.QuoteMeta(template), plain)
	isMatch, _ := regexp.MatchString(`^`+pattern+`$`, text)
	return isMatch
}
