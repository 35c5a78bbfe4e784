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
	denied, changed := policy.Shell(t.Context(), "ls; id"), policy.Shell(t.Context(), "ls")
	changed.Args[0] = "python3"
	if got := blockOf(policy.Check("id")) + ", " + blockOf(denied.Run()) + ", " + blockOf(changed.Run()); got != "command: id, command: id, command: python3" || len(denied.Report.Blocked) != 1 {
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
	if _, err := trust.ReadFile(".mcp.json"); blockOf(err) != "trust: .mcp.json is new" || blockOf(trust.Err()) != blockOf(err) {
		t.Error(err, trust.Err())
	}
	err = errors.Join(trust.Approve(), os.WriteFile(options.Dir+"/.mcp.json", []byte("swapped"), 0o644))
	if data, readErr := trust.ReadFile(".mcp.json"); string(data) != "{}" || errors.Join(err, readErr, trust.Err()) != nil {
		t.Error(string(data), err, readErr)
	}
}

func guardedTree(t *testing.T) (root string, policy *cordon.Policy) {
	root = testenv.Tree(t, map[string]string{
		"outside/file": "classified", "shown/file": "text", "granted/file": "text", "ws/file": "text", "ws/sub/file": "text", "ws/sub/a.pem": "classified",
		"ws/keys/file": "classified", "ws/frozen/file": "text", "ws/.env": "KEY=classified", "ws/.envrc": "->sub/rc", "ws/sub/rc": "text", "ws/.vscode/file": "text",
		"ws/out": "->../outside", "ws/in": "->sub", "ws/dangling": "->.mcp.json", "ws/node_modules/a/.mcp.json": "text", "ws/plain/file": "text",
		"ws/.git/HEAD": "ref: refs/heads/main\n", "ws/.git/config": "[core]\n\thooksPath = hooks\n", "ws/.git/hooks/": "", "ws/hooks/": "", "ws/bare/objects/": "", "ws/bare/refs/": "",
		"ws/bare/config": "[core]\n\tpager = x\n",
	})
	policy, err := cordon.Load(cordon.Options{Dir: root + "/ws"})
	if err = errors.Join(err, os.Link(root+"/ws/.vscode/file", root+"/ws/alias")); err == nil {
		policy, err = policy.With(cordon.Set("filesystem.read", root+"/shown"), cordon.Set("filesystem.write", root+"/granted"),
			cordon.Set("filesystem.deny_read", "keys", "**/*.pem"), cordon.Set("filesystem.deny_write", "frozen"))
	}
	if err != nil {
		t.Fatal(err)
	}
	return root, policy
}

// Each act is tried by a command and by Files, in trees of their own. Both must end as is wanted, and with the same tree.
func TestFilesFollowTheSameRulesAsACommand(t *testing.T) {
	acts := map[string]func(f *cordon.Files, args []string) error{
		`grep -q -e text -e classified "$1"`: func(f *cordon.Files, args []string) error { _, err := f.ReadFile(args[0]); return err },
		`echo new > "$1"`:                    func(f *cordon.Files, args []string) error { return f.WriteFile(args[0], []byte("new\n"), 0o644) },
		`mkdir -p "$1"`:                      func(f *cordon.Files, args []string) error { return f.MkdirAll(args[0], 0o755) },
		`rm "$1"`:                            func(f *cordon.Files, args []string) error { return f.Remove(args[0]) },
		`perl -e 'rename $ARGV[0], $ARGV[1] or die' "$@"`: func(f *cordon.Files, args []string) error { return f.Rename(args[0], args[1]) },
	}
	testenv.Need(t, "perl")
	for script, act := range acts {
		cases := map[string][2]string{
			"grep":  {"file in/file ../shown/file ../granted/file frozen/file .envrc", "../outside/file out/file keys/file in/a.pem .env sub/../../outside/file"},
			"echo":  {"file new in/new ../granted/new node_modules/a/.mcp.json", "../shown/file out/file frozen/new keys/file .env sub/.mcp.json dangling sub/rc alias .git/hooks/pre-commit .git/config hooks/pre-commit bare/HEAD sub/.git"},
			"mkdir": {".claude/worktrees/a a/b sub ../granted/a", "../shown/a out/a frozen/a .codex sub/.vscode/a"},
			"rm":    {"file out ../granted/file", "../shown/file frozen/file .envrc .vscode/file sub/a.pem"},
			"perl":  {"file,sub/new plain,moved", "file,.mcp.json .vscode,x node_modules/a,a keys,x sub,x frozen,x plain,.claude .git,x out,hooks/x"},
		}[strings.Fields(script)[0]]
		for refused, list := range cases {
			for text := range strings.FieldsSeq(list) {
				args := strings.Split(text, ",")
				commandRoot, commandPolicy := guardedTree(t)
				root, policy := guardedTree(t)
				commandErr, err := commandPolicy.Command("sh", append([]string{"-c", script, "sh"}, args...)...).Run(), act(policy.Files(), args)
				const listing = "find . -printf '%p %y %l\n' | sort; grep -r new . | sort"
				if (commandErr != nil) != (refused == 1) || (blockOf(err) != "") != (refused == 1) || (err != nil) != (refused == 1) ||
					testenv.Shell(t, root, listing) != testenv.Shell(t, commandRoot, listing) {
					t.Errorf("%s with %s: the command gave %v, and Files %v", script, text, commandErr, err)
				}
			}
		}
	}
}

func TestFilesSeeWhatIsNewAndOpenNothingSpecial(t *testing.T) {
	root, policy := guardedTree(t)
	files := policy.Files()
	if entries, err := files.ReadDir("in"); err != nil || len(entries) != 3 || entries[0].Name() != "a.pem" {
		t.Error(entries, err)
	}
	testenv.Shell(t, root+"/ws", "echo A=b | tee .env.local new.pem; mkfifo fifo")
	for _, name := range []string{"new.pem", ".env.local", "../absent", "/proc/self/environ", "/dev/zero", os.Getenv("XDG_STATE_HOME") + "/cordon"} {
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
	// It goes on until both names have been met many times, and a check of the path has been outrun.
	for reached, refused, outrun := 0, 0, false; reached < 500 || refused < 500 || !outrun; {
		if info, err := os.Lstat(root + "/ws/plain"); err == nil && info.IsDir() {
			data, _ := os.ReadFile(root + "/ws/plain/file")
			outrun = outrun || string(data) == "classified"
		}
		data, err := files.ReadFile("plain/file")
		if _ = files.WriteFile("plain/planted", nil, 0o644); string(data) == "classified" {
			t.Fatal("a file outside was read")
		} else if err == nil {
			reached++
		} else {
			refused++
		}
	}
	if _, err := os.Lstat(root + "/outside/planted"); err == nil {
		t.Error("a file outside was made")
	}
}
