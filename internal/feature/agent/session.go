package agent

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/cordon/cordon/internal/core/host/config"
	privatehome "github.com/cordon/cordon/internal/core/host/home"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/agent/notices"
	"github.com/cordon/cordon/internal/feature/agent/resume"
)

// Session says how the model hears of the sandbox. The profile's files have the agent run {hook}, or hand it
// {briefing}.
type Session struct {
	// Tell and Deny are the JSON with which the hook gives the model {text}, and refuses a call, at an {event}. Shell
	// names the agent's shell tool. Each may be "" for what most agents use.
	Tell  string `toml:"tell"`
	Deny  string `toml:"deny"`
	Shell string `toml:"shell"`
	// TriesAtStart has globs for what the agent itself tries once as it starts, and does not need. Each is matched
	// against a block, as in "network: HOST:PORT" or "write: FILE", with no folder.
	TriesAtStart []string `toml:"tries_at_start"`
}

// openSession is what is known of the session while the agent runs.
type openSession struct {
	briefing  string
	exitLines []*regexp.Regexp
	screen    resume.Tail

	mu sync.Mutex
	id string
	// ownTries has what was blocked for each of TriesAtStart, or "" once more than the agent's own try was.
	ownTries map[string]string
}

// brief runs once l.Config is final, and before the profile's names are filled in.
func (l *Launch) brief() error {
	profile := l.agent.Session
	for _, form := range []struct{ key, text string }{{"tell", profile.Tell}, {"deny", profile.Deny}} {
		if form.text != "" && (!json.Valid([]byte(form.text)) || !strings.Contains(form.text, "{text}")) {
			return fmt.Errorf("agents.%s.session.%s must be JSON, with {text} in a string", l.agent.Name, form.key)
		}
	}
	for _, text := range l.agent.Resume.ExitLines {
		pattern, err := regexp.Compile(text)
		if err != nil {
			return fmt.Errorf("agents.%s.resume.exit_lines: %w", l.agent.Name, err)
		}
		l.session.exitLines = append(l.session.exitLines, pattern)
	}
	l.session.ownTries = map[string]string{}
	l.session.briefing = notices.Briefing(l.Config.Policy)
	l.values["briefing"] = []string{l.session.briefing}
	l.values["hook"] = []string{link.HookPath}
	return nil
}

// Attend has a request answer the agent's hooks, and follow its screen.
func (l *Launch) Attend(request *supervisor.Request) {
	profile := l.agent.Session
	streams := request.Streams
	options := notices.Options{
		Briefing: l.session.briefing, Tell: profile.Tell, Deny: profile.Deny, Shell: profile.Shell,
		InSession: l.session.note, Ended: func() { l.session.eraseAdvice(streams[1]) },
	}
	request.Attend = func(s *supervisor.Sandbox) supervisor.Attendant {
		return ownTryFilter{notices.New(s, options), l}
	}
	request.Recorded = append([]string{l.agent.Name}, l.request.Args...)
	request.Screen = l.session.screen.Behind(request.Screen)
	if l.hasOnlyCordonsPlugin(request.Config) {
		l.startOpenCodeQuickly(request)
	}
}

func (s *openSession) note(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if resume.IsSession(id) {
		s.id = id
	}
}

// eraseAdvice takes the agent's own command to resume off a terminal, as that command has no sandbox.
func (s *openSession) eraseAdvice(terminal int) {
	columns, rows, err := term.GetSize(terminal)
	if err != nil {
		return
	}
	advice := resume.FindAdvice(s.screen.String(), s.exitLines, columns, rows)
	s.note(advice.Session)
	_, _ = syscall.Write(terminal, []byte(advice.Eraser))
}

// ResumeArgs returns the agent's arguments that continue the session which has ended, or nil if none can.
func (l *Launch) ResumeArgs() []string {
	l.session.mu.Lock()
	defer l.session.mu.Unlock()
	args := resume.Arguments(l.agent.Resume.Args, l.session.id)
	if l.isThrowaway || args == nil {
		return nil
	}
	return append(args, resume.Kept(l.agent.Resume.Keep, l.request.Args)...)
}

// WorktreeRecords returns the folder for the records of the agent's worktrees, which last as long as its sessions. It
// returns "" if no session can be resumed.
func (l *Launch) WorktreeRecords() string {
	if l.isThrowaway || !l.agent.Resume.IsKnown() {
		return ""
	}
	return path.Join(privatehome.SideDir(string(l.home)), "worktrees-v1")
}

// Resumes reports whether the user's arguments ask for an earlier session.
func (l *Launch) Resumes() bool { return l.agent.Resume.IsAskedBy(l.request.Args) }

// Worktree is a folder other than the workspace in which the agent has run.
type Worktree = resume.Worktree

// ResumedWorktree returns the folder of the worktree, among those listed newest first, in which that session ran. It
// returns "" if it ran in none.
func (l *Launch) ResumedWorktree(worktrees []Worktree, wantsWorktree bool) string {
	return l.agent.Resume.WorktreeOf(l.request.Args, string(l.home), l.own.Workspace, worktrees, wantsWorktree)
}

// MoveTo has the answers that Prepare puts in the home hold for the worktree that the agent is to run in.
func (l *Launch) MoveTo(worktree *config.Config) {
	l.values["workspace"] = []string{worktree.Workspace}
	l.values["start"] = []string{worktree.StartDir()}
}
