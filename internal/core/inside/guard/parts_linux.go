package guard

import (
	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/link/records"
)

// parts holds a Guard's parts, so that they take one allocation. Each has pointers to just the parts that it needs,
// and those come before it in this list. The emulator is the exception: it and the guard call each other.
type parts struct {
	emulator Emulator // nil if the sandbox has namespaces
	undo     Undo     // nil if nothing is saved

	run        journal.Run // zero if init has no descriptor on the records folder
	supervisor *records.Client
	call       notify.Call
	umask      initUmask
	lock       workspaceLock
	commands   warmCommands
	areas      areas
	reporter   reporter

	// These judge and perform a write.
	changes  changeLog
	writer   writer
	judge    judge
	standIns standIns
	versions versions
	staging  staging
	granted  grantedFiles
	resolver resolver

	// These serve the system calls.
	lookups    lookups
	files      files
	attributes attributes
	router     router
	sockets    sockets
	execs      execs
}

// connect gives each part its options and its dependencies.
func (p *parts) connect(o *Options, betweenCalls, timerWork func(func())) {
	call, caller := &p.call, &p.call.Caller
	if o.RecordsDir >= 0 {
		p.run = journal.Run{RecordsDir: DescriptorPath(o.RecordsDir), ID: o.Run}
	}
	if o.Saves != link.SavesNothing {
		p.undo = o.Features.Undo(UndoOptions{
			Run: p.run, Rules: o.Rules, Saves: o.Saves, Mounts: o.Mounts, Send: o.Send,
			CallersCommand: p.commands.ofCaller, BetweenCalls: betweenCalls,
		})
	}
	var view View
	if o.NoNamespaces != nil {
		caller.Access = notify.ByName
		p.emulator = o.Features.Emulator(EmulatorOptions{
			NoNamespaces: *o.NoNamespaces, Streams: o.Streams, Explain: o.Explain,
			Call: call, Files: &p.files, Sockets: &p.sockets, Reporter: &p.reporter,
		})
		view = p.emulator
	}

	p.supervisor = records.NewClient(o.Send)
	folder := openRecords(o, p.supervisor)
	p.lock = workspaceLock{call: call, send: o.Send, folder: folder, timeout: o.Timeout, nested: findNested(o)}
	p.commands = warmCommands{caller: caller, isWarm: o.Warm}
	p.areas = areas{
		view: view, policy: o.Rules, recordsDir: folder, guardWritten: o.GuardWritten, streams: inodesOf(o.Streams),
		mounts: o.Plan,
	}
	p.reporter = reporter{areas: &p.areas, send: o.Send}

	p.changes = changeLog{areas: &p.areas}
	p.writer = writer{undo: p.undo, lock: &p.lock, areas: &p.areas, reporter: &p.reporter, changes: &p.changes}
	p.judge = judge{areas: &p.areas, writer: &p.writer, witness: witness{changeLog: &p.changes, caller: caller}}
	p.standIns = standIns{areas: &p.areas, writer: &p.writer, betweenCalls: timerWork}
	p.versions = versions{
		commands: &p.commands, areas: &p.areas, reporter: &p.reporter, changes: &p.changes,
		writer: &p.writer, judge: &p.judge, standIns: &p.standIns, run: p.run.ID, supervisor: p.supervisor,
	}
	p.staging = staging{
		call: call, reporter: &p.reporter, writer: &p.writer, judge: &p.judge,
		versions: &p.versions, standIns: &p.standIns, betweenCalls: timerWork,
	}
	p.granted = grantedFiles{
		areas: &p.areas, reporter: &p.reporter, writer: &p.writer, judge: &p.judge,
		versions: &p.versions, staging: &p.staging,
	}
	p.resolver = resolver{view: view, call: call, lock: &p.lock, areas: &p.areas, standIns: &p.standIns}

	p.lookups = lookups{view: view, areas: &p.areas, reporter: &p.reporter, resolver: &p.resolver, explains: o.Explain}
	p.files = files{
		view: view, call: call, umask: &p.umask, lock: &p.lock, commands: &p.commands, areas: &p.areas,
		reporter: &p.reporter, changes: &p.changes, writer: &p.writer, judge: &p.judge,
		versions: &p.versions, staging: &p.staging, standIns: &p.standIns, granted: &p.granted,
		resolver: &p.resolver, lookups: &p.lookups, landlockTruncates: o.Truncates,
	}
	p.attributes = attributes{
		view: view, call: call, areas: &p.areas, reporter: &p.reporter, changes: &p.changes,
		writer: &p.writer, judge: &p.judge, versions: &p.versions, staging: &p.staging, resolver: &p.resolver,
		supervisor: p.supervisor,
	}
	p.router = router{emulator: p.emulator, call: call, lock: &p.lock, hostPorts: o.HostPorts}
	p.sockets = sockets{
		router: &p.router, call: call, areas: &p.areas, reporter: &p.reporter, resolver: &p.resolver, files: &p.files,
		guardsWrites: o.Writes, landlockConfines: o.ConfinesSockets, namePort: o.NamePort,
	}
	for _, name := range o.Sockets {
		p.sockets.own.allowed = append(p.sockets.own.allowed, inodeOf(hostfs.Lstat(name)))
	}
	p.execs = execs{
		view: view, caller: caller, lock: &p.lock, reporter: &p.reporter, resolver: &p.resolver, lookups: &p.lookups,
		policy: o.Commands, compile: o.Features.CommandRules,
	}
}
