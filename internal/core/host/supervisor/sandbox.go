package supervisor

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
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/secret"
	"github.com/cordon/cordon/internal/feature/undo"
)

// Sandbox is a warm one: many commands in one set of walls. Walls cannot be changed, so it raises
// new ones when they no longer fit. It is safe for concurrent use.
type Sandbox struct {
	supervisor *Supervisor
	name       string
	copies     atomic.Bool

	mu     sync.Mutex // guards the rest, and is held while a command is handed over
	config *config.Config
	walls  *Run // nil until they are needed
	// secrets is the state of the store when they were raised.
	secrets hostfs.Info
	// isCold means that this policy or host cannot have them, so that each command needs a run of its own.
	isCold  bool
	retired map[*Run]bool // those that commands still run in
	news    []string      // for the next command to hear
	// lost is why the last changes of a pod that has been retired did not come back, until a command has heard that.
	lost   error
	closed bool
	done   chan struct{}
}

// ErrCold is the error of a command that a warm sandbox cannot take. It must be given to Start.
var ErrCold = errors.New("the command needs a run of its own")

var errClosed = errors.New("the sandbox has been closed")

// NewSandbox raises the walls. The name is for the record. reload, if it is set, is called now and then while anything runs inside.
func (sup *Supervisor) NewSandbox(name string, c *config.Config, reload func(*Sandbox)) (s *Sandbox, warnings []string, err error) {
	s = &Sandbox{supervisor: sup, name: name, config: c, retired: map[*Run]bool{}, done: make(chan struct{})}
	if err = s.raise(); err != nil {
		return nil, s.news, err
	}
	warnings, s.news = s.news, nil
	go s.watch(reload)
	return s, warnings, nil
}

// Config returns the one that the next command will run under.
func (s *Sandbox) Config() *config.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.config
}

// Reconfigure applies to the next command. Those that are running finish under the old one.
func (s *Sandbox) Reconfigure(c *config.Config) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.config, s.isCold = c, false
	s.retire("its policy has changed")
}

func (s *Sandbox) storeState() hostfs.Info {
	info := hostfs.Lstat(path.Join(s.config.Host.StateDir(), secret.StoreDir))
	return hostfs.Info{Inode: info.Inode, Modified: info.Modified}
}

func (s *Sandbox) raise() (err error) {
	p := s.config.Policy
	if s.isCold = !p.Walled() || !p.On(policy.Guard); !p.Walled() {
		s.news = append(s.news, "commands run with NO sandbox, and share nothing")
		return nil
	} else if s.isCold {
		s.news = append(s.news, "each command gets a fresh sandbox, as "+p.Origin(policy.Guard)+" switches the write guard off")
		return nil
	}
	var starting sync.Mutex
	var warnings []string
	s.secrets = s.storeState()
	s.walls, err = s.supervisor.Start(Request{
		Config: s.config, Argv: append(slices.Clone(undo.WarmCommand), s.name), calls: &calls{running: map[int64]*Call{}}, OnBlock: func(Block) {},
		OnWarning: func(warning string) {
			starting.Lock()
			defer starting.Unlock()
			warnings = append(warnings, warning)
		},
	})
	starting.Lock()
	defer starting.Unlock()
	if s.isCold = errors.Is(err, errGuard) || errors.Is(err, errNotWarm) || (errors.Is(err, errHost) && p.On(policy.Fallback)); s.isCold {
		s.news = append(s.news, "each command gets a fresh sandbox, as "+err.Error())
		return nil
	}
	if s.news = append(s.news, warnings...); err == nil {
		s.copies.Store(s.Copies() || s.walls.traits.Copies)
		s.walls.plan.Watch()
		s.walls.calls.takeUnheard() // they are in the news
		for _, block := range s.walls.recovered {
			s.news = append(s.news, block.What+": "+block.Hint)
		}
	}
	return err
}

// retire ends the walls when their last command does.
func (s *Sandbox) retire(reason string) {
	old := s.walls
	if old == nil {
		return
	}
	s.news = append(s.news, old.calls.takeUnheard()...)
	s.walls, s.news = nil, append(s.news, "the sandbox starts anew, with an empty /tmp and no servers, as "+reason)
	if empty := old.calls.emptied(); empty == nil {
		old.close()
		s.hearLast(old)
	} else {
		s.retired[old] = true
		old.network.gateway.Unpublish()
		_ = old.link.Send(&link.Message{Kind: link.Dismiss})
		go func() {
			<-empty
			old.close()
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.retired, old)
			s.hearLast(old)
		}()
	}
}

// hearLast keeps what there is to say of the last changes of walls that have been closed.
func (s *Sandbox) hearLast(r *Run) {
	if r.traits.Copies {
		s.news, s.lost = append(s.news, r.calls.takeUnheard()...), cmp.Or(s.lost, r.result.Err)
	}
}

// takeNews is for the next command to hear.
func (s *Sandbox) takeNews() (news []string) {
	if news = s.news; s.lost != nil && !slices.ContainsFunc(news, func(text string) bool { return strings.HasSuffix(text, s.lost.Error()) }) {
		news = append(news, s.lost.Error())
	}
	s.news, s.lost = nil, nil
	return news
}

// misfit says why the walls must go, or returns "". onlyLooser is as for Plan.Outdated.
func (s *Sandbox) misfit(onlyLooser bool) string {
	switch r := s.walls; {
	case r == nil:
		return ""
	case r.calls.isLost():
		if <-r.done; r.traits.Copies && r.result.Err != nil {
			return r.result.Err.Error()
		}
		return "its init was killed"
	case len(r.vault.Values) > 0 && s.secrets != s.storeState():
		return "a secret has changed"
	default:
		return r.plan.Outdated(onlyLooser)
	}
}

// refresh leaves walls that fit the policy and the host as they are now, unless the sandbox is cold.
func (s *Sandbox) refresh() error {
	if s.closed {
		return errClosed
	} else if reason := s.misfit(false); reason != "" {
		s.retire(reason)
	}
	if s.walls == nil && !s.isCold {
		return s.raise()
	}
	return nil
}

// watch keeps what runs in the background from going on under a policy that has changed, or with a new secret in view.
func (s *Sandbox) watch(reload func(*Sandbox)) {
	const shortest, longest = 2 * time.Second, 30 * time.Second
	for pause := shortest; ; {
		select {
		case <-time.After(pause):
		case <-s.done:
			return
		}
		s.mu.Lock()
		isBusy := s.walls != nil && !s.closed && s.walls.init.HasChildren()
		if start := time.Now(); isBusy {
			reason := s.misfit(true)
			// A pattern with ** takes a walk of the tree.
			if pause = min(max(shortest, 50*time.Since(start)), longest); reason != "" {
				s.retire(reason)
			}
		}
		if s.mu.Unlock(); isBusy && reload != nil {
			reload(s)
		}
	}
}

// Close kills all that runs in the sandbox, and returns when that is gone. Where the
// commands worked on copies, it returns what there is to say of their last changes.
func (s *Sandbox) Close() (warnings []string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := slices.Collect(maps.Keys(s.retired))
	if s.walls != nil {
		all = append(all, s.walls)
	}
	for _, r := range all {
		r.close()
		s.hearLast(r)
	}
	if s.closed {
		return nil, nil
	}
	close(s.done)
	if s.closed = true; s.Copies() {
		warnings = s.news
	}
	return warnings, s.lost
}

// Copies reports whether the commands have worked on copies of the files. It never waits.
func (s *Sandbox) Copies() bool { return s.copies.Load() }

// close ends a warm sandbox's walls.
func (r *Run) close() {
	// A command can stop another as that starts, and so hold init up.
	const patience = 5 * time.Second
	r.calls.closing()
	_ = r.init.Link.Close()
	select {
	case <-r.done:
	case <-time.After(patience):
		if !r.traits.Copies { // its last changes may take longer, and have a limit of their own
			r.init.Kill()
		}
		<-r.done
	}
}
