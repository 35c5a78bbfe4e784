package e2e

import (
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

// Each real installer installs a user's own agent, which prints a word that it has from a dependency.
func TestOwnAgentFromEachInstaller(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	for installer, script := range map[string]string{
		"npm":  `npm install -g --offline --prefix ~/.npm-global ./agent.tgz ./other.tgz`,
		"pnpm": `export PNPM_HOME=~/.local/share/pnpm; PATH=$PATH:$PNPM_HOME; pnpm add -g --offline $PWD/agent.tgz`,
		"bun":  `bun add -g $PWD/agent.tgz`,
		"uv":   `uv tool install --offline --python "$(command -v python3)" ./own-1-py3-none-any.whl`,
	} {
		isolated(t, installer, func(t *testing.T) {
			testenv.Need(t, installer, "node", "python3", "tar")
			p := newProject(t)
			for name, text := range map[string]string{
				"agent/package.json": `{"name": "own", "version": "1.0.0", "bin": {"own": "cli.js"},` +
					`"dependencies": {"word": "file:` + p.root + `/src/word.tgz"}}`,
				"agent/cli.js": "#!/usr/bin/env node\n" +
					"console.log(require('word'), process.argv[2])\n",
				"word/package.json":                `{"name": "word", "version": "1.0.0"}`,
				"word/index.js":                    "module.exports = 'it runs'\n",
				"other/package.json":               `{"name": "other", "version": "1.0.0"}`,
				"own.py":                           "import sys\ndef main(): print('it runs', sys.argv[1])\n",
				"own-1.dist-info/METADATA":         "Metadata-Version: 2.1\nName: own\nVersion: 1\n",
				"own-1.dist-info/WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
				"own-1.dist-info/RECORD":           "",
				"own-1.dist-info/entry_points.txt": "[console_scripts]\nown = own:main\n",
			} {
				p.write("src/"+name, text)
			}
			p.must("sh", "-ec", "cd ../src; for p in agent word other; do tar czf $p.tgz $p; done; "+
				"python3 -m zipfile -c own-1-py3-none-any.whl own.py own-1.dist-info; "+script)
			p.write("home/.config/cordon/config.toml", "[agents.own]\ncommand = ['own']\n")
			p.holds("the output", p.must("cordon", "agent", "own", "--", "inside"), "^it runs inside$", "!warning")
			p.holds("the policy", p.must("cordon", "agent", "own", "--show-policy"),
				"!read .*(lib/node_modules|tools/own|share/pnpm|\\.bun) ")
		})
	}
}
