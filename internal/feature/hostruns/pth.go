package hostruns

import (
	"path"
	"regexp"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// usualStatements are what setuptools, hatch, meson, scikit-build and coverage put in .pth files. NAME stands for the
// name of a module. Each only loads an installed package, and any install can change what such a package does.
const usualStatements = `import os
var = 'SETUPTOOLS_USE_DISTUTILS'
enabled = os.environ.get(var, 'NAME') == 'local'
enabled and __import__('_distutils_hack').add_shim()
import __editable___NAME_finder
__editable___NAME_finder.install()
import _editable_impl_NAME
import _NAME_editable
import _NAME_editable_loader
import sys
sys.__plen = len(sys.path)
new = sys.path[sys.__plen:]
del sys.path[sys.__plen:]
p = getattr(sys, '__egginsert', 0)
sys.path[p:p] = new
sys.__egginsert = p + len(new)
import sys, types, os
has_mfs = sys.version_info > (3, 5)
p = os.path.join(sys._getframe(1).f_locals['sitedir'], *('NAME',))
p = os.path.join(sys._getframe(1).f_locals['sitedir'], *('NAME', 'NAME'))
importlib = has_mfs and __import__('importlib.util')
importlib = __import__('importlib.util')
has_mfs and __import__('importlib.machinery')
__import__('importlib.machinery')
m = has_mfs and ` + loadNamespace + `
m = ` + loadNamespace + `
m = m or sys.modules.setdefault('NAME', types.ModuleType('NAME'))
m = m or not has_mfs and sys.modules.setdefault('NAME', types.ModuleType('NAME'))
mp = (m or []) and m.__dict__.setdefault('__path__',[])
(p not in mp) and mp.append(p)
m and setattr(sys.modules['NAME'], 'NAME', m)
import os, sys
` + startCoverage + "\n" + startPytestCov

const (
	loadNamespace = `sys.modules.setdefault('NAME', importlib.util.module_from_spec(` +
		`importlib.machinery.PathFinder.find_spec('NAME', [os.path.dirname(p)])))`
	startCoverage = `exec('import os\n\nif os.getenv("COVERAGE_PROCESS_START") ` +
		`or os.getenv("COVERAGE_PROCESS_CONFIG"):\n try:\n  import coverage\n except:\n  pass\n else:` +
		`\n  coverage.process_startup(slug="pth")')`
	startPytestCov = `exec('if \'COV_CORE_SOURCE\' in os.environ:\n try:\n  from pytest_cov.embed import init` +
		`\n  init()\n except Exception as exc:\n  sys.stderr.write(` +
		`\n   "pytest-cov: Failed to setup subprocess coverage. "` +
		`\n   "Environ: {0!r} "\n   "Exception: {1!r}\\n".format(\n    dict((k, v) for k, v in os.environ.items() ` +
		`if k.startswith(\'COV_CORE\')),\n    exc\n   )\n  )\n')`
)

// isUsualPathFile reports whether a .pth file has only well-known code, and adds no folder with a start-up module.
func (e *examination) isUsualPathFile(name string) bool {
	data, err := hostfs.ReadFile(name, maxFileSize)
	folders, isUsual := readPathFile(string(data))
	for _, folder := range folders {
		if !path.IsAbs(folder) {
			folder = path.Dir(name) + "/" + folder
		}
		for _, ending := range []string{"", ".py", ".pyc", ".so"} {
			isUsual = isUsual && !e.resolver.Exists(folder+"/sitecustomize"+ending)
		}
	}
	return isUsual && err == nil
}

// readPathFile returns the folders that a .pth file adds, and whether all its code is well known. Python runs each line
// that starts with "import" and a blank.
func readPathFile(text string) (folders []string, isUsual bool) {
	const mostFolders = 1000
	// These are the line ends of Python's splitlines.
	isLineEnd := func(r rune) bool { return strings.ContainsRune("\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029", r) }
	choices := strings.NewReplacer("\n", "|", " ", " ?", "NAME", `[\w.]+`).Replace(regexp.QuoteMeta(usualStatements))
	usual := regexp.MustCompile(`^ *(` + choices + `|) *$`)
	for line := range strings.FieldsFuncSeq(strings.TrimPrefix(text, "\ufeff"), isLineEnd) {
		if !strings.HasPrefix(line, "import ") && !strings.HasPrefix(line, "import\t") {
			folders = append(folders, strings.TrimSpace(line))
			continue
		}
		for statement := range strings.SplitSeq(line, ";") {
			if !usual.MatchString(statement) {
				return nil, false
			}
		}
	}
	return folders[:min(len(folders), mostFolders)], len(folders) <= mostFolders
}
