package wasm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/test/testenv"
)

// shared holds the state, and so the cache, of all the tests.
var shared string

func TestMain(m *testing.M) {
	var err error
	shared, err = os.MkdirTemp("", "cordon-test")
	if err = errors.Join(err, os.Setenv("XDG_STATE_HOME", shared+"/state"), os.Setenv("XDG_CONFIG_HOME",
		shared+"/config"), os.Setenv("OF_THE_USER", "private")); err != nil {
		panic(err)
	}
	defer os.RemoveAll(shared)
	m.Run()
}

// built returns a function that compiles a Go package to a module, once.
func built(name string, args ...string) func() []byte {
	return sync.OnceValue(func() []byte {
		file := filepath.Join(shared, name)
		cmd := exec.Command("go", append([]string{"build", "-o", file}, args...)...)
		cmd.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
		cmd.Stderr = os.Stderr
		if err := cmd.Run(); err != nil {
			panic(err)
		}
		return must(os.ReadFile(file))
	})
}

var (
	command = built("command.wasm", "./testdata/command")
	plugin  = built("plugin.wasm", "-buildmode=c-shared", "../examples/plugin")
)

// rig is a module, and a workspace at root/ws.
type rig struct {
	*testing.T
	*Module
	root string
}

// newPolicy takes each setting as KEY=VALUE.
func newPolicy(t testing.TB, settings ...string) *cordon.Policy {
	root := testenv.Tree(t, map[string]string{
		"outside/key": "classified", "ws/notes": "some notes", "ws/out": "->../outside", "ws/in": "->notes",
		"ws/hooks": "->.git/hooks", "ws/private": "classified", "ws/.envrc": "as it was",
		"ws/.git/HEAD": "ref: refs/heads/main\n", "ws/.git/objects/": "", "ws/.git/refs/": "", "ws/.git/hooks/": "",
		"ws/sub/file": "below", "ws/.vscode/": "",
	})
	p := must(cordon.Load(cordon.Options{Dir: root + "/ws"}))
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		p = must(p.With(cordon.Set(key, value)))
	}
	return p
}

func newRig(t *testing.T, module []byte, settings ...string) rig {
	p := newPolicy(t, settings...)
	m, err := Compile(t.Context(), p, module)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Close() })
	return rig{t, m, filepath.Dir(p.Workspace())}
}

// gives calls a function, and checks its blocks, its output and its error against a pattern.
func (r rig) gives(function, input, pattern string, args ...string) {
	r.Helper()
	var all strings.Builder
	options := Options{Args: append([]string{"test"}, args...), Stdin: strings.NewReader(input), Stdout: &all,
		OnBlock: func(b cordon.Block) { fmt.Fprintln(&all, b) }}
	output, err := r.Call(r.Context(), function, []byte(input), options)
	all.Write(output)
	if err != nil {
		fmt.Fprint(&all, "error: ", err)
	}
	if !regexp.MustCompile("(?s)"+pattern).MatchString(all.String()) || strings.Contains(all.String(), "classified") {
		r.Errorf("%s %s %q gave %q, want %q", function, input, args, &all, pattern)
	}
}

func (r rig) runs(line, pattern string) {
	r.Helper()
	r.gives(start, "", pattern, strings.Fields(line)...)
}

func (r rig) tree() string {
	return testenv.Shell(r, r.root, "find . -type f -exec cksum {} + | sort; find . | sort")
}

const refused = "^cordon: blocked.*error: exit status 3$"

func TestNothingByDefault(t *testing.T) {
	t.Parallel()
	r := newRig(t, command())
	before := r.tree()
	r.gives(start, "a\x00\xffb", "^a\x00.b$", "cat")
	r.runs("env", `^\[\]$`)
	for _, line := range []string{
		"read notes", "read " + r.root + "/ws/notes", "read /etc/passwd", "read /proc/self/environ", "list /usr",
		"write made", "write " + r.root + "/made", "mkdir made", "remove notes",
	} {
		r.runs(line, refused)
	}
	r.runs("list /", "exit status 3$")
	if r.tree() != before {
		t.Error(r.tree())
	}
}

func TestFilesFollowThePolicy(t *testing.T) {
	t.Parallel()
	r := newRig(t, command(), "filesystem.write=.", "filesystem.deny_read=private", "filesystem.deny_write=sub",
		"env.set=A=b")
	before := r.tree()
	for _, line := range []string{
		"read out/key", "read ../outside/key", "read private", "list out", "write out/key", "write out/new",
		"write .git/hooks/pre-commit", "write hooks/pre-commit", "write .envrc", "write .mcp.json",
		"truncate .envrc", "rename notes .envrc", "rename private shown", "rename sub moved",
		"rename .git moved", "write sub/file",
	} {
		r.runs(line, refused)
	}
	r.runs("link private shown", "exit status 3$")
	r.runs("symlink /etc etc", "exit status 3$")
	if r.tree() != before {
		t.Error(r.tree())
	}
	r.runs("read in", "^some notes$")
	r.runs("env", `^\[PWD=\S+/ws A=b\]$`)
	for _, line := range []string{"mkdir a/b", "write a/b/c", "rename a/b/c made", "remove a"} {
		r.runs(line, "^$")
	}
	testenv.Shell(r, r.root, "mkfifo ws/a-fifo")
	r.runs("list .", "a-fifo.*in - made")
	if string(must(os.ReadFile(r.root+"/ws/made"))) != "written" {
		t.Error("the write did not land")
	}

	r = newRig(t, command(), "filesystem.read=sub", "env.pass=OF_THE_USER")
	r.runs("read sub/file", "^below$")
	r.runs("read notes", refused)
	r.runs("write sub/file", refused)
	r.runs("env", "OF_THE_USER=private")
}

func TestPlugin(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	var hits atomic.Int64
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hits.Add(1)
		if r.URL.Path == "/away" {
			http.Redirect(w, r, "http://b.test/", http.StatusFound)
		}
		fmt.Fprint(w, "the page")
	}))
	defer site.Close()
	resolve := []string{
		"network.resolve=a.test=" + site.Listener.Addr().String(),
		"network.resolve=b.test=" + site.Listener.Addr().String(),
	}
	r := newRig(t, plugin(), resolve...)
	var calls sync.WaitGroup
	for i := range 8 {
		calls.Go(func() { r.gives("count", strings.Repeat("word ", i), fmt.Sprintf("^%d\n$", i)) })
	}
	calls.Wait()
	r.gives("greet", "you", "^hello, you")
	r.gives("read", "notes", "^cordon: blocked: read.*error: open notes")
	r.gives("fetch", "http://a.test/", "^cordon: blocked: network.*403")
	r.gives("fetch", site.URL, "^cordon: blocked: network.*403")
	r.gives("absent", "", "has no function.*count, greet")
	r.gives(start, "", "not a WASI command")

	r = newRig(t, plugin(), append(resolve, "network.allow=a.test", "network.rules=a.test=GET /a*", "filesystem.read=.",
		"env.set=GREETING=hi")...)
	r.gives("greet", "you", "^hi, you")
	r.gives("read", "notes", "^some notes$")
	r.gives("fetch", "http://a.test/a", "^the page$")
	r.gives("fetch", "http://a.test/other", "^cordon: blocked: network")
	r.gives("fetch", "http://a.test/away", "^cordon: blocked: network: b.test")
	if hits.Load() != 2 {
		t.Errorf("the site had %d requests", hits.Load())
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	const timedOut = "^cordon: blocked: limit: timeout reached 200ms.*exit status 124$"
	newRig(t, command()).runs("hoard", "^has 100$")
	newRig(t, command(), "limits.memory=64m").runs("hoard", "^cordon: blocked: limit: memory reached 64m.*exit status")
	for _, module := range [][]byte{spinning, branching} {
		newRig(t, module, "limits.timeout=200ms").runs("", timedOut)
	}
	newRig(t, assemble(0x10, 0)).runs("", "stack overflow")
	newRig(t, assemble(0x00)).runs("", "the module has stopped.*unreachable")

	r := newRig(t, command(), "limits.timeout=200ms")
	r.runs("sleep", timedOut)
	silent, _ := io.Pipe()
	defer silent.Close()
	if err := r.Module.Run(t.Context(), Options{Args: []string{"test", "cat"},
		Stdin: silent}); fmt.Sprint(err) != "exit status 124" {
		t.Error(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	if err := newRig(t, spinning).Module.Run(ctx, Options{}); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestCache(t *testing.T) {
	testenv.Slow(t)
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	entry := func() (string, os.FileInfo) {
		newRig(t, command()).runs("env", `^\[\]$`)
		largest := ""
		size := int64(0)
		for _, name := range must(filepath.Glob(os.Getenv("XDG_STATE_HOME") + "/cordon/wasm/v1/*/*")) {
			if info := must(os.Stat(name)); info.Size() > size {
				largest = name
				size = info.Size()
			}
		}
		return largest, must(os.Stat(largest))
	}
	name, first := entry()
	if _, second := entry(); !os.SameFile(first, second) || !first.ModTime().Equal(second.ModTime()) {
		t.Error("it was compiled again")
	}
	if err := os.Truncate(name, first.Size()/2); err != nil {
		t.Fatal(err)
	}
	if _, mended := entry(); mended.Size() != first.Size() {
		t.Error("the damaged entry stays")
	}
}

func TestTheRootPackageLeavesWASMOut(t *testing.T) {
	const heavy = "wazero"
	root := must(exec.Command("go", "list", "-deps", "..").Output())
	own := must(exec.Command("go", "list", "-deps", ".").Output())
	if strings.Contains(string(root), heavy) || !strings.Contains(string(own), heavy) {
		t.Errorf("the root package imports:\n%s", root)
	}
}
