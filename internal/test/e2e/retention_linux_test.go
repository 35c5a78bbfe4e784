package e2e

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestCleanSparesStartingRuns(t *testing.T) {
	p := newProject(t)
	t.Parallel()
	stop := make(chan struct{})
	var cleaning, running sync.WaitGroup
	cleaning.Go(func() {
		for {
			select {
			case <-stop:
				return
			default:
				if output, err := p.command("cordon", "clean").CombinedOutput(); err != nil {
					t.Errorf("clean: %v: %s", err, output)
				}
			}
		}
	})
	for range 3 {
		running.Go(func() {
			for range 25 {
				output, err := p.command("cordon", "run", "-c", "sleep 0.01; echo x > ~/file").CombinedOutput()
				if err != nil || len(output) > 0 {
					t.Errorf("run: %v: %s", err, output)
				}
			}
		})
	}
	running.Wait()
	close(stop)
	cleaning.Wait()
}

// To other runs, a frozen one is a lock that is never released.
func TestTimeoutEndsARunBehindAFrozenOne(t *testing.T) {
	testenv.Slow(t)
	p := newGuardedProject(t)
	t.Parallel()
	defer p.run("down", "dev")
	p.must("cordon", "up", "dev", "--timeout", "1s")
	unlock, err := hostfs.Lock(journal.RecordsDir(p.root+"/home/.local/state/cordon", p.dir))
	p.check(err)
	for _, words := range [][]string{{"run", "--timeout", "1s"}, {"exec", "dev"}} {
		_, stderr, status := p.run(append(words, "-c", "trap '' TERM; while :; do echo x > file; done")...)
		if status != 124 || p.exists("file") {
			t.Errorf("%s: status %d, and the file exists: %v: %s", words[0], status, p.exists("file"), stderr)
		}
	}
	unlock()
	p.must("cordon", "exec", "dev", "-c", "echo x > file")
	if !p.exists("file") {
		t.Error("the sandbox does not write once the other run goes on")
	}
}

func TestRoomIsMadeOnASmallDisk(t *testing.T) {
	testenv.Need(t, "bwrap")
	p := newGuardedProject(t)
	t.Parallel()
	p.check(os.Mkdir(p.root+"/small", 0o755))
	// A tenth of the disk has room for one of the files, beside the latest.
	const script = `for f in first second third; do head -c 700K /dev/urandom > $f; done; truncate -s 1G holes
cordon run -- rm holes; cordon run -- rm first; cordon run -- rm second; cordon run -- true; echo so far, all fits
cordon run -- rm third; cordon undo; cordon undo; ls second third; cordon undo; echo status $?`
	output := p.must("bwrap", "--unshare-user", "--dev-bind", "/", "/", "--size", "10485760", "--tmpfs",
		p.root+"/small",
		"--setenv", "XDG_STATE_HOME", p.root+"/small", "sh", "-c", "exec 2>&1; "+script)
	p.holds("the output", strings.TrimSpace(output), `\Aso far, all fits$`,
		`^cordon: warning: to make room, .*\(rm first, .*only copy of first$`,
		"^second\nthird$", "!only copy of holes", "has been dropped to make room", "^status 1")
}
