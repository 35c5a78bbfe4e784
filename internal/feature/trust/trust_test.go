package trust

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/approvals"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/test/testenv"
)

type host string

func (h host) PathVariable(name, inHome string) string {
	if name == "GIT_CONFIG_GLOBAL" {
		return ""
	}
	return path.Join(string(h), "home", inHome)
}
func (h host) XDG(_, name string) string { return path.Join(string(h), "home/.config", name) }
func (h host) StateDir() string          { return string(h) + "/state" }

// storeDir returns the folder that holds the approvals. Every later release must look there.
func storeDir(s *Store) string {
	return s.host.StateDir() + "/trust/v1/" + approvals.Digest([]byte(s.workspace))[:32]
}

// newStore takes files by their path from the workspace.
func newStore(t *testing.T, files map[string]string) *Store {
	tree := map[string]string{"ws/": ""}
	for name, content := range files {
		tree[path.Join("ws", name)] = content
	}
	root := testenv.Tree(t, tree)
	testenv.Shell(t, root, "find . -type f -exec chmod 644 {} +")
	return Open(host(root), root+"/ws")
}

func review(t *testing.T, s *Store) (files []*File, pending string) {
	t.Helper()
	files, _, err := s.Review()
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, file := range files {
		if !file.Approved {
			names = append(names, file.Path)
		}
	}
	return files, strings.Join(names, " ")
}

func approve(t *testing.T, s *Store) {
	t.Helper()
	files, _ := review(t, s)
	if err := s.Approve(files); err != nil {
		t.Fatal(err)
	}
}

func TestWhatIsListed(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"": {"a.sh": "", ".env.example": "", ".env/bin/x": "", "node_modules/a/.mcp.json": "", ".git/HEAD": "",
			".git/config": "[core]\nbare = false", ".git/hooks/a.sample": "", ".idea/shelf/a": ""},
		"../.mcp.json .agents/skills/a/SKILL.md .codex/rules/a .opencode/node_modules a/b/opencode.jsonc": {
			"../.mcp.json": "", ".agents/skills/a/SKILL.md": "", ".codex/rules/a": "",
			".opencode/node_modules/a/b.js": "", "a/b/opencode.jsonc": "",
		},
		".claude/worktrees/a/.envrc": {
			".claude/worktrees/a/.envrc": "", ".claude/worktrees/a/main.go": "",
		},
		".claude conf/loop conf/settings.json": {
			".claude": "->conf", "conf/settings.json": "", "conf/loop": "->../conf",
		},
		".git/config .git/hooks/pre-push h/post more": {
			".git/config": "[include]\npath = ../more", "more": "[core]\nhooksPath = h", "h/post": "",
			".git/hooks/pre-push": "",
		},
		"bare/config": {
			"bare/HEAD": "", "bare/objects/a": "", "bare/refs/a": "", "bare/config": "[core]\npager = x",
		},
		".git/config opt/pre-commit": {
			".git/HEAD": "", ".git/config": "[core]\nhooksPath = :(optional)opt", "opt/pre-commit": "",
		},

		".githooks/pre-commit": {
			".git/HEAD": "", "../home/.gitconfig": "[core]\nhooksPath = .githooks", ".githooks/pre-commit": "",
		},
		".vscode/launch.json .vscode/tasks.json a b.sh": {
			".vscode/tasks.json": `{"command": "sh \"${workspaceFolder}/a b.sh\" README.md", /**/}`, "a b.sh": "",
			"README.md": "", ".vscode/launch.json": `{"program": "m.js"}`, "m.js": "",
		},
		".codex/config.toml s/run t/m/__main__.py": {
			".codex/config.toml": "notify = ['bash', '-e', 's/run']\n[m]\ncwd = 't'\ncommand = 'cd t && python -m m'",
			"s/run":              "", "t/m/__main__.py": "",
		},
		".claude/commands/a.md x.py": {".claude/commands/a.md": "See y.py. !`python x.py`", "x.py": "", "y.py": ""},
		".husky/pre-commit Makefile lint.js package.json": {
			".husky/pre-commit": "# old.sh\nnpm run lint && make",
			"package.json":      `{"scripts": {"lint": "node lint", "start": "node app.js"}}`,
			"lint.js":           "import './app.js'", "app.js": "", "Makefile": "x: app.js", "old.sh": "",
		},
		".envrc a.sh":           {".envrc": "sh a.sh\n#\x00", "a.sh": ""},
		".env.x .mcp.json t.sh": {".mcp.json": "->.env.x", ".env.x": `{"args": ["t.sh"]}`, "t.sh": ""},
		".env.production y.js": {".env.production": "NODE_OPTIONS=--require ./y.js\nA=z.js", "y.js": "",
			"z.js": ""},
		".claude/settings.json p.sh": {
			".claude/settings.json": `{"hooks": {"PermissionRequest": "p.sh"}, "permissions": {"allow": ["q.sh"]}}`,
			"p.sh":                  "", "q.sh": "",
		},
		".vscode/tasks.json sub/b.sh": {
			".vscode/tasks.json": `{"command": "./b.sh", "options": {"cwd": "${workspaceFolder}/sub"}}`, "sub/b.sh": "",
		},
		".claude/agents/a.md b.js": {".claude/agents/a.md": "---\nargs: [\"b.js\"]\n---\n", "b.js": ""},
		".claude/b.md .envrc c.sh": {".envrc": "sh .claude/b.md", ".claude/b.md": "sh c.sh", "c.sh": ""},
		"../hk/pre-commit .git/config": {
			".git/HEAD": "", ".git/config": "[core]\nhooksPath = ../hk", "../hk/pre-commit": "", "../hk/other": "",
		},
		".idea/workspace.xml": {".idea/workspace.xml": "<?xml?><component\nname=\"RunManager\">"},
		".envrc .pre-commit-config.yaml c.sh p.sh package.json": {
			".envrc": "pre-commit run; npm ci", ".pre-commit-config.yaml": "entry: c.sh", "c.sh": "",
			"package.json": `{"scripts": {"postinstall": "sh p.sh"}}`, "p.sh": "",
		},
		".envrc b.make h/m.go run s/a.sh srv.py": {
			".envrc": "python3.12 -m srv; go run ./h; make -f b.make; bash -o pipefail run; for f in s/*.sh",
			"srv.py": "", "h/m.go": "", "b.make": "", "run": "", "s/a.sh": "",
		},
		".opencode/plugin/a.ts lib/b.ts": {".opencode/plugin/a.ts": `import b from "../../lib/b"`, "lib/b.ts": ""},
	} {
		if _, got := review(t, newStore(t, files)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWhatVoidsAnApproval(t *testing.T) {
	files := map[string]string{
		"cordon.toml": "x", ".husky/a": "npm test; sh later.sh", "package.json": `{"scripts": {"test": "a"}}`,
		".git/config": "[core]\npager = a\n", ".env": "A=b\n",
		".idea/workspace.xml": `<?xml?><component name="ChangeListManager">a</component><component ` +
			`name="RunManager">b</component>`,
		".mcp.json": "->../shared.json", "../shared.json": "{}", ".codex": "->../codex", "../codex/a": "",
		"z/z/.envrc": "", ".claude/large": strings.Repeat("a", 2*maxContent),
	}
	for i := range 2 * nearestFolders {
		files[fmt.Sprint("folder", i, "/a")] = ""
	}
	for script, want := range map[string]string{
		`echo '{"version": "2", "scripts": {"test": "a"}}' > package.json; printf '[branch "a"]\nremote = o\n' >> ` +
			`.git/config; sed -i s/'>a<'/'>c<'/ .idea/workspace.xml; rm .env`: "",
		`echo '{"scripts": {"test": "b"}}' > package.json`:                 "package.json",
		`sed -i s/'>b<'/'>c<'/ .idea/workspace.xml`:                        ".idea/workspace.xml",
		`echo 'editor = a' >> .git/config`:                                 ".git/config",
		`mkdir -p .claude/worktrees/a; cp cordon.toml .claude/worktrees/a`: "",
		`echo >> ../codex/a`:                                               ".codex",
		`echo A=c > .env`:                                                  ".env",
		`touch later.sh`:                                                   "later.sh",
		`chmod +x .husky/a`:                                                ".husky/a",
		`echo >> ../shared.json`:                                           ".mcp.json",
		`echo >> z/z/.envrc`:                                               "z/z/.envrc",
		`echo >> .claude/large`:                                            ".claude/large",
		`mkfifo .claude/settings.json`:                                     ".claude/settings.json",
	} {
		s := newStore(t, files)
		approve(t, s)
		testenv.Shell(t, s.workspace, script)
		trusted, doubt := s.Vouch("cordon.toml", []byte("x"))
		if _, got := review(t, s); got != want || trusted != (want == "") || !strings.Contains(fmt.Sprint(doubt),
			want) {
			t.Errorf("%s: pending %q, and vouched %v, %v", script, got, trusted, doubt)
		}
	}
}

func TestOnlyTheBytesInHandAreVouchedFor(t *testing.T) {
	s := newStore(t, map[string]string{"cordon.toml": "approved"})
	approve(t, s)
	if trusted, _ := s.Vouch("cordon.toml", []byte("read a moment earlier")); trusted {
		t.Error("other bytes passed")
	}
}

func TestNoSecretIsShownOrKept(t *testing.T) {
	token := "ghp_" + strings.Repeat("aB3dE6", 6)
	s := newStore(t, map[string]string{
		".envrc": "->../key", "../key": "hunter2",
		".env": "export A=hunter2\nB='x\nhunter2\nhunter2='\nLD_PRELOAD=./a.so\n", "opencode.json": "->.env",
		".git/config": "[http]\nextraHeader = hunter2\n[include]\npath = ../../key",
		".mcp.json":   `{"env": {"T": "` + token + `"}}`,
	})
	files, _ := review(t, s)
	approve(t, s)
	shown := testenv.Shell(t, storeDir(s), "cat approved contents/*")
	for _, file := range files {
		shown += file.Summary()
	}
	if strings.Contains(shown, "hunter2") || strings.Contains(shown, token) ||
		!strings.Contains(shown, "LD_PRELOAD=./a.so") {
		t.Error(shown)
	}
}

func TestNoFileHidesThatItRunsSomething(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"echo one":          {".envrc": "echo one\n#\x00"},
		"echo two":          {".claude/a.md": "echo two", ".mcp.json": `{"command": "sh", "args": [".claude/a.md"]}`},
		"may be a command":  {".env": "A=b\ntouch x\n"},
		"run a command in":  {".env": "A=$(id)\n"},
		"read it yourself":  {".env.x": "{}", ".mcp.json": "->.env.x"},
		"too many to show,": {".envrc": strings.Repeat("\n", maxContent+1)},
	} {
		found, _ := review(t, newStore(t, files))
		if !slices.ContainsFunc(found, func(file *File) bool { return strings.Contains(file.Summary(), want) }) {
			t.Errorf("%q is not shown", want)
		}
	}
}

func TestApprovalsAtOnceAllLast(t *testing.T) {
	s := newStore(t, nil)
	var approving sync.WaitGroup
	for i := range 20 {
		approving.Go(func() {
			if err := s.Approve([]*File{{Version: approvals.Version{Path: fmt.Sprint("\xff\n", i)}}}); err != nil {
				t.Error(err)
			}
		})
	}
	approving.Wait()
	versions, err := s.approvals.Versions()
	versions = slices.DeleteFunc(versions, func(v approvals.Version) bool { return v.Path == "." })
	if len(versions) != 20 || versions[0].Path[:2] != "\xff\n" {
		t.Error(versions, err)
	}
}

// Every later release must read this.
func TestFormatOne(t *testing.T) {
	const sum = "2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881"
	s := newStore(t, map[string]string{"cordon.toml": "->a", "a": "x"})
	store := func(list string) {
		if err := os.MkdirAll(storeDir(s), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(storeDir(s)+"/approved", []byte(list), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	store(`"` + sum + `" false "cordon.toml" "a\n"` + "\n")
	if trusted, err := s.Vouch("cordon.toml", []byte("x")); !trusted {
		t.Error(err)
	}
	testenv.Shell(t, storeDir(s), "mkdir contents; echo kept > contents/"+sum+"; echo y > "+s.workspace+"/a")
	if files, _ := review(t, s); !strings.HasSuffix(s.Diff(files[0]), "-kept\n+y\n") {
		t.Error(s.Diff(files[0]))
	}
	store("damaged")
	if trusted, err := s.Vouch("cordon.toml", []byte("x")); trusted || !strings.Contains(fmt.Sprint(err), "--revoke") ||
		s.Revoke() != nil {
		t.Error(trusted, err)
	}
	approve(t, s)
}

func TestLockedFoldersHideNothing(t *testing.T) {
	s := newStore(t, map[string]string{"a/.envrc": ""})
	if err := syscall.Chmod(s.workspace+"/a", 0o100); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.Chmod(s.workspace+"/a", 0o700) }()
	if _, got := review(t, s); got != "a/.envrc" {
		t.Error(got)
	}
}

// checkAnyFile holds for any content: nothing panics, and what is shown cannot act on a terminal.
func checkAnyFile(t interface{ Fatalf(string, ...any) }, s *Store, content []byte) {
	for _, name := range []string{"a.json", "a.toml", "a.md", "a.yml", "mise.toml", "hook", ".env"} {
		for _, line := range WouldRun(name, content) {
			if printable.Line(line) != line {
				t.Fatalf("%q as %s would run %q", content, name, line)
			}
		}
		for part := range runConfigurations + 1 {
			f := &File{
				Version: approvals.Version{Path: name}, Reason: "an agent", Content: content, text: part.of(content),
				part: part, isSecret: name == ".env",
			}
			(&survey{user: s.host, workspace: s.workspace}).follow(f, f.commands())
			hiddenInMarkdown(name, content)
			if shown := f.Summary(); slices.ContainsFunc(strings.Split(shown, "\n"), func(line string) bool {
				return printable.Line(line) != line
			}) {
				t.Fatalf("%q as %s shows %q", content, name, shown)
			}
		}
	}
}

func TestAnyFile(t *testing.T) {
	s := newStore(t, nil)
	pieces := []string{"{", "}", "[", "]", `"command"`, `"args"`, `"scripts"`, ":", "=", ",", `"\u001b"`, "\x1b", "\r",
		"\n", "---\n", "!`", "<!--", "sh", " ", "-m", "/", "\u202e", `{"a":[`, "]}"}
	testenv.Check(t, func(t *rapid.T) {
		checkAnyFile(t, s, []byte(strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 10).Draw(t, "pieces"), "")))
	})
}

func FuzzFile(f *testing.F) {
	root := f.TempDir()
	f.Add([]byte(`{"a": [{"command": "sh", "args": ["x y"]}, []], "scripts": {"b": "c"}}`))
	f.Add([]byte("---\ncommand: a\n---\n!`b` <!-- c -->\n[core]\npager = \"d\""))
	f.Fuzz(func(t *testing.T, content []byte) { checkAnyFile(t, Open(host(root), root), content) })
}
