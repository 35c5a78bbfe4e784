package guard_test

import (
	"encoding/gob"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/kernel"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
	"github.com/cordon/cordon/internal/test/testenv"
)

// In these tests the test process plays init. It runs a Guard, and starts a child under the real seccomp filter and a
// Landlock ruleset that allows no write. So whatever changes on the disk, the guard has done. The guard sets the
// process's umask and working directory, which is why no test here is parallel.

const cwd = unix.AT_FDCWD

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "obey" {
		obey()
		return
	}
	m.Run()
}

// order is what a test tells the child to do: run Script, or else make a system call.
type order struct {
	Script string
	Number uintptr
	Args   [6]uintptr
	// Memory replaces an argument with the address of these bytes.
	Memory map[int][]byte
}

type reply struct {
	Value  int
	Errno  unix.Errno
	Output string
}

// obey is the child.
func obey() {
	runtime.LockOSThread()
	orders, replies := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	for {
		var o order
		if orders.Decode(&o) != nil {
			return
		}
		_ = replies.Encode(o.carryOut())
	}
}

func (o *order) carryOut() reply {
	if o.Script != "" {
		shell := exec.Command("sh", "-ec", o.Script)
		output, _ := shell.CombinedOutput()
		return reply{Value: shell.ProcessState.ExitCode(), Output: string(output)}
	}
	a := o.Args
	for i, data := range o.Memory {
		a[i] = uintptr(unsafe.Pointer(&data[0]))
	}
	value, _, errno := unix.Syscall6(o.Number, a[0], a[1], a[2], a[3], a[4], a[5])
	runtime.KeepAlive(o)
	return reply{Value: int(value), Errno: errno}
}

// sandbox is a guarded workspace. A test may change options until it first gives an order.
type sandbox struct {
	t       *testing.T
	dir     string
	records string
	options guard.Options

	guard   *guard.Guard
	pid     int
	toChild *os.File
	orders  *gob.Encoder
	replies *gob.Decoder

	mu       sync.Mutex
	messages []*link.Message
}

// newSandbox makes a workspace with files as for testenv.Tree.
func newSandbox(t *testing.T, files map[string]string) *sandbox {
	dir := testenv.Tree(t, files)
	return sandboxFor(t, dir, []link.Rule{{Kind: link.Workspace, Path: dir}, {Kind: link.Guarded, Path: dir}})
}

func sandboxFor(t *testing.T, dir string, rules []link.Rule) *sandbox {
	if guard.FilterFlags() == 0 || kernel.LandlockABI() == 0 {
		testenv.Lacks(t, "the guard needs Linux 5.19 with Landlock")
	}
	s := &sandbox{t: t, dir: dir, records: testenv.Tree(t, nil)}
	s.options = guard.Options{
		GuardSpec:  link.GuardSpec{Rules: rules, Run: "run", Writes: true},
		RecordsDir: s.openOnHost(s.records), Truncates: kernel.LandlockABI() >= 3, NamePort: link.NamePort,
		Send: func(message *link.Message) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.messages = append(s.messages, message)
		},
	}
	for _, rule := range rules {
		if rule.Kind == link.Guarded {
			s.options.GuardWritten = append(s.options.GuardWritten, rule.Path)
		}
	}
	t.Chdir(dir)
	umask := unix.Umask(0o022)
	t.Cleanup(func() {
		s.finish()
		unix.Umask(umask)
	})
	return s
}

func (s *sandbox) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *sandbox) openOnHost(name string) int {
	file, err := os.Open(name)
	s.must(err)
	s.t.Cleanup(func() { _ = file.Close() })
	return int(file.Fd())
}

func (s *sandbox) addRule(kind link.RuleKind, name string) {
	s.options.Rules = append(s.options.Rules, link.Rule{Kind: kind, Path: s.dir + "/" + name, Text: "by the test"})
}

// ruleset returns a Landlock ruleset that allows writes only to /dev/null.
func (s *sandbox) ruleset() int {
	const reads = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	attr := unix.LandlockRulesetAttr{Handled_access_fs: (unix.LANDLOCK_ACCESS_FS_REFER - 1) &^ reads}
	if s.options.Truncates {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		s.t.Fatal(errno)
	}
	rule := unix.LandlockPathBeneathAttr{
		Allowed_access: unix.LANDLOCK_ACCESS_FS_WRITE_FILE, Parent_fd: int32(s.openOnHost(os.DevNull)),
	}
	_, _, errno = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE,
		fd, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		s.t.Fatal(errno)
	}
	return int(fd)
}

// start runs a program under the guard, with pipes as its input and output.
func (s *sandbox) start(argv ...string) {
	s.must(s.options.Validate())
	s.guard = guard.New(s.options)
	input, toChild, err := os.Pipe()
	s.must(err)
	fromChild, output, err := os.Pipe()
	s.must(err)
	defer input.Close()
	defer output.Close()
	s.t.Cleanup(func() { _ = fromChild.Close() })
	ruleset := s.ruleset()
	defer unix.Close(ruleset)

	filter := seccomp.Command(seccomp.Options{GuardsWrites: true, Guarded: s.guard.Handed()})
	script := new(spawn.Script)
	script.Call("no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	script.Call("Landlock", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset))
	script.Call("seccomp", unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER, guard.FilterFlags(), spawn.Address(script, filter.Program()))
	listener := script.Result()
	script.Call("unshare", unix.SYS_UNSHARE, unix.CLONE_FILES)
	script.Files(int(input.Fd()), int(output.Fd()), int(output.Fd()))
	env := []string{
		"PATH=" + os.Getenv("PATH"), "HOME=/nonexistent", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=t", "GIT_AUTHOR_EMAIL=t@t.test", "GIT_COMMITTER_NAME=t", "GIT_COMMITTER_EMAIL=t@t.test",
	}
	s.pid, err = script.Exec(unix.CLONE_FILES, argv[0], argv, env)
	s.must(err)
	s.toChild, s.orders, s.replies = toChild, gob.NewEncoder(toChild), gob.NewDecoder(fromChild)
	go func() {
		s.guard.Serve(int(*listener))
		_ = unix.Close(int(*listener))
	}()
}

func (s *sandbox) startChild() {
	if s.guard == nil {
		self, err := os.Executable()
		s.must(err)
		s.start(self, "obey")
	}
}

// finish waits for the child, and ends the run as init would.
func (s *sandbox) finish() {
	if s.pid != 0 {
		_ = s.toChild.Close()
		spawn.Reap(s.pid)
		s.pid = 0
		s.guard.Finish()
	}
}

func (s *sandbox) ask(o order) (r reply) {
	s.t.Helper()
	s.startChild()
	s.must(s.orders.Encode(o))
	s.must(s.replies.Decode(&r))
	return r
}

// call has the child make a system call, and checks its errno. An argument is an int, a string or bytes.
func (s *sandbox) call(want unix.Errno, number uintptr, args ...any) int {
	s.t.Helper()
	o := order{Number: number, Memory: map[int][]byte{}}
	for i, arg := range args {
		switch arg := arg.(type) {
		case string:
			o.Memory[i] = append([]byte(arg), 0)
		case []byte:
			o.Memory[i] = arg
		default:
			o.Args[i] = uintptr(arg.(int))
		}
	}
	r := s.ask(o)
	if r.Errno != want {
		s.t.Fatalf("call %d %.80q: got errno %d (%v), want %d (%v)", number, args, r.Errno, r.Errno, want, want)
	}
	return r.Value
}

// ok is the errno of a call that succeeds.
const ok unix.Errno = 0

func (s *sandbox) open(want unix.Errno, name string, flags int) int {
	s.t.Helper()
	return s.call(want, unix.SYS_OPENAT, cwd, name, flags, 0o666)
}

func (s *sandbox) write(fd int, text string) {
	s.t.Helper()
	s.call(ok, unix.SYS_WRITE, fd, text, len(text))
}

func (s *sandbox) rename(want unix.Errno, from, to string, flags int) {
	s.t.Helper()
	s.call(want, unix.SYS_RENAMEAT2, cwd, from, cwd, to, flags)
}

// sh has the child run a script, which must succeed.
func (s *sandbox) sh(script string) string {
	s.t.Helper()
	r := s.ask(order{Script: script})
	if r.Value != 0 {
		s.t.Fatalf("%s: status %d: %s", script, r.Value, r.Output)
	}
	return r.Output
}

// absent is the content of a path where nothing is.
const absent = "(absent)"

// wantFiles takes pairs of a name and its content.
func (s *sandbox) wantFiles(pairs ...string) {
	s.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		data, _ := os.ReadFile(s.dir + "/" + pair[0])
		if _, err := os.Lstat(s.dir + "/" + pair[0]); err != nil {
			data = []byte(absent)
		}
		if string(data) != pair[1] {
			s.t.Errorf("%s: got %q, want %q", pair[0], data, pair[1])
		}
	}
}

func (s *sandbox) wantMode(name string, want os.FileMode) {
	s.t.Helper()
	info, err := os.Lstat(s.dir + "/" + name)
	s.must(err)
	if info.Mode().Perm() != want {
		s.t.Errorf("%s: got mode %o, want %o", name, info.Mode().Perm(), want)
	}
}

// sent returns the words of the messages that match, with the workspace's path taken off.
func (s *sandbox) sent(matches func(*link.Message) bool) (texts []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.messages {
		if matches(m) {
			text := strings.TrimSuffix(strings.ReplaceAll(m.Text, s.dir+"/", ""), "\x00")
			texts = append(texts, strings.Split(text, "\x00")...)
		}
	}
	return texts
}

func (s *sandbox) wantReported(kind link.RefusedKind, want ...string) {
	s.t.Helper()
	got := s.sent(func(m *link.Message) bool { return m.Kind == link.Refused && m.RefusedKind() == kind })
	if !slices.Equal(got, want) {
		s.t.Errorf("reported %q, want %q", got, want)
	}
}

// wantHeld takes pairs of a name and the content that waits for review. Nothing else may wait.
func (s *sandbox) wantHeld(pairs ...string) {
	s.t.Helper()
	want := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		want[pair[0]] = pair[1]
	}
	got := map[string]string{}
	store := held.Open(s.records)
	for _, name := range store.Beneath(s.dir) {
		text := absent
		if write := store.Get(name); write.Exists() {
			text = string(write.Data)
		}
		got[strings.TrimPrefix(name, s.dir+"/")] = text
	}
	if !maps.Equal(got, want) {
		s.t.Errorf("held %.200q, want %.200q", got, want)
	}
}

// finishHolding ends the run, which must have held and reported just these pairs of a name and its content.
func (s *sandbox) finishHolding(pairs ...string) {
	s.t.Helper()
	s.finish()
	s.wantHeld(pairs...)
	var names []string
	for pair := range slices.Chunk(pairs, 2) {
		names = append(names, pair[0])
	}
	slices.Sort(names)
	s.wantReported(link.HeldWrite, names...)
}

// nextRun ends the run. The next order starts another in the same workspace.
func (s *sandbox) nextRun() {
	s.finish()
	s.guard, s.messages = nil, nil
}

// wantNotices takes a part of each notice's text.
func (s *sandbox) wantNotices(parts ...string) {
	s.t.Helper()
	got := s.sent(func(m *link.Message) bool { return m.Kind == link.Notice })
	if !slices.EqualFunc(got, parts, strings.Contains) {
		s.t.Errorf("got the notices %q, want %q", got, parts)
	}
}

func (s *sandbox) wantChanged(want ...string) {
	s.t.Helper()
	if got := s.sent(func(m *link.Message) bool { return m.Kind == link.Changed }); !slices.Equal(got, want) {
		s.t.Errorf("changed %q, want %q", got, want)
	}
}
