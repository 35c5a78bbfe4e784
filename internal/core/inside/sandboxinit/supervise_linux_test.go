package sandboxinit

import (
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestExitCodes(t *testing.T) {
	inEachMode(t, func(t *testing.T, start func() *session) {
		for script, want := range map[string]struct{ code, signal int64 }{
			"true":          {0, 0},
			"exit 42":       {42, 0},
			"exit 143":      {143, 0},
			"kill -TERM $$": {143, 15},
		} {
			s := start()
			s.exec(shell(script))
			s.await(link.Started)
			if exit := s.await(link.Exited); exit.Number != want.code || exit.Signal != want.signal {
				t.Errorf("%s: code %d and signal %d", script, exit.Number, exit.Signal)
			}
		}
	})
}

func TestSignalsReachTheProcessOrItsGroup(t *testing.T) {
	inEachMode(t, func(t *testing.T, start func() *session) {
		// The shell's handler waits for the child, which ends at the end of its input unless the signal reaches it.
		const script = `trap 'echo got; wait $!; exit $?' TERM; exec 3<&0; sh -c 'printf .; exec cat <&3' & wait`
		for kind, wantCode := range map[link.Kind]int64{link.SignalProcess: 0, link.SignalGroup: 143} {
			s := start()
			s.exec(shell(script))
			s.awaitOutput()
			s.send(&link.Message{Kind: kind, Number: int64(syscall.SIGTERM)})
			if kind == link.SignalProcess {
				s.awaitOutput()
				must(t, s.input.Close())
			}
			if code := s.await(link.Exited).Number; code != wantCode {
				t.Errorf("message %d: the child ended with %d", kind, code)
			}
		}
	})
}

func TestAStopIsReportedAndResumed(t *testing.T) {
	inEachMode(t, func(t *testing.T, start func() *session) {
		s := start()
		s.exec(shell("kill -STOP $$; exit 5"))
		if signal := s.await(link.Stopped).Number; signal != int64(syscall.SIGSTOP) {
			t.Errorf("stopped by %d", signal)
		}
		s.send(link.NewResume(link.Foreground))
		if code := s.await(link.Exited).Number; code != 5 {
			t.Errorf("the code is %d", code)
		}
	})
}

func TestOrphansAreReapedAndDoNotEndTheRun(t *testing.T) {
	inEachMode(t, func(t *testing.T, start func() *session) {
		// A zombie keeps its folder in /proc.
		const script = `orphan=$(sh -c 'exit 9' & echo $!); while [ -e /proc/$orphan ]; do sleep 0.01; done; exit 3`
		if code, output := start().run(shell(script)); code != 3 {
			t.Errorf("got %d, %q", code, output)
		}
	})
}

// leaveProcesses starts two processes that keep the output open, one of them in a session of its own.
const leaveProcesses = `sleep 1000 & setsid sh -c 'printf .; exec sleep 1000' & read -r line`

func TestNothingIsAliveWhenTheExitIsReported(t *testing.T) {
	testenv.Need(t, "setsid")
	inEachMode(t, func(t *testing.T, start func() *session) {
		s := start()
		s.exec(shell(leaveProcesses))
		s.awaitOutput()
		must(t, s.input.Close())
		s.await(link.Exited)
		s.restOfOutput()
	})
}

func TestLosingTheLinkKillsEverything(t *testing.T) {
	testenv.Need(t, "setsid")
	inEachMode(t, func(t *testing.T, start func() *session) {
		s := start()
		s.exec(shell(leaveProcesses))
		s.awaitOutput()
		must(t, s.conn.Close())
		s.restOfOutput()
	})
}

func testTimeout(t *testing.T, s *session, script string) {
	command := shell(script)
	command.Limits.TimeoutNano = int64(200 * time.Millisecond)
	s.exec(command)
	if limit := s.await(link.Limited).Limit(); limit != link.LimitTimeout {
		t.Errorf("the limit is %q", limit)
	}
	if exit := s.await(link.Exited); exit.Number != TimedOutCode || exit.Signal != 0 {
		t.Errorf("code %d and signal %d", exit.Number, exit.Signal)
	}
}

func TestTimeout(t *testing.T) {
	inEachMode(t, func(t *testing.T, start func() *session) { testTimeout(t, start(), "sleep 1000") })
}

func TestTimeoutKillsACommandThatIgnoresIt(t *testing.T) {
	testenv.Slow(t)
	inEachMode(t, func(t *testing.T, start func() *session) { testTimeout(t, start(), "trap '' TERM; sleep 1000") })
}

func TestATerminalIsHandedOverBeforeTheStart(t *testing.T) {
	t.Parallel()
	s := startInit(t, link.Bare)
	command := shell("test -t 0 && test -t 1 && test -t 2")
	command.Terminals = 0b111
	s.send(&link.Message{Kind: link.Exec, Command: command})
	message, master, err := s.conn.Receive()
	defer link.CloseAll(master)
	if err != nil || message.Kind != link.Terminal || len(master) != 1 {
		t.Fatalf("got %+v, %v, %v", message, master, err)
	}
	s.send(link.NewResume(link.Foreground))
	if code := s.await(link.Exited).Number; code != 0 {
		t.Errorf("the code is %d", code)
	}
}

func TestFailuresHaveTheirReasons(t *testing.T) {
	t.Parallel()
	dir := testenv.Tree(t, map[string]string{"data": "", "orphan": "#!/absent\n", "plain": "exit 6\n"})
	must(t, errors.Join(os.Chmod(dir+"/orphan", 0o755), os.Chmod(dir+"/plain", 0o755), os.Chmod(dir+"/data", 0o644)))
	with := func(change func(*link.Command)) link.Command {
		command := program("true")
		change(&command)
		return command
	}
	rules := link.Commands{Rules: []link.CommandRule{{List: link.DenyList, Text: "rm"}}}
	for _, c := range []struct {
		command link.Command
		reason  link.FailReason
		text    string
	}{
		{program("absent"), link.FailNotFound, "absent: command not found"},
		{program(dir + "/orphan"), link.FailNotFound, "its interpreter was not found"},
		{program(dir + "/data"), link.FailNotExecutable, "permission denied"},
		{with(func(c *link.Command) { c.Dir = "/absent" }), link.FailDirectory, "cannot start in /absent"},
		{with(func(c *link.Command) { c.Reply = true }), link.FailSetup, "3 descriptors, and needs 4"},
		// The tests' init has no feature connected.
		{with(func(c *link.Command) { c.Limits.Memory = 1 << 30 }), link.FailSetup, "lacks the watchdog"},
		{with(func(c *link.Command) { c.Guard.Warm = true }), link.FailSetup, "lacks support for warm"},
		{with(func(c *link.Command) { c.Guard.Commands = rules }), link.FailSetup, "rules"},
	} {
		s := startWalled(t, bind(dir, 0))
		s.exec(c.command)
		s.wantFailure(c.reason, c.text)
	}
	if code, output := startWalled(t, bind(dir, 0)).run(program(dir + "/plain")); code != 6 {
		t.Errorf("a script with no #! line gave %d, %q", code, output)
	}
}

func TestAModeThatIsNotConnectedRunsNothing(t *testing.T) {
	t.Parallel()
	startInit(t, link.Unmounted).wantFailure(link.FailSetup, `lacks the mode "unmounted"`)
}

func TestMessagesOutOfTurnStartNothing(t *testing.T) {
	t.Parallel()
	dir := testenv.Tree(t, nil)
	beforeThePlan := startInit(t, link.Walled)
	beforeThePlan.exec(program("touch", dir+"/ran"))
	beforeThePlan.wantFailure(link.FailSetup, "out of turn")

	// A bare init must not take a plan for walls, and then run the command without them.
	bare := startInit(t, link.Bare)
	bare.send(&link.Message{Kind: link.Build})
	bare.exec(program("touch", dir+"/ran"))
	bare.wantFailure(link.FailSetup, "out of turn")

	secondPlan := startWalled(t)
	secondPlan.send(&link.Message{Kind: link.Build})
	secondPlan.wantFailure(link.FailSetup, "out of turn")
	if exists(dir + "/ran") {
		t.Error("a command ran")
	}
}

func TestAProbeRunsNothing(t *testing.T) {
	t.Parallel()
	s := startInit(t, link.Walled)
	s.send(link.NewProbe(planWith()))
	s.exec(program("echo", "ran"))
	s.await(link.Failed)
	if output := s.restOfOutput(); output != "" {
		t.Errorf("the output is %q", output)
	}
}

func TestAnEarlyDeathLeavesItsCause(t *testing.T) {
	t.Parallel()
	s := startInit(t, Crashing)
	if _, _, err := s.conn.Receive(); !errors.Is(err, io.EOF) {
		t.Fatalf("the link gave %v", err)
	}
	if text := s.child.Stderr.Text(); !strings.HasPrefix(text, "no database\n") || strings.Contains(text, "\x00") {
		t.Errorf("init's standard error is %.40q", text)
	}
}
