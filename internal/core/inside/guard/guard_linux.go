package guard

import (
	"crypto/sha256"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/commandrules"
)

// Options are what init gives the guard.
type Options struct {
	link.Guard
	Features Features
	// RecordsDir is the workspace's folder of records, or -1.
	RecordsDir int
	// Mounts has a descriptor for each place in Guard.Mounted.
	Mounts map[string]int
	// Timeout is how long a command may take, or 0.
	Timeout time.Duration
	// GuardWritten lists the mounts that Landlock gives the command no write to.
	GuardWritten []string
	Streams      []int
	// Truncates says that Landlock covers truncation, as from ABI 3.
	Truncates bool
	// ConfinesSockets says that it covers the host's Unix sockets, as from ABI 9.
	ConfinesSockets bool
	// Sockets lists those that the policy names.
	Sockets   []string
	HostPorts []uint16
	// NamePort is where the name server really is.
	NamePort uint16
	Send     func(*link.Message)

	// NoNamespaces is nil unless the sandbox has none.
	NoNamespaces *NoNamespaces

	// Unmounted, unless it is nil, says what may be reached where there are no namespaces. The rest is for that alone.
	Unmounted       []link.Mount
	CredentialPorts []uint16
	ProcSecrets     []string
	// ConfinesSignals says that Landlock keeps signals inside, as from ABI 6.
	ConfinesSignals bool
	Hand            func(message *link.Message, fds ...int)
}

// NoNamespaces describes a sandbox that shares the host's mounts, network, processes and IPC.
type NoNamespaces struct {
	// Mounts is the plan that would have been mounted.
	Mounts          []link.Mount
	CredentialPorts []uint16
	ProcSecrets     []string
	ConfinesSignals bool
	Hand            func(message *link.Message, fds ...int)
}

// Validate returns an error if the options need a feature that is not connected.
func (o *Options) Validate() error {
	if len(o.Commands.Rules) > 0 && o.Features.CommandRules == nil {
		return errors.New("this build has no command rules")
	}
	return nil
}

// GuardsWrites reports whether the guard serves the calls on files.
func (g *Guard) GuardsWrites() bool { return g.Writes }

// Guard serves one command's calls.
type Guard struct {
	Options
	listener listener
	calls    []call
	streams  []hostfs.Info
	run      journal.Run
	isEnding atomic.Bool
	fresh    *freshSockets
	waiting  atomic.Int32 // calls that are being served in the background

	mu             sync.Mutex // held while a call is served; guards the rest
	ready          bool
	handlers       map[uint32]handler
	rules          *protect.Rules
	commands       *commandrules.Rules
	scratch        []string
	mapped         []link.Rule
	hidden, pinned map[string]bool
	ownFDs         int // /proc/self/fd
	locked         bool
	umask          int
	callers        callers

	now                  notification
	value                int // what the call returns, if it succeeds
	isServing, hasFailed bool
	opened               []int // to close once it is answered
	outbox               []*link.Message
	buffer               [unix.PathMax]byte

	// running holds the files that each command of a warm sandbox writes its output to.
	running map[int64][]hostfs.Info
	// groups has the command that leads each process group, and holders the one that wrote each held path.
	groups    map[int]int64
	holders   map[string]int64
	refreshed time.Time

	newest   string
	served   int
	reported map[[sha256.Size]byte]bool
	changes  map[string]change
	held     map[string]bool
	git      gitState
	saving   saving
	sockets  socketState

	// These are nil unless there are no namespaces.
	view      *view
	phantoms  map[string]string
	kept      map[int64][]int
	listening map[uint64]bool
	ipcKeys   map[ipcObject]int
}

// New prepares a guard. What can wait for the first call does.
func New(options Options) *Guard {
	if n := options.NoNamespaces; n != nil {
		options.Unmounted, options.CredentialPorts, options.ProcSecrets = n.Mounts, n.CredentialPorts, n.ProcSecrets
		options.ConfinesSignals, options.Hand = n.ConfinesSignals, n.Hand
	}
	g := &Guard{Options: options, umask: -1}
	if options.Unmounted != nil {
		g.phantoms = phantoms(options.Unmounted)
	}
	g.calls = calls(options, len(g.phantoms) > 0)
	for _, fd := range options.Streams {
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) == nil {
			g.streams = append(g.streams, hostfs.InfoOf(&stat))
		}
	}
	if options.Unmounted != nil {
		g.view, g.fresh = newView(options.Unmounted), &freshSockets{byInode: map[uint64]freshSocket{}}
		g.kept, g.listening, g.ipcKeys = map[int64][]int{}, map[uint64]bool{}, map[ipcObject]int{}
		g.keepStreams(0, options.Streams)
	}
	for _, name := range options.Sockets {
		g.sockets.named = append(g.sockets.named, inodeOf(hostfs.Lstat(name)))
	}
	if options.RecordsDir >= 0 {
		g.run = journal.Run{RecordsDir: ownName(options.RecordsDir), ID: options.Run}
	}
	g.saving.began = fileTime()
	return g
}

// Handed returns the calls that the command's filter must hand over.
func (g *Guard) Handed() []seccomp.Handed {
	handed := make([]seccomp.Handed, len(g.calls))
	for i, c := range g.calls {
		handed[i] = c.Handed
	}
	return handed
}

func (g *Guard) prepare() {
	g.ready = true
	g.handlers, g.hidden, g.reported = map[uint32]handler{}, map[string]bool{}, map[[sha256.Size]byte]bool{}
	g.changes, g.held, g.callers = map[string]change{}, map[string]bool{}, newCallers()
	g.pinned = map[string]bool{}
	for _, c := range g.calls {
		g.handlers[c.Call] = c.serve
	}
	for _, rule := range g.Rules {
		switch rule.Kind {
		case link.Scratch:
			g.scratch = append(g.scratch, rule.Path)
		case link.Mapped:
			g.mapped = append(g.mapped, rule)
		case link.Hidden:
			g.hidden[rule.Path] = true
		case link.Pinned:
			g.pinned[rule.Path] = true
		default:
		}
	}
	g.ownFDs, _ = unix.Open("/proc/self/fd", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
}

// Serve answers calls until no process is left to make one.
func (g *Guard) Serve(fd int) {
	g.listener = listener(fd)
	g.listener.stayOnCore()
	for {
		if g.listener.receive(&g.now) == nil {
			g.serve()
		} else if g.listener.isUnused() {
			return
		}
	}
}

// A handler returns nil for success, an errno, a *protect.Violation, or one of these.
var (
	errProceed  = errors.New("left to the kernel")
	errAnswered = errors.New("answered elsewhere")
)

func (g *Guard) serve() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.ready {
		g.prepare()
	}
	if g.rules == nil {
		g.rules = protect.New(g.Rules, journal.NewMemory(g.run.RecordsDir))
	} else if g.Warm && len(g.running) == 0 && time.Since(g.refreshed) > backgroundRefresh {
		g.refresh()
	}
	// With no processor idle, the runtime's monitor wakes every 20 µs to take this one.
	const busy = 100
	if g.served++; g.served == busy {
		addProcessor()
	}
	g.value = 0
	g.callers.arrived(int(g.now.tid))
	g.isServing = true
	err := g.handlers[g.now.call](g, &g.now.args)
	g.isServing, g.hasFailed = false, err != nil
	if violation, refused := errors.AsType[*protect.Violation](err); refused {
		g.refuse(violation)
		err = unix.EACCES
	}
	// A file that init still has open for writing could not be run.
	g.release()
	errno, isErrno := errors.AsType[unix.Errno](err)
	switch {
	case errors.Is(err, errAnswered):
	case errors.Is(err, errProceed):
		g.listener.answer(g.now.id, 0, 0, unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE)
	case err != nil && !isErrno:
		g.listener.answer(g.now.id, 0, unix.EIO, 0)
	default:
		g.listener.answer(g.now.id, g.value, errno, 0)
	}
}

func addProcessor() { runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0))) }

// maxWaiting bounds the calls in the background, each of which may hold a thread.
const maxWaiting = 4096

// inBackground answers the call with the result of work that may have to wait.
func (g *Guard) inBackground(work func(notification) (int, error)) error {
	// With one processor, this goroutine's wait for the next call would hold the other up.
	addProcessor()
	g.waiting.Add(1)
	go func(n notification) {
		value, err := work(n)
		errno, _ := errors.AsType[unix.Errno](err)
		g.waiting.Add(-1)
		g.listener.answer(n.id, value, errno, 0)
	}(g.now)
	return errAnswered
}

// release ends the work on a call. Messages go last, as a stopped supervisor must not hold up other runs.
func (g *Guard) release() {
	for _, fd := range g.opened {
		_ = unix.Close(fd)
	}
	g.opened = g.opened[:0]
	g.finishSaving()
	g.unlock()
	for _, message := range g.outbox {
		g.Send(message)
	}
	g.outbox = nil
}

// lock keeps the workspace's other runs still until the call is answered. One of
// those may be frozen with the lock held, so this waits only while the caller does.
func (g *Guard) lock() error {
	// Once the command has ended, nobody waits but its user.
	const noticeAfter, lastPatience = 2 * time.Second, time.Second
	if g.locked || g.RecordsDir < 0 {
		return nil
	}
	hasTold := false
	err := hostfs.AwaitLock(g.RecordsDir, unix.LOCK_EX, func(waited time.Duration) bool {
		if waited > noticeAfter && !hasTold {
			hasTold = true
			g.Send(&link.Message{Kind: link.Notice, Text: "a write is waiting for another run in this workspace, which may be frozen"})
		}
		if !g.isServing {
			return waited < lastPatience
		}
		return g.listener.isWaiting(g.now.id) && (g.Timeout == 0 || waited < g.Timeout)
	})
	if errors.Is(err, hostfs.ErrLocked) {
		return errStalled
	}
	g.locked = err == nil // some file systems have no locks
	return nil
}

// errStalled is the error of a call that could not have the lock.
const errStalled = unix.ETIMEDOUT

func (g *Guard) unlock() {
	if g.locked {
		g.locked, _ = false, unix.Flock(g.RecordsDir, unix.LOCK_UN)
	}
}

// keep has a descriptor closed when the call is answered.
func (g *Guard) keep(fd int, err error) (int, error) {
	if err == nil {
		g.opened = append(g.opened, fd)
	}
	return fd, err
}

// useUmask sets init's own, since a default ACL overrides a umask but not a mode.
func (g *Guard) useUmask(mask int) {
	if g.umask != mask {
		g.umask = mask
		unix.Umask(mask)
	}
}

const ownUmask = 0o077

// Finish reports the changed files. No process of the command's may be left.
func (g *Guard) Finish() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.dropIPC(); g.rules != nil {
		g.finishUnlinks(0, "")
		g.reportUnsettled()
		g.reportChanges()
		g.release()
		g.closeSavers()
	}
}

// Abandon does the supervisor's last work, once that has died.
func (g *Guard) Abandon() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.dropIPC(); g.RecordsDir >= 0 {
		g.useUmask(ownUmask)
		g.closeSavers()
		g.run.QuarantineUnreported()
	}
}
