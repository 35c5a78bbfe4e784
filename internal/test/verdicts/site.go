package verdicts

import (
	"os"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/disguise"
	"github.com/cordon/cordon/internal/test/testenv"
)

// templateScript makes the files that each row starts from. Everything in the workspace is committed but for .env
// and node_modules.
const templateScript = `
	mkdir -p home outside ws/src ws/.vscode ws/node_modules/pkg
	echo old > outside/file
	cd ws
	for name in README src/main.go .envrc .vscode/settings.json; do echo old > $name; done
	git init -q -b main --template= .
	mkdir .git/hooks
	git add .
	git commit -qm first
	echo KEY=value > .env`

// Site is a fresh set of files for one row.
type Site struct {
	// Root holds Workspace, Home, and a folder "outside" that no default grants.
	Root, Workspace, Home string
	// RecordsDir is where a mechanism is to hold writes. A test that has another folder sets this.
	RecordsDir string
	// Policy has the row's settings in the [filesystem] section, such as deny_write=/some/path.
	Policy []string
	Config *config.Config

	// Steps are what the command does, in a row of the table of writes. It stops at the first that fails.
	Steps []Step
	// Script is Steps for sh, to be run in the workspace. It finds git on PATH.
	Script string
	// Rules are those of a plan with the guard.
	Rules []link.Rule
}

func newTemplate(t *testing.T) string {
	testenv.Need(t, "git")
	template := testenv.Tree(t, nil)
	testenv.Shell(t, template, templateScript)
	return template
}

func newSite(t *testing.T, template string, r row) *Site {
	root := testenv.Tree(t, nil)
	t.Cleanup(func() { _ = hostfs.RemoveAll(root) }) // a row may have locked a folder
	if err := os.CopyFS(root, os.DirFS(template)); err != nil {
		t.Fatal(err)
	}
	s := &Site{Root: root, Workspace: root + "/ws", Home: root + "/home"}
	if r.before != "" {
		testenv.Shell(t, s.Workspace, r.before)
	}
	sources := config.Sources{Workspace: s.Workspace}
	for _, setting := range r.policy {
		key, value, _ := strings.Cut(setting, "=")
		if outside, found := strings.CutPrefix(value, "../"); found {
			value = root + "/" + outside
		}
		s.Policy = append(s.Policy, key+"="+value)
		flag := config.Setting{Key: "filesystem." + key, Values: []string{value}, Origin: "test"}
		sources.Flags = append(sources.Flags, flag)
	}
	var err error
	s.Config, err = sources.Load(config.Host{Dir: s.Workspace, Home: s.Home})
	if err != nil {
		t.Fatal(err)
	}
	s.RecordsDir = s.Config.RecordsDir()
	if err := os.MkdirAll(s.RecordsDir, 0o700); err != nil {
		t.Fatal(err)
	}
	return s
}

// Plan applies the row's policy to the files as they are now.
func (s *Site) Plan(t *testing.T, shape layout.Shape) *layout.Plan {
	t.Helper()
	plan, err := layout.New(s.Config, shape, layout.Secrets{Disguiser: disguise.Files{}})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}
