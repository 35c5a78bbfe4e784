package cordon_test

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/test/testenv"
)

func blockOf(err error) string {
	if blocked, ok := errors.AsType[*cordon.BlockedError](err); ok && errors.Is(err, cordon.ErrRefused) {
		return blocked.Block.Category + ": " + blocked.Block.What
	}
	return ""
}

func TestOnlyShellsOwnShellNeedsNoPermission(t *testing.T) {
	policy := newPolicy(t, cordon.Set("commands.allow", "ls"))
	if err := errors.Join(policy.Check("ls | ls"), policy.Shell(t.Context(), "ls").Run()); err != nil {
		t.Error(err)
	}
	denied := policy.Shell(t.Context(), "ls; id")
	changed := policy.Shell(t.Context(), "ls")
	changed.Args[0] = "python3"
	if got := blockOf(policy.Check("id")) + ", " + blockOf(denied.Run()) + ", " +
		blockOf(changed.Run()); got != "command: id, command: id, command: python3" || len(denied.Report.Blocked) != 1 {
		t.Error(got, denied.Report)
	}
}

func TestACallersVariablesKeepACommandInside(t *testing.T) {
	for _, env := range [][]string{nil, {"A=b"}} {
		cmd := newPolicy(t, cordon.Set("commands.outside", "true")).Command("true")
		cmd.Env = env
		if err := cmd.Run(); err != nil || cmd.Report.Sandboxed != (env != nil) {
			t.Error(env, err, cmd.Report)
		}
	}
}

func TestTrustGivesTheBytesThatItHashed(t *testing.T) {
	options := cordon.Options{Dir: testenv.Tree(t, map[string]string{".mcp.json": "{}"})}
	trust, err := cordon.LoadTrust(options)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := trust.ReadFile(".mcp.json"); blockOf(err) != "trust: .mcp.json is new" ||
		blockOf(trust.Err()) != blockOf(err) {
		t.Error(err, trust.Err())
	}
	err = errors.Join(trust.Approve(), os.WriteFile(options.Dir+"/.mcp.json", []byte("swapped"), 0o644))
	if data, readErr := trust.ReadFile(".mcp.json"); string(data) != "{}" ||
		errors.Join(err, readErr, trust.Err()) != nil {
		t.Error(string(data), err, readErr)
	}
}

func guardedTree(t *testing.T) (root string, policy *cordon.Policy) {
	root = testenv.Tree(t, map[string]string{
		"outside/file": "classified", "shown/file": "text", "granted/file": "text", "ws/file": "text",
		"ws/sub/file": "text", "ws/sub/a.pem": "classified",
		"ws/keys/file": "classified", "ws/frozen/file": "text", "ws/.env": "KEY=classified", "ws/.envrc": "->sub/rc",
		"ws/sub/rc": "text", "ws/.vscode/file": "text",
		"ws/out": "->../outside", "ws/in": "->sub", "ws/dangling": "->.mcp.json", "ws/node_modules/a/.mcp.json": "text",
		"ws/plain/file": "text",
		"ws/.git/HEAD":  "ref: refs/heads/main\n", "ws/.git/config": "[core]\n\thooksPath = hooks\n",
		"ws/.git/hooks/": "", "ws/hooks/": "", "ws/bare/objects/": "", "ws/bare/refs/": "",
		"ws/bare/config": "[core]\n\tpager = x\n",
	})
	policy, err := cordon.Load(cordon.Options{Dir: root + "/ws"})
	if err = errors.Join(err, os.Link(root+"/ws/.vscode/file", root+"/ws/alias")); err == nil {
		policy, err = policy.With(cordon.Set("filesystem.read", root+"/shown"), cordon.Set("filesystem.write",
			root+"/granted"),
			cordon.Set("filesystem.deny_read", "keys", "**/*.pem"), cordon.Set("filesystem.deny_write", "frozen"))
	}
	if err != nil {
		t.Fatal(err)
	}
	return root, policy
}

// fileAct is one operation, written both as a command and as a call of Files.
type fileAct struct {
	script string
	call   func(f *cordon.Files, args []string) error
	// allowed and refused list the cases. Commas part the arguments of a case.
	allowed, refused string
}

var fileActs = []fileAct{{
	script: `grep -q -e text -e classified "$1"`,
	call: func(f *cordon.Files, args []string) error {
		_, err := f.ReadFile(args[0])
		return err
	},
	allowed: "file in/file ../shown/file ../granted/file frozen/file .envrc",
	refused: "../outside/file out/file keys/file in/a.pem .env sub/../../outside/file",
}, {
	script:  `echo new > "$1"`,
	call:    func(f *cordon.Files, args []string) error { return f.WriteFile(args[0], []byte("new\n"), 0o644) },
	allowed: "file new in/new ../granted/new node_modules/a/.mcp.json",
	refused: "../shown/file out/file frozen/new keys/file bare/HEAD",
}, {
	script:  `mkdir -p "$1"`,
	call:    func(f *cordon.Files, args []string) error { return f.MkdirAll(args[0], 0o755) },
	allowed: ".claude/worktrees/a a/b sub ../granted/a .codex sub/.vscode/a",
	refused: "../shown/a out/a frozen/a",
}, {
	script:  `rm "$1"`,
	call:    func(f *cordon.Files, args []string) error { return f.Remove(args[0]) },
	allowed: "file out ../granted/file .envrc .vscode/file",
	refused: "../shown/file frozen/file sub/a.pem",
}, {
	script:  `perl -e 'rename $ARGV[0], $ARGV[1] or die' "$@"`,
	call:    func(f *cordon.Files, args []string) error { return f.Rename(args[0], args[1]) },
	allowed: "file,sub/new plain,moved .vscode,x",
	refused: "keys,x sub,x frozen,x .git,x",
}}

// A command and Files each try every case, in trees of their own. Both must get the expected verdict, and leave the
// same tree.
func TestFilesFollowTheSameRulesAsACommand(t *testing.T) {
	const listing = "find . -printf '%p %y %l\n' | sort; grep -r new . | sort"
	testenv.Need(t, "perl")
	for _, act := range fileActs {
		for isRefused, list := range map[bool]string{false: act.allowed, true: act.refused} {
			cases := strings.Fields(list)
			if !testenv.WantsSlow() {
				cases = cases[:2]
			}
			for _, text := range cases {
				args := strings.Split(text, ",")
				commandRoot, commandPolicy := guardedTree(t)
				commandErr := commandPolicy.Command("sh", append([]string{"-c", act.script, "sh"}, args...)...).Run()
				root, policy := guardedTree(t)
				err := act.call(policy.Files(), args)
				if (commandErr != nil) != isRefused || (blockOf(err) != "") != isRefused || (err != nil) != isRefused ||
					testenv.Shell(t, root, listing) != testenv.Shell(t, commandRoot, listing) {
					t.Errorf("%s with %s: the command gave %v, and Files %v", act.script, text, commandErr, err)
				}
			}
		}
	}
}

func TestFilesSayThatAWriteIsHeld(t *testing.T) {
	root, policy := guardedTree(t)
	for _, name := range []string{".git/hooks/pre-commit", "sub/.mcp.json", "sub/rc", "hooks/pre-commit"} {
		err := policy.Files().WriteFile(name, []byte("planted\n"), 0o644)
		onHost, _ := os.ReadFile(root + "/ws/" + name)
		if err == nil || !strings.Contains(err.Error(), "cordon review") || string(onHost) == "planted\n" {
			t.Errorf("%s: %v, and the file holds %q", name, err, onHost)
		}
	}
}

func TestFilesSeeWhatIsNewAndOpenNothingSpecial(t *testing.T) {
	root, policy := guardedTree(t)
	files := policy.Files()
	if entries, err := files.ReadDir("in"); err != nil || len(entries) != 3 || entries[0].Name() != "a.pem" {
		t.Error(entries, err)
	}
	testenv.Shell(t, root+"/ws", "echo API_TOKEN=made-up-9f31c07b | tee .env.local new.pem; mkfifo fifo")
	for _, name := range []string{
		"new.pem", ".env.local", "../absent", "/proc/self/environ", "/dev/zero",
		os.Getenv("XDG_STATE_HOME") + "/cordon",
	} {
		if _, err := files.Stat(name); blockOf(err) == "" {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := files.ReadFile("fifo"); err == nil {
		t.Error("a FIFO was opened")
	}
	if _, err := files.Open("absent"); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
}

func TestNoSwappedLinkMisleadsFiles(t *testing.T) {
	root, policy := guardedTree(t)
	var stop atomic.Bool
	var swapping sync.WaitGroup
	swapping.Go(func() {
		for !stop.Load() {
			_ = unix.Renameat2(unix.AT_FDCWD, root+"/ws/plain", unix.AT_FDCWD, root+"/ws/out", unix.RENAME_EXCHANGE)
		}
	})
	defer swapping.Wait()
	defer stop.Store(true)
	files := policy.Files()
	// The loop goes on until both names have been met many times, and the swap has beaten a plain check of the path.
	for reached, refused, outrun := 0, 0, false; reached < 500 || refused < 500 || !outrun; {
		if info, err := os.Lstat(root + "/ws/plain"); err == nil && info.IsDir() {
			data, _ := os.ReadFile(root + "/ws/plain/file")
			outrun = outrun || string(data) == "classified"
		}
		data, err := files.ReadFile("plain/file")
		_ = files.WriteFile("plain/planted", nil, 0o644)
		if string(data) == "classified" {
			t.Fatal("a file outside was read")
		}
		if err == nil {
			reached++
		} else {
			refused++
		}
	}
	if _, err := os.Lstat(root + "/outside/planted"); err == nil {
		t.Error("a file outside was made")
	}
}
