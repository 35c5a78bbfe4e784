package installed

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/program"
	"github.com/cordon/cordon/internal/test/testenv"
)

const (
	nodeScript = "#!/usr/bin/env node\n"
	pnpmScript = "#!/bin/sh\nexec node  \"$basedir/%s\" \"$@\"\n"
)

// find looks for "tool" in a home of files, where ~ stands for that home, and whose workspace is ws.
func find(t *testing.T, files map[string]string) (argv, needs string, err error) {
	t.Helper()
	files["ws/"] = ""
	home := testenv.Tree(t, files)
	for name, text := range files {
		if strings.HasPrefix(text, "#!") {
			filled := strings.ReplaceAll(text, "~", home)
			if err := hostfs.WriteWithMode(home+"/"+name, []byte(filled), 0o755); err != nil {
				t.Fatal(err)
			}
		}
	}
	host := config.Host{Home: home, Dir: home + "/ws", Environ: []string{"PATH=" + home + "/bin"}}
	c, err := config.Sources{}.Load(host)
	if err != nil {
		t.Fatal(err)
	}
	p, err := Find(c, Wanted{Name: "tool", Folders: []string{"~/.tool/bin"}, Natives: []string{"tool-native/tool"}})
	short := func(names []string) string { return strings.ReplaceAll(strings.Join(names, " "), home+"/", "") }
	return short(p.Argv), short(p.Needs), err
}

func TestEachInstallerIsUnderstood(t *testing.T) {
	const nvm, venv = ".nvm/versions/node/", ".local/share/uv/tools/t/"
	const pnpm = ".local/share/pnpm/"
	for name, c := range map[string]struct {
		files       map[string]string
		argv, needs string
	}{
		"a binary": {map[string]string{".tool/bin/tool": "ELF"}, ".tool/bin/tool", ".tool/bin/tool"},
		"npm, beside another package": {map[string]string{
			"bin/node": "ELF", "bin/tool": "->../lib/node_modules/@o/t/cli.js",
			"lib/node_modules/@o/t/cli.js": nodeScript, "lib/node_modules/@o/other/": "",
		}, "bin/node lib/node_modules/@o/t/cli.js", "bin/node lib/node_modules/@o/t lib/node_modules/@o/t/cli.js"},
		"npm, with a native binary and no Node.js": {map[string]string{
			"bin/tool": "->../lib/node_modules/t/cli.js", "lib/node_modules/t/cli.js": nodeScript,
			"lib/node_modules/t/node_modules/tool-native/tool": "ELF",
		}, "lib/node_modules/t/node_modules/tool-native/tool", "lib/node_modules/t/node_modules/tool-native/tool"},
		"npm link": {map[string]string{
			"bin/node": "ELF", "bin/tool": "->../lib/node_modules/t/cli.js", "lib/node_modules/t": "->../../src/t",
			"src/t/cli.js": "#!/usr/bin/env -S node --no-warnings\n",
		}, "bin/node --no-warnings src/t/cli.js", "bin/node src/t src/t/cli.js"},
		"the newest of nvm, with its own Node.js": {map[string]string{
			"bin/node": "ELF", nvm + "v9.0.0/bin/tool": nodeScript, nvm + "v25.0.0/bin/node": "ELF",
			nvm + "v24.1.0/bin/tool": nodeScript, nvm + "v24.1.0/bin/node": "ELF",
		}, nvm + "v24.1.0/bin/node " + nvm + "v24.1.0/bin/tool", nvm + "v24.1.0/bin/node " + nvm + "v24.1.0/bin/tool"},
		"Bun": {map[string]string{
			"bin/node": "ELF", ".bun/bin/tool": "->../g/node_modules/t/cli.js",
			".bun/g/node_modules/t/cli.js": nodeScript,
		}, "bin/node .bun/g/node_modules/t/cli.js",
			".bun/g/node_modules .bun/g/node_modules/t/cli.js bin/node"},
		"pnpm": {map[string]string{
			pnpm + "tool":                       fmt.Sprintf(pnpmScript, ".pnpm/t@1/node_modules/t/c"),
			pnpm + ".pnpm/t@1/node_modules/t/c": "",
		}, pnpm + "tool", pnpm + ".pnpm " + pnpm + ".pnpm/t@1/node_modules/t/c " + pnpm + "tool"},
		"pnpm, with a native binary": {map[string]string{
			"bin/tool":                           fmt.Sprintf(pnpmScript, "../.pnpm/t@1/node_modules/t/c"),
			".pnpm/t@1/node_modules/t/c":         "",
			".pnpm/t@1/node_modules/tool-native": "->../../n@1", ".pnpm/n@1/tool": "ELF",
		}, ".pnpm/n@1/tool", ".pnpm/n@1/tool"},
		"uv or pipx, without the receipt": {map[string]string{
			".local/bin/tool": "->../../" + venv + "bin/tool", venv + "bin/tool": "#!~/" + venv + "bin/python\n",
			venv + "pyvenv.cfg": "", venv + "uv-receipt.toml": "", venv + "lib/": "",
			venv + "bin/python": "->../../../../../../py/bin/python3", "py/bin/python3": "ELF", "py/lib/": "",
		}, venv + "bin/tool", strings.ReplaceAll("@bin @bin/python @bin/tool @lib @pyvenv.cfg py/lib", "@", venv)},
		"Python at a path with a space": {map[string]string{
			"bin/tool":       "#!/bin/sh\n'''exec' '~/a b/bin/python' \"$0\" \"$@\"\n",
			"a b/bin/python": "ELF", "a b/lib/": "",
		}, "bin/tool", "a b/bin/python a b/lib bin/tool"},
		"Volta": {map[string]string{"bin/tool": "->volta-shim", "bin/volta-shim": "ELF"}, "bin/tool", "bin/tool"},
	} {
		t.Run(name, func(t *testing.T) {
			if argv, needs, err := find(t, c.files); err != nil || argv != c.argv || needs != c.needs {
				t.Errorf("it runs %q and needs %q (%v); want %q and %q", argv, needs, err, c.argv, c.needs)
			}
		})
	}
}

func TestWhatCannotRunIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  error
	}{
		"nothing":    {map[string]string{}, program.ErrAbsent},
		"no Node.js": {map[string]string{"bin/tool": nodeScript}, ErrNoInterpreter},
		"a link to the workspace": {map[string]string{
			".bun/bin/tool": "->../../ws/t", "ws/t": "ELF",
		}, program.ErrPlanted},
		"a wrapper of the workspace's package": {map[string]string{
			"bin/tool": fmt.Sprintf(pnpmScript, "../ws/node_modules/t/c"), "ws/node_modules/t/c": "",
		}, program.ErrPlanted},
		"the workspace's Python": {map[string]string{
			"bin/tool": "#!/bin/sh\n'''exec' ~/ws/python \"$0\" \"$@\"\n", "ws/python": "ELF",
		}, program.ErrPlanted},
	} {
		t.Run(name, func(t *testing.T) {
			if _, _, err := find(t, c.files); !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
		})
	}
}

// checkScript checks that parseScript invents nothing, and takes only a script for one.
func checkScript(t *testing.T, text string) {
	s := parseScript(text)
	isInvented := func(word string) bool { return word == "" || !strings.Contains(text, word) }
	if slices.ContainsFunc(s.interpreter, isInvented) || !strings.Contains(text, s.target) ||
		len(s.interpreter) > 0 && !strings.HasPrefix(text, "#!") {
		t.Errorf("%q gives %q", text, s)
	}
}

func TestParseScriptInventsNothing(t *testing.T) {
	parts := []string{
		"#!", "/usr/bin/env", "/bin/sh", " ", "\n", "-S", "A=b", "node", "'''exec' ", ` "$0" "$@"`, pnpmScript,
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		text := parts[random.IntN(2)]
		for range random.IntN(9) {
			text += parts[random.IntN(len(parts))]
		}
		checkScript(t, text)
	}
}

func FuzzParseScript(f *testing.F) {
	f.Add(nodeScript)
	f.Add(fmt.Sprintf(pnpmScript, "node_modules/t"))
	f.Fuzz(checkScript)
}
