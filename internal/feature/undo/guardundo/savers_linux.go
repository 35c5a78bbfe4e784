package guardundo

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/undo"
)

// sandboxRun is the number of the sandbox's own run. In a warm sandbox, each command has a run under its own number,
// and the sandbox's run takes what changes between commands.
const sandboxRun = 0

// savers has a Saver for each run that has changed something.
type savers struct {
	options  guard.UndoOptions
	began    int64
	commands map[int64]command
	byRun    map[int64]*undo.Saver

	current    *undo.Saver // the Saver that the current call has told of a change
	lastRun    int64
	isTimerSet bool
}

// command is a running command that has a record of its own.
type command struct {
	record string
	began  int64
}

// New is the value for guard.Features.Undo. Nothing touches the disk before the first change.
func New(options guard.UndoOptions) guard.Undo { return &savers{options: options, began: fileTime()} }

// fileTime reads the clock that gives files their times, which lags the exact one.
func fileTime() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now)
	return now.Nano()
}

var acts = [...]undo.Act{
	guard.Write:  undo.Write,
	guard.Remove: undo.Remove,
	guard.Move:   undo.Move,
	guard.Adjust: undo.Adjust,
	guard.Touch:  undo.Touch,
}

func (s *savers) Before(name string, info hostfs.Info, change guard.Change) error {
	return s.forCaller().Before(name, info, acts[change])
}

func (s *savers) BeforeMove(name, to string, info hostfs.Info) error {
	return s.forCaller().BeforeMove(name, to, info)
}

func (s *savers) After(result guard.Result) {
	if saver := s.current; saver != nil {
		s.current = nil
		saver.After(result != guard.Succeeded)
		s.settleSoon()
	}
}

func (s *savers) BeginCommand(id int64, record string) {
	if record == "" {
		return
	}
	if s.commands == nil {
		s.commands = map[int64]command{}
	}
	s.commands[id] = command{record, fileTime()}
}

// EndCommand leaves the files that are still being written to the sandbox's own run.
func (s *savers) EndCommand(id int64) {
	saver := s.byRun[id]
	delete(s.byRun, id)
	delete(s.commands, id)
	if saver == nil {
		return
	}
	stillOpen := saver.StillOpen()
	saver.Close()
	if id == sandboxRun {
		return
	}
	for _, name := range stillOpen {
		info, _ := hostfs.Look(name)
		result := guard.Succeeded
		if err := s.use(sandboxRun).Before(name, info, undo.Write); err != nil {
			text := "undo cannot take back what is written to " + name + " from here on: " + err.Error()
			s.options.Send(&link.Message{Kind: link.Notice, Text: text})
			result = guard.MayHaveFailed
		}
		s.After(result)
	}
}

func (s *savers) Close() {
	for id, saver := range s.byRun {
		saver.Close()
		delete(s.byRun, id)
	}
}

// forCaller returns the Saver of the caller's command. A process that cannot be traced to one counts for the latest.
func (s *savers) forCaller() *undo.Saver {
	if s.current != nil {
		return s.current
	}
	id := int64(sandboxRun)
	for running := range s.commands {
		id = max(id, running)
	}
	if len(s.commands) > 1 {
		own := s.options.CallersCommand()
		if _, hasRecord := s.commands[own]; hasRecord {
			id = own
		}
	}
	return s.use(id)
}

// use makes a run's Saver the current one.
func (s *savers) use(id int64) *undo.Saver {
	// What this run changes next must not pass for the previous run's work.
	if last := s.byRun[s.lastRun]; last != nil && id != s.lastRun {
		last.Settle()
	}
	s.lastRun = id
	if s.byRun == nil {
		s.byRun = map[int64]*undo.Saver{}
	}
	if s.byRun[id] == nil {
		s.byRun[id] = s.newSaver(id)
	}
	s.current = s.byRun[id]
	return s.current
}

func (s *savers) newSaver(id int64) *undo.Saver {
	run, began := s.options.Run, s.began
	if c, isCommand := s.commands[id]; isCommand {
		run.ID = c.record
		began = c.began
	}
	saver := undo.NewSaver(run, undo.ScopeOf(s.options.Rules, s.options.Saves == link.SavesAll))
	saver.Mounts, saver.Disguised = s.options.Mounts, map[string]bool{}
	for _, rule := range s.options.Rules {
		if rule.Kind == link.Disguised {
			saver.Disguised[rule.Path] = true
		}
	}
	saver.Started = began
	saver.OnLarge = undo.SpareMemory
	return saver
}

// settleSoon sets the timer. The guard does not see a file being closed, so the Savers must look.
func (s *savers) settleSoon() {
	if s.isTimerSet {
		return
	}
	s.isTimerSet = true
	notify.AddProcessor()
	time.AfterFunc(undo.SettleDelay, func() { s.options.BetweenCalls(s.settle) })
}

func (s *savers) settle() {
	s.isTimerSet = false
	for _, saver := range s.byRun {
		if saver.IsSettled() {
			continue
		}
		saver.Settle()
		if !saver.IsSettled() {
			s.settleSoon()
		}
	}
}
