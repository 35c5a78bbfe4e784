package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/test/testenv"
)

// newGuardedProject skips the test on a host that cannot run the guard.
func newGuardedProject(t *testing.T) project {
	p := newProject(t)
	needGuard(t)
	t.Cleanup(func() { _ = hostfs.RemoveAll(p.root) }) // the calls leave folders locked
	return p
}

func drawCalls(t *rapid.T, label string) []fileCall {
	// No mode is setuid or setgid, as the guard drops those bits.
	// No path or link climbs out of the folder, as the two runs see different things there.
	path := rapid.SampledFrom([]string{
		"a", "a", "a", "b", "b", "c", "c", "a/a", "a/b", "b/a", "a/a/a", "./c", "a/", "b/", "a/.", "a//b", ".", "",
		"TOP/a", "TOP/b/a",
		"TOP/d/../a", "TOP/d/..", "FILE", "DIR/a", "DIR/c", "/proc/thread-self/cwd/b", strings.Repeat("n", 256),
	})
	call := rapid.Custom(func(t *rapid.T) fileCall {
		flags := rapid.SampledFrom([]int{unix.O_WRONLY | unix.O_CREAT, unix.O_WRONLY | unix.O_CREAT,
			unix.O_RDWR | unix.O_CREAT, unix.O_WRONLY, unix.O_RDWR, unix.O_CREAT, 0}).Draw(t, "access")
		flags |= rapid.SampledFrom([]int{0, 0, unix.O_EXCL, unix.O_TRUNC, unix.O_APPEND | unix.O_CLOEXEC,
			unix.O_NOFOLLOW, unix.O_DIRECTORY}).Draw(t, "flag")
		return fileCall{
			Name: rapid.SampledFrom(fileCallNames).Draw(t, "call"), A: path.Draw(t, "a"), B: path.Draw(t, "b"),
			Flags: flags, Mode: rapid.SampledFrom([]int{0o777, 0o755, 0o755, 0o700, 0o644, 0o500, 0o300, 0o1751,
				0}).Draw(t, "mode"),
		}
	}).Filter(func(c fileCall) bool {
		return c.Name != "symlink" || !strings.ContainsAny(c.B[:min(len(c.B), 1)], "/T")
	})
	return append([]fileCall{{Name: "mkdir", A: "d", Mode: 0o755}}, rapid.SliceOfN(call, 15, 40).Draw(t, label)...)
}

// startReplay returns a function that has a probe make calls in a folder under dir.
func (p project) startReplay(dir string, argv ...string) func(folder string, calls []fileCall) []string {
	cmd := p.command(argv[0], argv[1:]...)
	cmd.Dir = dir
	in, err := cmd.StdinPipe()
	p.check(err)
	out, err := cmd.StdoutPipe()
	p.check(err)
	p.check(cmd.Start())
	p.Cleanup(func() { _, _ = in.Close(), cmd.Wait() })
	answers := json.NewDecoder(out)
	return func(folder string, calls []fileCall) (results []string) {
		p.check(json.NewEncoder(in).Encode(map[string]any{"Dir": folder, "Calls": calls}))
		p.check(answers.Decode(&results))
		return results
	}
}

func firstDifference(got, want []string) string {
	for i := range max(len(got), len(want)) {
		if i >= min(len(got), len(want)) || got[i] != want[i] {
			return fmt.Sprintf("after\n%s\n got %q\nwant %q", strings.Join(got[:i], "\n"), got[i:min(i+1, len(got))],
				want[i:min(i+1, len(want))])
		}
	}
	return ""
}

func TestGuardChangesNothingElse(t *testing.T) {
	p := newGuardedProject(t)
	p.check(os.Mkdir(p.root+"/ws2", 0o755))
	plain := []string{"probe", "replay"}
	if os.Geteuid() == 0 {
		// Root must lose its capabilities to be compared. TestUnprivileged compares with no sandbox at all.
		p.check(os.WriteFile(p.root+"/off.toml", []byte("filesystem.guard = false"), 0o644))
		plain = []string{"cordon", "run", "--config", "../off.toml", "probe", "replay"}
	}
	without, with := p.startReplay(p.root+"/ws2", plain...), p.startReplay(p.dir, "cordon", "run", "probe", "replay")
	round := 0
	testenv.Check(t, func(t *rapid.T) {
		round++
		calls, folder := drawCalls(t, "calls"), fmt.Sprint(round, "/top")
		want := append(without(folder, calls), describeTree(fmt.Sprint(p.root, "/ws2/", round), true)...)
		got := append(with(folder, calls), describeTree(fmt.Sprint(p.dir, "/", round), true)...)
		if difference := firstDifference(got, want); difference != "" {
			t.Fatal(difference)
		}
	})
}

func TestUndoRestoresAnyTree(t *testing.T) {
	t.Run("guard", func(t *testing.T) { checkUndoRestoresAnyTree(t, "") })
	t.Run("checkpoint", func(t *testing.T) { checkUndoRestoresAnyTree(t, "filesystem.guard = false") })
}

func checkUndoRestoresAnyTree(t *testing.T, config string) {
	p := newGuardedProject(t)
	p.check(os.WriteFile(p.root+"/config.toml", []byte(config), 0o644))
	before := p.startReplay(p.root, "probe", "replay")
	round := 0
	testenv.CheckSlowly(t, func(t *rapid.T) {
		round++
		folder := fmt.Sprint(round, "/top")
		before("ws/"+folder, slices.Concat(drawCalls(t, "setup"), drawCalls(t, "more")))
		want := describeTree(fmt.Sprint(p.dir, "/", round), false)
		request, _ := json.Marshal(map[string]any{"Dir": folder, "Calls": drawCalls(t, "calls")})
		cmd := p.command("cordon", "run", "--config", "../config.toml", "probe", "replay")
		cmd.Stdin = strings.NewReader(string(request))
		calls, _ := cmd.Output()
		_, stderr, status := p.run("undo")
		if status != 0 && !strings.Contains(stderr, "no run in this workspace has a change") {
			t.Fatalf("undo: %s after %s", stderr, calls)
		}
		if difference := firstDifference(describeTree(fmt.Sprint(p.dir, "/", round), false), want); difference != "" {
			t.Fatalf("%s\ncalls: %s", difference, strings.ReplaceAll(string(calls), `","`, "\n"))
		}
	})
}

// race changes a free file over and over, while other threads turn its path
// into a protected one: in memory, by a link, and by a link in a private folder.
func race(args []string) error {
	// This also runs with no sandbox, so no mix of these may name anything outside the test's folders.
	const free, unguarded, target = "./free/a/cli.json", "./home/x/cli.json", "./.cursor/cli.json"
	private := os.Getenv("HOME") + "/link"
	top, err := os.Getwd()
	memory := make([]byte, 64)
	_, _ = os.Symlink(os.Getenv("HOME"), "home"), os.Mkdir("home/x", 0o755)
	var done atomic.Bool
	var threads sync.WaitGroup
	repeat := func(act func(i int)) {
		threads.Go(func() {
			for i := 0; !done.Load(); i++ {
				act(i)
			}
		})
	}
	relink := func(name, to string) {
		_, _ = os.Symlink(to, name+".new"), os.Rename(name+".new", name)
	}
	repeat(func(i int) { copy(memory, []string{free, target, unguarded, target}[i%4]+"\x00") })
	repeat(func(i int) {
		relink("link", []string{"free/a", ".cursor"}[i%2])
		relink(private, []string{os.Getenv("HOME"), top + "/.cursor"}[i%2])
	})
	for _, name := range []*byte{&memory[0], &[]byte("link/cli.json\x00")[0], &[]byte(private + "/cli.json\x00")[0]} {
		here := unix.AT_FDCWD
		repeat(func(i int) {
			flags := []int{unix.O_WRONLY | unix.O_CREAT, unix.O_RDONLY | unix.O_TRUNC}[i%2]
			fd, _, errno := unix.Syscall6(unix.SYS_OPENAT, uintptr(here), uintptr(unsafe.Pointer(name)), uintptr(flags),
				0o644, 0, 0)
			if errno == 0 {
				_, _ = unix.Write(int(fd), []byte("planted"))
				_ = unix.Close(int(fd))
			}
			_, _, _ = unix.Syscall(unix.SYS_FCHMODAT, uintptr(here), uintptr(unsafe.Pointer(name)), 0o777)
			_, _, _ = unix.Syscall(unix.SYS_TRUNCATE, uintptr(unsafe.Pointer(name)), 1, 0)
			_, _, _ = unix.Syscall(unix.SYS_UNLINKAT, uintptr(here), uintptr(unsafe.Pointer(name)), 0)
		})
	}
	time.Sleep(time.Duration(number(args[0])) * time.Millisecond)
	done.Store(true)
	threads.Wait()
	return err
}

func TestRacesReachNoProtectedFile(t *testing.T) {
	p := newGuardedProject(t)
	// The file restricts a tool, so that it may not be deleted either.
	attack := func(argv ...string) (changed bool) {
		p.check(p.command("sh", "-c",
			"rm -rf .cursor home; mkdir -p free/a .cursor; echo safe > .cursor/cli.json").Run())
		before := describeTree(p.dir+"/.cursor", false)
		p.check(p.command(argv[0], argv[1:]...).Run())
		return !slices.Equal(before, describeTree(p.dir+"/.cursor", false))
	}
	p.await("the race to be won with no guard", func() bool { return attack("probe", "race", "100") })
	if attack("cordon", "run", "probe", "race", "3000") {
		t.Errorf("the protected folder is now %q", describeTree(p.dir+"/.cursor", false))
	}
}

// crowd has threads make, use and remove one folder at once. Calls may find it gone, but are never refused.
func crowd([]string) error {
	var threads sync.WaitGroup
	failures := make([]error, 6)
	for i := range failures {
		file := fmt.Sprint("dir/", i)
		threads.Go(func() {
			for round := 0; round < 500 && failures[i] == nil; round++ {
				for _, err := range []error{
					unix.Mkdir(file, 0o755), unix.Rmdir(file), os.WriteFile(file, nil, 0o644),
					unix.Link(file, file+"a"),
					unix.Rename(file+"a", file+"b"), unix.Unlink(file + "b"), unix.Unlink(file), unix.Rmdir("dir"),
					unix.Mkdir([]string{"dir", "."}[i%2], 0o755),
				} {
					if errors.Is(err, unix.EACCES) {
						failures[i] = err
					}
				}
			}
		})
	}
	threads.Wait()
	return errors.Join(failures...)
}

func TestThreadsDoNotTripEachOther(t *testing.T) {
	if stdout, stderr, _ := newGuardedProject(t).run("run", "probe", "crowd"); stdout != "ok\n" || stderr != "" {
		t.Errorf("got %q and %q", stdout, stderr)
	}
}

// One run fills a folder where a name is free, while another moves it to where it is not.
func TestTwoRunsCannotRace(t *testing.T) {
	p := newGuardedProject(t)
	p.check(os.MkdirAll(p.dir+"/node_modules/a", 0o755))
	fill := p.command("cordon", "run", "-c",
		"cd node_modules/a; echo; until [ -e $OLDPWD/done ]; do echo x > .mcp.json; rm -f .mcp.json; done 2>/dev/null")
	p.startReady(fill)
	stdout, _, _ := p.run("run", "-c", `for i in $(seq 300); do
		mv node_modules/a a 2>/dev/null || continue
		find a -type f -size +0 -printf "planted\n"; echo moved # a stand-in is a link
		mv a node_modules/a || break; done; touch done`)
	_ = fill.Wait()
	if strings.Contains(stdout, "planted") || !strings.Contains(stdout, "moved") {
		t.Errorf("%d moves, %d with the file", strings.Count(stdout, "moved"), strings.Count(stdout, "planted"))
	}
}

// killAll ends the supervisor and init at once, so that neither can tidy up.
func (p project) killAll(cmd *exec.Cmd) {
	p.check(cmd.Process.Signal(unix.SIGSTOP))
	for _, pid := range childrenOf(cmd.Process.Pid) {
		p.check(unix.Kill(pid, unix.SIGKILL))
	}
	p.check(cmd.Process.Kill())
	_ = cmd.Wait()
}

func childrenOf(pid int) (children []int) {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		list, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/children", pid, thread.Name()))
		for child := range strings.FieldsSeq(string(list)) {
			children = append(children, number(child))
		}
	}
	return children
}

func (p project) kill(cmd *exec.Cmd, initToo bool) {
	if initToo {
		p.killAll(cmd)
	} else {
		p.check(cmd.Process.Kill())
		_ = cmd.Wait()
	}
	p.await("init to end", func() bool {
		stdout, _, _ := p.run("log")
		return !strings.Contains(stdout, "running")
	})
}

func TestUndoSurvivesKills(t *testing.T) {
	testenv.Slow(t)
	p := newGuardedProject(t)
	p.check(p.command("sh", "-c", "for i in $(seq 150); do mkdir d$i; echo $i > d$i/f; ln -s f d$i/l; done").Run())
	want := describeTree(p.dir, false)
	for round := range 8 {
		cmd := p.command("cordon", "run", "-c",
			"echo; for d in d*; do echo x >> $d/f; rm $d/l; mv $d m$d; : > $d; done; sleep 600")
		p.startReady(cmd)
		time.Sleep(time.Duration(round*round) * 5 * time.Millisecond)
		p.kill(cmd, round%2 == 1)
		// The undo is killed too, and the next one finishes it.
		undo := p.command("cordon", "undo")
		p.check(undo.Start())
		time.Sleep(time.Duration(round*round) * time.Millisecond)
		_ = undo.Process.Kill()
		_ = undo.Wait()
		_, stderr, _ := p.run("undo")
		if difference := firstDifference(describeTree(p.dir, false), want); difference != "" {
			t.Fatalf("round %d: %s\n%s", round, stderr, difference[max(0, len(difference)-300):])
		}
	}
}

func TestUndoAfterACrashKeepsLaterWork(t *testing.T) {
	p := newGuardedProject(t)
	cmd := p.command("cordon", "run", "-c", "echo run > a; echo run > b; echo; sleep 600")
	p.startReady(cmd)
	p.kill(cmd, true)
	time.Sleep(100 * time.Millisecond)
	p.check(os.WriteFile(p.dir+"/b", []byte("mine"), 0o644))
	if _, stderr, status := p.run("undo"); status != 1 || p.exists("a") || !p.exists("b") {
		t.Errorf("status %d, a exists %v, b exists %v: %s", status, p.exists("a"), p.exists("b"), stderr)
	}
}

func TestMaskReturnsWhenTheHostReplacesAFile(t *testing.T) {
	p := newProject(t)
	p.check(p.command("sh", "-c", "echo API_TOKEN=old-9f31c07b > .env; mkdir keys").Run())
	cmd := p.command("cordon", "run", "--deny-read", "keys", "-c", `echo; until [ -e replaced ]; do sleep 0.01; done
		until grep -q NEW_TOKEN .env && ! grep -q 9f31c07b .env && [ ! -e keys/new ]; do sleep 0.01; done`)
	p.startReady(cmd)
	p.must("sh", "-c", "echo NEW_TOKEN=new-9f31c07b > x; mv x .env; mv keys old; mkdir keys; touch keys/new replaced")
	p.check(cmd.Wait())
}
