package supervisor_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cordon/cordon/internal/core/host/backend/native"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/host/supervisor/testdata/hostinit"
	"github.com/cordon/cordon/internal/core/shared/kernel"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestExitCodes(t *testing.T) {
	needWalls(t)
	s := newSite(t)
	for script, want := range map[string]int{"true": 0, "exit 7": 7, "exit 255": 255, "kill -TERM $$": 128 + 15} {
		if result := s.mustRun(s.script(script)); result.ExitCode != want || result.Err != nil {
			t.Errorf("%s: got %d, %v", script, result.ExitCode, result.Err)
		}
	}
}

func TestStatusesOfACommandThatDoesNotStart(t *testing.T) {
	needWalls(t)
	s := newSite(t)
	_ = s.mustFail(s.request("no-such-program"), supervisor.NotFound, "no-such-program")
	_ = s.mustFail(s.request("./data"), supervisor.Refused, "data")
	elsewhere := s.request("true")
	elsewhere.Dir = s.root + "/ws/absent"
	_ = s.mustFail(elsewhere, supervisor.BadConfig, "absent")
}

func TestSignalReachesTheCommand(t *testing.T) {
	needWalls(t)
	s := newSite(t)
	run, err := s.supervisor.Start(s.request("sleep", "1000"))
	if err != nil {
		t.Fatal(err)
	}
	if err := run.Signal(syscall.SIGKILL); err != nil {
		t.Error(err)
	}
	if result := run.Wait(); result.ExitCode != 128+9 || result.Err != nil {
		t.Error(result)
	}
}

func TestADeniedCommandDoesNotStart(t *testing.T) {
	needWalls(t)
	free := newSite(t)
	free.mustRun(free.request("touch", "made"))
	s := newSite(t, `commands.deny = ["touch"]`)
	err := s.mustFail(s.request("touch", "made"), supervisor.Refused, "touch")
	_, isRefusal := errors.AsType[*supervisor.Refusal](err)
	if !free.has("ws/made") || s.has("ws/made") || !isRefusal || len(s.blocks) != 1 {
		t.Error(err, s.blocks)
	}
	records := s.records()
	if len(records) != 1 || records[0].ExitCode != supervisor.Refused || len(records[0].Blocked) != 1 {
		t.Error(records)
	}
}

func TestTheRecord(t *testing.T) {
	needWalls(t)
	const value = "a-value-that-may-be-secret"
	s := newSite(t)
	request := s.script("echo " + value + " > made; mkdir .vscode; echo > .vscode/tasks.json; exit 3")
	request.Env = map[string]string{"TOKEN": value}
	result := s.mustRun(request)
	records := s.records()
	if len(records) != 1 {
		t.Fatal(records)
	}
	record := records[0]
	if record.ID != result.Record || record.ExitCode != 3 || record.Backend != "native" || record.Ended.IsZero() {
		t.Error(record, result)
	}
	if !slices.Contains(record.Changed, "made") || !record.Recorded || !record.Saved {
		t.Error("the changes are not recorded:", record)
	}
	if len(record.Blocked) == 0 || len(record.Blocked) != len(result.Blocks) || s.has("ws/.vscode/tasks.json") {
		t.Error("the protected file is not blocked:", record.Blocked, result.Blocks)
	}
	if strings.Contains(strings.Join(record.Command, " "), value) {
		t.Error("the record holds a variable's value:", record.Command)
	}
}

func TestHousekeepingLeavesNoRecordAndHasNoRules(t *testing.T) {
	needWalls(t)
	s := newSite(t, `commands.deny = ["touch"]`)
	request := s.request("touch", "made")
	request.Purpose = supervisor.Housekeeping
	s.mustRun(request)
	if records := s.records(); len(records) != 0 || !s.has("ws/made") {
		t.Error(records)
	}
}

func TestTheSweepFollowsARunWithNoGuard(t *testing.T) {
	needWalls(t)
	s := newSite(t, "filesystem.guard = false")
	result := s.mustRun(s.script("mkdir -p sub/.vscode && echo > sub/.vscode/tasks.json && touch sub/plain"))
	if result.ExitCode != 0 || s.has("ws/sub/.vscode/tasks.json") || !s.has("ws/sub/plain") || len(result.Blocks) == 0 {
		t.Error(result)
	}
}

func TestTheCoreRunsAlone(t *testing.T) {
	needWalls(t)
	s := newSite(t, "undo = false")
	s.supervisor = &supervisor.Supervisor{Backends: catalog{native.Backend{}}}
	result := s.mustRun(s.script("touch made; touch " + s.root + "/outside/made"))
	if !s.has("ws/made") || s.has("outside/made") || !slices.Equal(result.Changed, []string{"made"}) {
		t.Error(result)
	}
}

func TestAMissingFeatureRefuses(t *testing.T) {
	needWalls(t)
	for setting, want := range map[string]string{
		"undo = true":                                   "needs undo",
		`commands.deny = ["rm"]`:                        "needs command rules",
		`commands.outside = ["touch"]`:                  "needs command rules",
		"cooldown.days = 3\nnetwork.allow = ['a.test']": "cooldown",
		"limits.timeout = 1000":                         "needs limits",
		`network.allow = ["@npm"]`:                      "presets",
		`env.set = {A = "secret:a"}`:                    "needs secrets",
		`use_credentials = ["github"]`:                  "needs secrets",
	} {
		t.Run(setting, func(t *testing.T) {
			settings := []string{"fallback = true", setting}
			if !strings.HasPrefix(setting, "undo") {
				settings = append(settings, "undo = false")
			}
			s := newSite(t, settings...)
			s.supervisor = &supervisor.Supervisor{Backends: catalog{native.Backend{}}}
			_ = s.mustFail(s.request("touch", "made"), supervisor.Unavailable, want)
			if s.has("ws/made") {
				t.Error("the command ran")
			}
		})
	}
}

func TestARequestThatNeedsAMissingPartRefuses(t *testing.T) {
	s := newSite(t, "fallback = true")
	s.supervisor.Advise = nil
	request := s.request("touch", "made")
	request.Explain = true
	_ = s.mustFail(request, supervisor.Unavailable, "needs --explain")

	s = newSite(t, "fallback = true", `backend = "landlock"`)
	s.supervisor.Scratch = nil
	_ = s.mustFail(s.request("touch", "made"), supervisor.Unavailable, "needs a scratch folder")
}

func TestAnEarlyDeathIsExplained(t *testing.T) {
	needWalls(t)
	for _, name := range []string{"native", "landlock", "none"} {
		t.Run(name, func(t *testing.T) {
			if name == "landlock" && kernel.LandlockABI() < 2 {
				testenv.Lacks(t, "this test needs Landlock ABI 2")
			}
			s := newSite(t, `backend = "`+name+`"`, "fallback = true")
			for action, want := range map[string]string{
				hostinit.Panic:  "it wrote: panic: no database",
				hostinit.Exit:   `it wrote: cannot open \x1b[2Japp.conf)`,
				hostinit.Flood:  "it wrote: flood flood",
				hostinit.Silent: "it gave no reason",
			} {
				t.Setenv("LD_LIBRARY_PATH", action)
				text := s.mustFail(s.request("touch", "made"), supervisor.Unavailable, want).Error()
				if len(text) > 1200 || strings.ContainsAny(text, "\x1b\n") || strings.Contains(text, "EOF") {
					t.Errorf("%s: %q", action, text)
				}
			}
			if s.has("ws/made") || s.wasWarned("unconfined") {
				t.Error("an early death has led to the fallback")
			}
		})
	}
}

func TestAnInitThatOnlyWritesALotStillRuns(t *testing.T) {
	needWalls(t)
	t.Setenv("LD_LIBRARY_PATH", hostinit.Chatter)
	s := newSite(t)
	if result := s.mustRun(s.script("exit 7")); result.ExitCode != 7 {
		t.Error(result)
	}
}

func TestADryRunExplainsAnEarlyDeath(t *testing.T) {
	needWalls(t)
	t.Setenv("LD_LIBRARY_PATH", hostinit.Panic)
	s := newSite(t)
	err := errors.Join(s.supervisor.DryRun(s.config).Problems...)
	if err == nil || !strings.Contains(err.Error(), "no database") {
		t.Error(err)
	}
}

func TestALostInitIsAnError(t *testing.T) {
	needWalls(t)
	s := newSite(t)
	watched := &fake{name: "native"}
	s.supervisor.Backends = catalog{watched}
	run, err := s.supervisor.Start(s.request("sleep", "1000"))
	if err != nil {
		t.Fatal(err)
	}
	watched.init.Kill()
	result := run.Wait()
	if result.ExitCode != supervisor.Unavailable || !errors.Is(result.Err, supervisor.ErrLost) {
		t.Error(result)
	}
}

func TestAFailedStartLeavesNoDescriptor(t *testing.T) {
	needWalls(t)
	s := newSite(t)
	request := s.request("no-such-program")
	count := func() int {
		entries, _ := os.ReadDir("/proc/self/fd")
		return len(entries)
	}
	_ = s.mustFail(request, supervisor.NotFound, "") // the runtime opens a few of its own, once
	before := count()
	const rounds = 10
	for range rounds {
		_ = s.mustFail(request, supervisor.NotFound, "")
	}
	if after := count(); after >= before+rounds {
		t.Errorf("%d descriptors became %d", before, after)
	}
}
