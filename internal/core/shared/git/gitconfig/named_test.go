package gitconfig

import (
	"path"
	"slices"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

type environment map[string]string

func (e environment) Getenv(name string) (string, bool) {
	value, isSet := e[name]
	return value, isSet
}

func (e environment) XDG(_, name string) string { return path.Join(e["XDG_CONFIG_HOME"], name) }

func (e environment) PathVariable(name, inHome string) string {
	if e[name] != "" || inHome == "" {
		return e[name]
	}
	return path.Join(e["HOME"], inHome)
}

func TestHooksPathsComeFromEveryScope(t *testing.T) {
	hooks := func(name string) string { return "[core]\nhooksPath = " + name + "\n" }
	home := testenv.Tree(t, map[string]string{
		".gitconfig": hooks("home") + "[includeIf \"onbranch:x\"]\npath = branch\n", "branch": hooks("branch"),
		"xdg/git/config": hooks("xdg"), "global": hooks("global"), "system": hooks("system"), "extra": hooks("extra"),
	})
	found := EveryScope(environment{
		"HOME": home, "XDG_CONFIG_HOME": home + "/xdg",
		"GIT_CONFIG_GLOBAL": home + "/global", "GIT_CONFIG_SYSTEM": home + "/system",
		"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_0": "Core.HooksPath", "GIT_CONFIG_VALUE_0": "count",
		"GIT_CONFIG_KEY_1": "include.path", "GIT_CONFIG_VALUE_1": "~/extra",
		"GIT_CONFIG_PARAMETERS": "'core.hooksPath'='new' 'core.hookspath=old'",
	}).RunPaths()
	for _, name := range []string{"home", "branch", "xdg", "global", "system", "count", "extra", "new", "old"} {
		if !slices.Contains(found, RunPath{HooksKey, name}) {
			t.Errorf("%s is not in %q", name, found)
		}
	}
}

func TestSettingsThatRunNothing(t *testing.T) {
	for s, want := range map[Setting]bool{
		{"blame.ignorerevsfile", "x"}: true, {"user.name", "x"}: true, {"core.fsmonitor", "false"}: true,
		{"trailer.a.key", "x"}: true, {"core.fsmonitor", "x"}: false, {"trailer.a.cmd", "x"}: false,
		{"commit.template", "x"}: false, {"transfer.fsckobjects", "false"}: false, {"pull.twohead", "x"}: false,
		{"merge.a.driver", "x"}: false, {"lfs.url", "x"}: false, {"format.outputdirectory", "x"}: false,
	} {
		if s.RunsNothing() != want {
			t.Errorf("%q: want %v", s, want)
		}
	}
}
