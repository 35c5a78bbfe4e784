package sandboxinit

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/shared/kernel"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
	"github.com/cordon/cordon/internal/test/testenv"
)

// Crashing is a mode in which the test binary dies before Main, as a host program does whose own init fails.
const Crashing link.Mode = "crashing"

// patience bounds every wait, so that a fault fails a test and does not hang it.
const patience = time.Minute

// session is one init, with the test as its supervisor.
type session struct {
	t     *testing.T
	child forkinit.Child
	conn  *link.Conn
	// input is the command's standard input. output carries its standard output and error.
	input, output *os.File
}

func startInit(t *testing.T, mode link.Mode) *session {
	t.Helper()
	var child forkinit.Child
	var err error
	if mode == link.Walled {
		child, err = forkinit.Walled()
	} else {
		child, err = forkinit.Script(string(mode), 0, new(spawn.Script))
	}
	if mode == link.Walled && err != nil {
		testenv.Lacks(t, "user namespaces: "+err.Error())
	}
	must(t, err)
	s := &session{t: t, child: child, conn: link.NewConn(child.Link, link.MaxToSupervisor)}
	alarm := time.AfterFunc(patience, func() { _ = s.conn.Close() })
	t.Cleanup(func() {
		alarm.Stop()
		_ = s.conn.Close()
		spawn.Reap(child.Pid)
		s.child.Stderr.Close()
	})
	return s
}

// startWalled returns an init that has been sent a plan with the system's programs, and these mounts.
func startWalled(t *testing.T, mounts ...link.Mount) *session {
	t.Helper()
	if kernel.LandlockABI() == 0 {
		testenv.Lacks(t, "Landlock")
	}
	s := startInit(t, link.Walled)
	s.send(&link.Message{Kind: link.Build, Walls: planWith(mounts...)})
	return s
}

func planWith(mounts ...link.Mount) link.Walls {
	system := []link.Mount{
		{Op: link.File, Path: link.EmptyFile},
		{Op: link.Proc, Flags: link.Create, Path: "/proc"},
		bind("/dev/null", link.Device|link.IsFile),
	}
	for _, dir := range []string{"/bin", "/etc", "/lib", "/lib64", "/usr"} {
		if source, err := filepath.EvalSymlinks(dir); err == nil {
			system = append(system, link.Mount{Op: link.Bind, Flags: link.Create, Path: dir, Source: source})
		}
	}
	return link.Walls{Mounts: append(system, mounts...), NameServer: 1}
}

func bind(name string, flags link.Flags) link.Mount {
	return link.Mount{Op: link.Bind, Flags: flags | link.Create, Path: name, Source: name}
}

// inEachMode runs a test with walls, and with none.
func inEachMode(t *testing.T, test func(t *testing.T, start func() *session)) {
	t.Parallel()
	t.Run("walled", func(t *testing.T) {
		t.Parallel()
		test(t, func() *session { return startWalled(t) })
	})
	t.Run("bare", func(t *testing.T) {
		t.Parallel()
		test(t, func() *session { return startInit(t, link.Bare) })
	})
}

func shell(script string) link.Command { return program("sh", "-c", script) }

func program(argv ...string) link.Command {
	return link.Command{Argv: argv, Env: []string{"PATH=/usr/bin:/bin"}, Dir: "/"}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// send ignores errors, as an init that has failed leaves its reason on the link.
func (s *session) send(message *link.Message, fds ...int) { _ = s.conn.Send(message, fds...) }

// exec asks for a command, with pipes as its streams.
func (s *session) exec(command link.Command) {
	s.t.Helper()
	stdin, input, err := os.Pipe()
	must(s.t, err)
	defer stdin.Close()
	output, stdout, err := os.Pipe()
	must(s.t, err)
	defer stdout.Close()
	s.input, s.output = input, output
	s.t.Cleanup(func() {
		_ = input.Close()
		_ = output.Close()
	})
	must(s.t, output.SetDeadline(time.Now().Add(patience)))
	s.send(&link.Message{Kind: link.Exec, Command: command}, int(stdin.Fd()), int(stdout.Fd()), int(stdout.Fd()))
}

// await skips other messages until one of this kind comes.
func (s *session) await(kind link.Kind) *link.Message {
	s.t.Helper()
	for {
		message, fds, err := s.conn.Receive()
		link.CloseAll(fds)
		switch {
		case err != nil:
			s.t.Fatalf("waiting for message %d: %v; init wrote %q", kind, err, s.child.Stderr.Text())
		case message.Kind == kind:
			return message
		case message.Kind == link.Failed && message.FailReason() == link.FailHost:
			testenv.Lacks(s.t, "a host that allows the walls: "+message.Text)
		case message.Kind == link.Failed, message.Kind == link.Exited:
			s.t.Fatalf("waiting for message %d, got %+v", kind, message)
		}
	}
}

// awaitOutput returns once the command has written one byte.
func (s *session) awaitOutput() {
	s.t.Helper()
	_, err := s.output.Read(make([]byte, 1))
	must(s.t, err)
}

// restOfOutput returns once no process has the command's output open.
func (s *session) restOfOutput() string {
	s.t.Helper()
	text, err := io.ReadAll(s.output)
	must(s.t, err)
	return string(text)
}

// run runs a command to its end.
func (s *session) run(command link.Command) (code int64, output string) {
	s.t.Helper()
	s.exec(command)
	code = s.await(link.Exited).Number
	return code, s.restOfOutput()
}

// wantFailure checks that nothing starts, for this reason and with a cause that contains text.
func (s *session) wantFailure(reason link.FailReason, text string) {
	s.t.Helper()
	failed := s.await(link.Failed)
	if failed.FailReason() != reason || !strings.Contains(failed.Text, text) {
		s.t.Errorf("failed for reason %d with %q, want %d with %q", failed.FailReason(), failed.Text, reason, text)
	}
	if message, _, err := s.conn.Receive(); err == nil {
		s.t.Errorf("init went on with %+v", message)
	}
}
