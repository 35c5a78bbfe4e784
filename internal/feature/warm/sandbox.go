package warm

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/secret"
	"github.com/cordon/cordon/internal/feature/undo"
)

// ErrCold is the error of a command that a warm sandbox cannot take. It must be given to Supervisor.Start.
var ErrCold = errors.New("the command needs a run of its own")

var errClosed = errors.New("the sandbox has been closed")

// Sandbox runs many commands in one set of walls. Walls cannot be changed, so it raises new ones when they no longer
// fit the policy or the host. It is safe for concurrent use.
type Sandbox struct {
	supervisor *supervisor.Supervisor
	name       string
	hasCopies  atomic.Bool

	mu     sync.Mutex // guards the rest, and is held while a command is handed over
	config *config.Config
	walls  *walls // nil until they are needed
	// retired has the walls that have been replaced, and in which commands still run.
	retired map[*walls]bool
	// secretStore is the state of the secret store when the walls were raised.
	secretStore hostfs.Info
	// isCold means that this policy or host cannot have warm walls, so that each command needs a run of its own.
	isCold bool
	// pendingWarnings are for the next command.
	pendingWarnings []string
	// pendingLoss is why the last changes of retired walls were not copied back, until a command has been told.
	pendingLoss error
	isClosed    bool
	done        chan struct{}
}

// NewSandbox raises the walls. The name is for the record. If reload is set, it is called now and then while anything
// runs inside.
func NewSandbox(
	sup *supervisor.Supervisor, name string, c *config.Config, reload func(*Sandbox),
) (s *Sandbox, warnings []string, err error) {
	s = &Sandbox{supervisor: sup, name: name, config: c, retired: map[*walls]bool{}, done: make(chan struct{})}
	if err = s.raiseWalls(); err != nil {
		return nil, s.pendingWarnings, err
	}
	warnings = s.takeWarnings()
	go s.watch(reload)
	return s, warnings, nil
}

// Config returns the config that the next command will run under.
func (s *Sandbox) Config() *config.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.config
}

// Reconfigure applies to the next command. Commands that are running finish under the old config.
func (s *Sandbox) Reconfigure(c *config.Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.config = c
	s.isCold = false
	s.retireWalls("its policy has changed")
}

// HasCopies reports whether any commands have worked on copies of the host's files. It never waits.
func (s *Sandbox) HasCopies() bool { return s.hasCopies.Load() }

// Close kills everything in the sandbox, and returns when it is gone. If the commands worked on copies, it returns the
// warnings and the error of copying their last changes back.
func (s *Sandbox) Close() (warnings []string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := slices.Collect(maps.Keys(s.retired))
	if s.walls != nil {
		all = append(all, s.walls)
	}
	for _, w := range all {
		w.shutDown()
		s.collectWarnings(w)
	}
	if s.isClosed {
		return nil, nil
	}
	s.isClosed = true
	close(s.done)
	if s.HasCopies() {
		warnings = s.pendingWarnings
	}
	return warnings, s.pendingLoss
}

// currentWalls returns walls that fit the policy and the host as they are now, or ErrCold. It passes on the warnings
// that have been kept for the next command. s.mu must be held.
func (s *Sandbox) currentWalls(warn func(string)) (*walls, error) {
	s.pullChanges()
	err := s.refresh()
	for _, warning := range s.takeWarnings() {
		warn(warning)
	}
	if err != nil {
		return nil, err
	}
	if s.isCold {
		return nil, ErrCold
	}
	for _, warning := range s.walls.calls.takeMissed() {
		warn(warning)
	}
	return s.walls, nil
}

// pullChanges copies back what running commands have changed, so that pushing the host's files does not overwrite it
// unseen. A failure loses the walls.
func (s *Sandbox) pullChanges() {
	w := s.walls
	if w == nil || !w.HasCopies() || s.isClosed || w.calls.isGone() {
		return
	}
	if err := w.PullChanges(nil); err != nil {
		s.retireWalls(err.Error())
	}
}

func (s *Sandbox) refresh() error {
	if s.isClosed {
		return errClosed
	}
	if reason := s.whyOutdated((*layout.Plan).WhyOutdated); reason != "" {
		s.retireWalls(reason)
	}
	if s.walls == nil && !s.isCold {
		return s.raiseWalls()
	}
	return nil
}

// raiseWalls sets s.walls or s.isCold, unless it fails.
func (s *Sandbox) raiseWalls() error {
	p := s.config.Policy
	if !p.Walled() {
		s.goCold("commands run with NO sandbox, and share nothing")
		return nil
	}
	if !p.On(policy.Guard) {
		s.goCold("each command gets a fresh sandbox, as " + p.Origin(policy.Guard) + " switches the write guard off")
		return nil
	}
	s.secretStore = s.secretStoreState()
	warnings := supervisor.NewWarningLog(func(string) {})
	request := supervisor.Request{
		Config: s.config, Purpose: supervisor.Warm, Argv: append(slices.Clone(undo.WarmCommand), s.name),
		OnBlock: func(supervisor.Block) {}, OnWarning: warnings.Add,
	}
	err := s.supervisor.TryBackends(request, func(sandbox *supervisor.Sandbox) (err error) {
		s.walls, err = startWalls(sandbox)
		return err
	})
	mayFallBack := errors.Is(err, supervisor.ErrHostLacks) && p.On(policy.Fallback)
	if errors.Is(err, supervisor.ErrNoGuard) || errors.Is(err, supervisor.ErrNotWarm) || mayFallBack {
		s.goCold("each command gets a fresh sandbox, as " + err.Error())
		return nil
	}
	if err != nil {
		s.warnLater(warnings.List()...)
		return err
	}
	s.hasCopies.Store(s.HasCopies() || s.walls.HasCopies())
	s.walls.Plan().Watch()
	s.walls.calls.takeMissed() // these repeat the start's warnings and blocks
	s.warnLater(warnings.List()...)
	for _, block := range s.walls.Recovered() {
		s.warnLater(block.What + ": " + block.Hint)
	}
	return nil
}

func (s *Sandbox) goCold(warning string) {
	s.isCold = true
	s.warnLater(warning)
}

func (s *Sandbox) secretStoreState() hostfs.Info {
	info := hostfs.Lstat(path.Join(s.config.Host.StateDir(), secret.StoreDir))
	return hostfs.Info{Inode: info.Inode, Modified: info.Modified}
}

// retireWalls takes the walls out of use. They end when their last command does.
func (s *Sandbox) retireWalls(reason string) {
	old := s.walls
	if old == nil {
		return
	}
	s.walls = nil
	s.warnLater(old.calls.takeMissed()...)
	s.warnLater("the sandbox starts anew, with an empty /tmp and no servers, as " + reason)
	empty := old.calls.whenEmpty()
	if empty == nil {
		old.shutDown()
		s.collectWarnings(old)
		return
	}
	s.retired[old] = true
	old.Gateway().Unpublish()
	_ = old.Send(&link.Message{Kind: link.Dismiss})
	go func() {
		<-empty
		old.shutDown()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.retired, old)
		s.collectWarnings(old)
	}()
}

func (s *Sandbox) warnLater(warnings ...string) {
	s.pendingWarnings = append(s.pendingWarnings, warnings...)
}

// collectWarnings keeps the warnings and the error from copying back the last changes of walls that have ended.
func (s *Sandbox) collectWarnings(ended *walls) {
	if ended.HasCopies() {
		s.warnLater(ended.calls.takeMissed()...)
		s.pendingLoss = cmp.Or(s.pendingLoss, ended.err)
	}
}

func (s *Sandbox) takeWarnings() []string {
	warnings := s.pendingWarnings
	tellsOfLoss := func(text string) bool { return strings.HasSuffix(text, s.pendingLoss.Error()) }
	if s.pendingLoss != nil && !slices.ContainsFunc(warnings, tellsOfLoss) {
		warnings = append(warnings, s.pendingLoss.Error())
	}
	s.pendingWarnings = nil
	s.pendingLoss = nil
	return warnings
}

// whyOutdated says why the walls must be replaced, or returns "". checkPlan compares their plan with the host's files.
func (s *Sandbox) whyOutdated(checkPlan func(*layout.Plan) string) string {
	w := s.walls
	switch {
	case w == nil:
		return ""
	case w.calls.isGone():
		<-w.done
		if w.HasCopies() && w.err != nil {
			return w.err.Error()
		}
		return "its init was killed"
	case w.HasSecrets() && s.secretStore != s.secretStoreState():
		return "a secret has changed"
	}
	return checkPlan(w.Plan())
}

// watch keeps background processes from going on under a policy that has changed, or with a new secret in view.
func (s *Sandbox) watch(reload func(*Sandbox)) {
	const shortest, longest = 2 * time.Second, 30 * time.Second
	pause := shortest
	for {
		select {
		case <-time.After(pause):
		case <-s.done:
			return
		}
		isBusy, took := s.checkIfBusy()
		if !isBusy {
			continue
		}
		// A pattern with ** takes a walk of the tree, so a slow check is made less often.
		pause = min(max(shortest, 50*took), longest)
		if reload != nil {
			reload(s)
		}
	}
}

// checkIfBusy retires outdated walls if anything runs in them. It returns how long the check took.
func (s *Sandbox) checkIfBusy() (isBusy bool, took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.walls == nil || s.isClosed || !s.walls.Init().HasChildren() {
		return false, 0
	}
	start := time.Now()
	reason := s.whyOutdated((*layout.Plan).WhyTooLoose)
	took = time.Since(start)
	if reason != "" {
		s.retireWalls(reason)
	}
	return true, took
}
