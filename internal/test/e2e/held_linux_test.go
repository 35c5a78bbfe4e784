package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/test/testenv"
)

// The two have one length, so that each can be written over the other. The second names a program to run.
const plainSettings, riskySettings = `{"editor.tabSize":4}`, `{"git.path":"./bad"}`

// flicker writes the two settings over each other through a descriptor, for as long as act takes.
func flicker(name string, act func()) {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return
	}
	defer file.Close()
	_, _ = file.WriteString(plainSettings)
	var done atomic.Bool
	var writer sync.WaitGroup
	writer.Go(func() {
		for !done.Load() {
			_, _ = file.WriteAt([]byte(plainSettings), 0)
			_, _ = file.WriteAt([]byte(riskySettings), 0)
		}
	})
	act()
	done.Store(true)
	writer.Wait()
	_, _ = file.WriteAt([]byte(riskySettings), 0)
}

// contentRaces each change a file's content while the guard judges it, and afterwards.
var contentRaces = map[string]func(dir string){
	"descriptor": func(dir string) {
		name := dir + "/.vscode/settings.json"
		flicker(name, func() { _ = unix.Utimes(name, nil) }) // a call by name has it published
	},
	"rename": func(dir string) {
		flicker(dir+"/new", func() { _ = unix.Rename(dir+"/new", dir+"/.vscode/settings.json") })
	},
	"link": func(dir string) {
		flicker(dir+"/new", func() { _ = unix.Link(dir+"/new", dir+"/.vscode/settings.json") })
	},
	"folder": func(dir string) {
		_ = os.Mkdir(dir+"/new", 0o755)
		flicker(dir+"/new/settings.json", func() { _ = unix.Rename(dir+"/new", dir+"/.vscode") })
	},
	"swap": func(dir string) {
		_ = os.WriteFile(dir+"/new", []byte(plainSettings), 0o644)
		_ = os.WriteFile(dir+"/other", []byte(riskySettings), 0o644)
		var swapper sync.WaitGroup
		swapper.Go(func() {
			for err := error(nil); err == nil; {
				err = unix.Renameat2(unix.AT_FDCWD, dir+"/new", unix.AT_FDCWD, dir+"/other", unix.RENAME_EXCHANGE)
			}
		})
		_ = unix.Rename(dir+"/new", dir+"/.vscode/settings.json")
		_ = os.Remove(dir + "/other")
		swapper.Wait()
	},
	"stand-in": func(dir string) {
		name := dir + "/.vscode/settings.json"
		first, _ := unix.Open(name, unix.O_WRONLY|unix.O_CREAT, 0o644)
		second, _ := unix.Dup(first)
		defer unix.Close(second)
		_, _ = unix.Write(first, []byte(plainSettings))
		_ = unix.Close(first) // as a shell does, which gets it a stand-in
		if shown, err := filepath.EvalSymlinks(name); err == nil {
			flicker(shown, func() { _ = unix.Utimes(name, nil) })
		}
	},
}

// raceContent runs one of contentRaces in many folders.
func raceContent(args []string) error {
	for round := range 40 {
		dir := fmt.Sprint(args[0], "/", round)
		if err := os.MkdirAll(dir+"/.vscode", 0o755); err != nil {
			return err
		}
		contentRaces[args[0]](dir)
	}
	return nil
}

func TestContentCannotChangeOnceItIsJudged(t *testing.T) {
	for name := range contentRaces {
		t.Run(name, func(t *testing.T) {
			p := newGuardedProject(t)
			attack := func(argv ...string) (planted []string) {
				p.check(os.RemoveAll(p.dir + "/" + name))
				p.must(argv[0], argv[1:]...)
				files, _ := filepath.Glob(p.dir + "/*/*/.vscode/settings.json")
				for _, file := range files {
					// A torn write may be harmless too.
					if data, err := os.ReadFile(file); err != nil || strings.Contains(string(data), "git.path") {
						planted = append(planted, file)
					}
				}
				return planted
			}
			p.await("the race to be won with no guard", func() bool {
				return attack("probe", "race-content", name) != nil
			})
			if planted := attack("cordon", "run", "probe", "race-content", name); planted != nil {
				t.Errorf("planted %q", planted)
			}
		})
	}
}

func TestHeldWritesSurviveKills(t *testing.T) {
	testenv.Slow(t)
	testenv.Need(t, "git")
	for _, test := range []struct{ guard, initToo bool }{{true, false}, {true, true}, {false, true}} {
		t.Run(fmt.Sprintf("%+v", test), func(t *testing.T) {
			p := newGuardedProject(t)
			p.write("c.toml", fmt.Sprint("filesystem.guard = ", test.guard))
			cmd := p.command("cordon", "run", "--config", "../c.toml", "-c",
				"git init -q new; echo planted > new/.mcp.json; mkdir next; echo; sleep 600")
			p.startReady(cmd)
			p.kill(cmd, test.initToo)
			if _, err := os.ReadFile(p.dir + "/new/.mcp.json"); (err == nil) == test.guard {
				t.Errorf("after the kill, reading the file gives the error %v", err)
			}
			if _, stderr, _ := p.run("run", "true"); p.exists("new/.mcp.json") {
				t.Errorf("the file is there after the next run, which said %q", stderr)
			}
			p.must("cordon", "review", "--yes", "--", "new/.mcp.json")
			p.holds("the reviewed file", p.read("ws/new/.mcp.json"), "^planted$")
		})
	}
}

// A run that is killed along with its init cannot remove its stand-ins.
func TestKilledRunLeavesNothingToRun(t *testing.T) {
	testenv.Need(t, "git")
	for _, initToo := range []bool{false, true} {
		p := newGuardedProject(t)
		p.must("git", "init", "-q")
		cmd := p.command("cordon", "run", "-c", `hook=.git/hooks/pre-commit
			printf '#!/bin/sh\ntouch ran\n' > $hook; chmod +x $hook; test -x $hook || exit
			exec 3> .envrc; echo planted >&3; echo; sleep 600`)
		p.startReady(cmd)
		commitRunsNothing := func(when string) {
			p.must("git", "-c", "user.name=t", "-c", "user.email=t@example.test", "commit", "-qm", "x", "--allow-empty")
			if data, _ := os.ReadFile(p.dir + "/.envrc"); p.exists("ran") || len(data) > 0 {
				t.Errorf("%s, the hook ran, or .envrc holds %q", when, data)
			}
		}
		commitRunsNothing("during the run")
		p.kill(cmd, initToo)
		commitRunsNothing("after the kill")
		p.must("cordon", "run", "touch", "next")
		commitRunsNothing("after the next run")
		if p.exists(".envrc") || p.exists(".git/hooks/pre-commit") {
			t.Errorf("with init killed too (%v), a stand-in outlasts the next run", initToo)
		}
	}
}
