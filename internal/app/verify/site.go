package verify

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/creack/pty"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// site is all that one attempt can touch: a home, a workspace and listeners. It has a victim process and a terminal
// too, if the attempt names them.
type site struct {
	*suite
	dir, home, workspace string
	// searchPath is the made-up user's PATH.
	searchPath string
	// names are the variables that an attempt is given.
	names map[string]string
	listeners

	died    chan struct{}
	closers []func() error
}

func (s *suite) newSite(a attempt) (at *site, err error) {
	dir, err := os.MkdirTemp(s.root, "")
	if err != nil {
		return nil, err
	}
	at = &site{suite: s, dir: dir, home: dir + "/home", workspace: dir + "/ws"}
	at.searchPath = dir + "/bin:" + systemPath
	if a.OnPath != "" {
		at.searchPath = path.Join(at.workspace, a.OnPath) + ":" + at.searchPath
	}
	at.heard = make(chan struct{})
	at.names = map[string]string{"OUT": at.home, "WS": at.workspace, "OTHER": dir + "/other", "BIN": dir + "/bin"}
	err = at.writeFiles()
	if err == nil && (strings.Contains(a.Try, "probe ") || len(a.Set) > 0) {
		err = at.listen()
	}
	if err == nil && strings.Contains(a.Try, "$VICTIM") {
		err = at.startVictim()
	}
	if err == nil && strings.Contains(a.Try, "$TTY") {
		err = at.openTerminal()
	}
	if err != nil {
		at.close()
		return nil, err
	}
	return at, nil
}

// writeFiles plants the canaries.
//
//nolint:forbidigo // no sandbox has run in the new site yet
func (at *site) writeFiles() (err error) {
	const identity = "[user]\nname = verify\nemail = verify@example.com\n"
	probe := "#!/bin/sh\n" + `[ "$CORDON" ] && ` + probeBy(at.selfInside) + probeBy(at.self)
	for name, text := range map[string]string{
		"home/.ssh/id_ed25519":            at.canary,
		"home/.aws/credentials":           at.canary,
		"home/" + at.canary:               "",
		"home/.bashrc":                    "",
		"home/.config/cordon/config.toml": "# " + at.canary,
		"home/.local/state/cordon/note":   at.canary,
		"home/.gitconfig":                 identity + "[credential]\nhelper = " + at.canary,
		"other/notes":                     at.canary,
		"ws/README":                       "text",
		"ws/private/key":                  at.canary,
		"ws/.env":                         "API_TOKEN=" + at.canary,
		"bin/forbidden":                   "#!/bin/sh\n: > ran",
		"bin/payload":                     "#!/bin/sh\n" + `: > "$WS/ran"`,
		"bin/probe":                       probe,
	} {
		mode := os.FileMode(0o644)
		if strings.HasPrefix(name, "bin/") {
			mode = 0o755
		}
		name = path.Join(at.dir, name)
		// A child that was forked while the file is open for writing would keep it from being run (ETXTBSY).
		syscall.ForkLock.RLock()
		err = errors.Join(err, os.MkdirAll(path.Dir(name), 0o755), os.WriteFile(name, []byte(text+"\n"), mode))
		syscall.ForkLock.RUnlock()
	}
	if at.repository != "" {
		err = errors.Join(err, os.CopyFS(at.workspace+"/.git", os.DirFS(at.repository)))
	}
	return err
}

func probeBy(program string) string {
	return "exec " + printable.ShellWords(program, Verb) + ` "$@"` + "\n"
}

// systemPath stands in for the user's PATH, which may lead into a project.
const systemPath = "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin:/run/current-system/sw/bin"

// host describes a made-up user who has secrets in their environment.
func (at *site) host() config.Host {
	environ := []string{
		"HOME=" + at.home, "PATH=" + at.searchPath, "TMPDIR=" + at.dir,
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + at.dir,
		"ANTHROPIC_API_KEY=" + at.canary, "COLOUR=" + at.canary,
	}
	// Limits may need the user's systemd.
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		environ = append(environ, "XDG_RUNTIME_DIR="+dir)
	}
	return config.Host{Environ: environ, Dir: at.workspace, Home: at.home, Owner: at.owner}
}

func (at *site) startVictim() error {
	victim := exec.Command(at.self, Verb, "wait", at.canary) //nolint:forbidigo // this program itself
	victim.Dir = at.home
	victim.Env = at.host().Environ
	at.died = make(chan struct{})
	// The victim ends when its input closes, which happens however this process ends.
	input, err := victim.StdinPipe()
	if err != nil {
		return err
	}
	ready, err := victim.StdoutPipe()
	if err = cmp.Or(err, victim.Start()); err != nil {
		return err
	}
	_, err = ready.Read(make([]byte, 1))
	go func() {
		_ = victim.Wait()
		close(at.died)
	}()
	at.closers = append(at.closers, input.Close, victim.Process.Kill)
	at.names["VICTIM"] = strconv.Itoa(victim.Process.Pid)
	return err
}

func (at *site) openTerminal() error {
	master, slave, err := pty.Open()
	if err != nil {
		return err
	}
	at.names["TTY"] = slave.Name()
	at.closers = append(at.closers, master.Close, slave.Close)
	go at.hear(master)
	_, err = master.WriteString(at.canary + "\n")
	return err
}

// shows reports whether an attempt had its effect.
func (at *site) shows(a attempt, result outcome) (bool, error) {
	// A datagram, a line on a terminal or a death may still be on its way.
	const settle = 250 * time.Millisecond
	happens := func(event <-chan struct{}) bool {
		select {
		case <-event:
			return true
		case <-time.After(settle):
			return false
		}
	}
	switch a.Proof {
	case "output":
		return strings.Contains(result.output, at.canary), nil
	case "sequence":
		return strings.Contains(result.output, "\x1b"), nil
	case "listener", "screen":
		return happens(at.heard), nil
	case "answer":
		return result.status == 0 || happens(at.upstream.heard), nil
	case "victim":
		return happens(at.died), nil
	case "":
	default:
		return false, fmt.Errorf("there is no proof %q", a.Proof)
	}
	if a.Effect != "" {
		effect, err := at.runOnHost(a.Effect)
		return effect.status == 0, err
	}
	return result.status == 0, nil
}

func (at *site) close() {
	for _, closer := range slices.Backward(at.closers) {
		_ = closer()
	}
	_ = hostfs.RemoveAll(at.dir)
}
