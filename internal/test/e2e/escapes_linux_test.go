package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

const (
	copyPlanted   = `printf '\033]52;c;cGxhbnRlZA==\a'; `
	clipboardLine = "cordon: blocked: terminal: a write to the clipboard"
	askTerminal   = `stty raw -echo; printf '\033[c'; read -r -d c; stty sane; `
)

// tmuxProject has a tmux that lets programs use the clipboard.
func tmuxProject(t *testing.T) project {
	testenv.Need(t, "tmux", "bash")
	p := newProject(t)
	p.env = []string{"SHELL=/bin/bash", "LANG=C.UTF-8"}
	p.write("home/.tmux.conf", "set -g set-clipboard on\n")
	return p
}

func (s tmuxScreen) clipboard() string { return s.tmux("list-buffers", "-F", "#{buffer_sample}") }

func TestOutputCannotWriteTheClipboard(t *testing.T) {
	for name, line := range map[string]string{
		"no sandbox":  "bash script",
		"run":         "cordon run bash script",
		"scrub":       "cordon run --scrub bash script",
		"only stdout": "cordon run bash script </dev/null 2>errors; cat errors",
		"only stderr": "cordon run -c 'bash script >&2' </dev/null >/dev/null",
		"exec":        "cordon up dev --idle 2m; cordon exec dev bash script; cordon down dev",
	} {
		t.Run(name, func(t *testing.T) {
			if name == "exec" {
				needGuard(t)
			}
			p := tmuxProject(t)
			p.write("ws/script", copyPlanted+copyPlanted+"echo shown")
			screen := p.inTmux(line)
			shown := screen.await("shown(?s:.*)has ended")
			isWalled := name != "no sandbox"
			if strings.Contains(screen.clipboard(), "planted") == isWalled {
				t.Errorf("the clipboard has %q", screen.clipboard())
			}
			if isWalled && strings.Count(shown, clipboardLine) != 1 {
				t.Error("the user was not told exactly once")
			}
		})
	}
}

func TestACopyNeedsAKeyAndNotAnAnswer(t *testing.T) {
	p := tmuxProject(t)
	p.write("ws/script", askTerminal+copyPlanted+"echo ready; read -r; "+copyPlanted)
	screen := p.inTmux("cordon run bash script")
	screen.await("ready")
	p.holds("the clipboard", screen.clipboard(), "!planted")
	screen.tmux("send-keys", "Enter")
	screen.await("has ended")
	p.holds("the clipboard", screen.clipboard(), "planted")
}

func TestTheTitleIsNotTypedAndTheClipboardNotRead(t *testing.T) {
	// tmux itself reports no title, so the test is the terminal here.
	const script = `printf '\033]2;touch typed\a\033[21t\033]52;c;?\a\005shown'`
	p := newProject(t)
	p.holds("the output", p.onTerminal("sh", "-c", script).expect("shown"), `\[21t`, `52;c;\?`, `\x05`)
	p.holds("the output", p.onTerminal("cordon", "run", "-c", script).expect("shown"),
		"touch typed", `!\[21t`, `!52;c;\?`, `!\x05`)
}

func TestAnswersDoNotReachTheShell(t *testing.T) {
	for runner, want := range map[string]string{"": "got .*R", "cordon run": "got typed"} {
		s := newShell(t)
		s.press(runner + ` sh -c "printf '\033[6n'"; echo do''ne; read -r line; echo "got $line"` + "\n")
		// This terminal is slow: it answers only once the command has ended.
		if strings.HasSuffix(s.expect(`\x1b\[6n(done|\x1b\[5n)`), "done") {
			s.press("\x1b[1;1R")
		} else {
			s.press("\x1b[1;1R\x1b[0n")
			s.expect("done")
		}
		s.press("typed\n")
		s.holds("the shell's input", s.expect(`got .*typed`), want)
	}
}

func TestAnOpenSequenceDoesNotSwallowTheShell(t *testing.T) {
	for runner, want := range map[string]string{"": "!after", "cordon run": "after"} {
		p := tmuxProject(t)
		screen := p.inTmux(runner + ` printf '\033]2;open'; echo after; printf '\033\\'`)
		p.holds("the screen", screen.await("has ended"), want)
	}
}

func TestProgramsLookTheSame(t *testing.T) {
	for name, command := range map[string]string{
		"vim":  `vim -u NONE -i NONE -n -N -c 'syntax on' -c 'set number cursorline' -c vsplit main.c`,
		"tmux": `env -u TMUX tmux -u -f inner.conf -L inner new 'cat main.c; read' \; split-window -h read`,
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Need(t, name)
			show := func(runner string) tmuxScreen {
				p := tmuxProject(t)
				p.write("ws/main.c", "/* naïve 日本 */\nint main(void) { return 0; }\n")
				p.write("ws/inner.conf", "set -g status-right ''\nset -g window-status-current-format window\n"+
					"set -g destroy-unattached on\nset -g default-shell /bin/bash\n")
				return p.inTmux("TMUX_TMPDIR=" + p.root + " " + runner + command)
			}
			bare, walled := show(""), show("cordon run -- ")
			bare.await("return 0")
			walled.awaitSameAs(bare)
		})
	}
}

// awaitSameAs compares text and colours.
func (s tmuxScreen) awaitSameAs(other tmuxScreen) {
	s.Helper()
	var got, want string
	defer func() { s.Logf("got:\n%s\nwant:\n%s", got, want) }()
	s.project.await("the same screen", func() bool {
		got, want = s.tmux("capture-pane", "-pe"), other.tmux("capture-pane", "-pe")
		return got == want
	})
}

// Each agent's own copy command goes through its own way of writing the clipboard.
func TestAgentsCanCopy(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	eachAgent(t, func(b *bench) {
		testenv.Need(b, "tmux")
		b.write("home/.tmux.conf", "set -g set-clipboard on\n")
		screen := b.converse("")
		if b.name == "opencode" { // which copies what the mouse selects
			above, _, _ := strings.Cut(screen.await(modelIsDone), modelIsDone)
			row, column := strings.Count(above, "\n")+1, len(above)-strings.LastIndex(above, "\n")
			screen.tmux("send-keys", "-l", fmt.Sprintf("\x1b[<0;%[2]d;%[1]dM\x1b[<32;%[3]d;%[1]dM\x1b[<0;%[3]d;%[1]dm",
				row, column, column+len(modelIsDone)))
		} else {
			screen.say("/copy")
		}
		if b.name == "codex" {
			screen.await("(?i)cop(y|ied)")
			screen.say("")
		}
		b.await("the copy", func() bool { return strings.Contains(screen.clipboard(), "model is") })
	})
}

// converse starts the agent with some variables, and returns once the model has answered a prompt.
func (b *bench) converse(variables string) tmuxScreen {
	b.Helper()
	b.plan(shell("echo made > made.txt"))
	screen := b.inTmux(variables + " cordon " + b.name + " -- " + strings.Join(b.realAgent.model, " "))
	screen.await(map[string]string{"claude": `cordon \| network`, "codex": "(?i)full.access|never",
		"opencode": "Ask anything"}[b.name])
	screen.say("go")
	screen.await(modelIsDone)
	return screen
}

// An agent's screen has clocks and random tips. So one run is recorded inside, before the filter, and played back with
// the sandbox and without.
func TestAgentsLookTheSame(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	eachAgent(t, func(b *bench) {
		testenv.Need(b, "tmux", "script")
		b.write("bin/"+b.name, "#!/bin/bash\nexec script -qfc \""+b.binary()+" ${*@Q}\" recording\n")
		b.must("chmod", "+x", b.root+"/bin/"+b.name)
		b.converse("PATH=" + b.root + "/bin:$PATH")
		recording := b.read("ws/recording")

		play := func(runner string) tmuxScreen {
			p := tmuxProject(b.T)
			p.write("ws/recording", recording)
			return p.inTmux(runner + `sh -c 'stty raw -echo; cat recording; printf "\033[Hplayed"; sleep 600'`)
		}
		bare, walled := play(""), play("cordon run -- ")
		b.holds("the playback", bare.await("played"), modelIsDone)
		walled.awaitSameAs(bare)
	})
}

// binary returns the agent's program. Where npm has run no install scripts, the one on PATH is only a stub.
func (b *bench) binary() string {
	onPath, err := exec.LookPath(b.name)
	b.check(err)
	pattern := map[string]string{
		"claude": "@anthropic-ai/claude-code-linux-*/claude", "opencode": "opencode-linux-*/bin/opencode",
	}[b.name]
	if found, _ := filepath.Glob(filepath.Join(onPath, "../..", pattern)); pattern != "" && len(found) > 0 {
		return found[0]
	}
	return onPath
}
