package supervisor

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/link/records"
	"github.com/cordon/cordon/internal/core/shared/origin"
)

// newAsker returns the guard's end of a link to a keeper. The workspace is /top/ws, in a work tree at /top.
func newAsker(t *testing.T) (client *records.Client, recordsDir string) {
	recordsDir = t.TempDir() + "/records"
	journal.MakeFolder(recordsDir)
	asks, done := make(chan *link.Message), make(chan struct{})
	client = records.NewClient(func(ask *link.Message) {
		if size := len(ask.Frame()); size > link.MaxToSupervisor {
			t.Errorf("a message has %d bytes", size)
		}
		select {
		case asks <- ask:
		case <-done:
		}
	})
	rules := []link.Rule{
		{Kind: link.Workspace, Path: "/top/ws"}, {Kind: link.Guarded, Path: "/top/ws"},
		{Kind: link.Repository, Path: "/top/.git"}, {Kind: link.Readable, Path: "/home"},
	}
	k := newKeeper(journal.Run{RecordsDir: recordsDir, ID: "own"}, rules, client.Deliver)
	k.patience = lockPatience
	go func() {
		defer k.close()
		for {
			select {
			case ask := <-asks:
				k.serve(ask)
			case <-done:
				return
			}
		}
	}()
	t.Cleanup(func() { close(done) })
	return client, recordsDir
}

func heldText(name, text string) *held.Write {
	return &held.Write{Path: name, File: held.File{Mode: unix.S_IFREG | 0o644, Data: []byte(text)}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func giveUp(time.Duration) bool { return false }

func TestTheStoresWorkOverTheLink(t *testing.T) {
	client, dir := newAsker(t)
	w := heldText("/top/ws/.envrc", strings.Repeat("\x00a", 200<<10))
	w.Checkout = held.Checkout{Top: "/top", GitDir: "/top/.git"}
	must(t, held.In(client).Put(w))
	for where, store := range map[string]*held.Store{"on the host": held.Open(dir), "inside": held.In(client)} {
		if got := store.Get(w.Path); got == nil || !got.Equal(w.File) || got.Checkout != w.Checkout {
			t.Errorf("the write differs %s", where)
		}
	}
	must(t, journal.MemoryIn(client).Add("made 1@2"))
	if !journal.NewMemory(dir).Has("made 1@2") || !journal.MemoryIn(client).Has("made 1@2") {
		t.Error("the memory lacks the fact")
	}
	origin.LedgerIn(client).NoteStood(w.Path, w.File)
	if !origin.NewLedger(dir).HasStood(w.Path, w.File) || !origin.LedgerIn(client).HasStood(w.Path, w.File) {
		t.Error("the ledger lacks the fact")
	}
}

func TestHostileQuestionsChangeNothing(t *testing.T) {
	type files = journal.Files
	put := func(change func(*held.Write)) func(files) error {
		w := heldText("/top/ws/.envrc", "x")
		change(w)
		return func(f files) error { return held.In(f).Keep(w) }
	}
	at := func(name string) func(files) error { return put(func(w *held.Write) { w.Path = name }) }
	in := func(top, gitDir string) func(files) error {
		return put(func(w *held.Write) { w.Checkout = held.Checkout{Top: top, GitDir: gitDir} })
	}
	add := func(name, lines string) func(files) error {
		return func(f files) error { return f.Append(name, []byte(lines)) }
	}
	replace := func(name, lines string) func(files) error {
		return func(f files) error { return f.Replace(name, []byte(lines)) }
	}
	read := func(name string, from int64) func(files) error {
		return func(f files) error {
			_, err := f.Read(name, from)
			return err
		}
	}
	join := func(name string) func(files) error {
		return func(f files) error {
			_, _, err := f.Join(name, func() []byte { return nil })
			return err
		}
	}
	const snapshot = journal.OriginsFolder + "/snapshot-1@2.3"
	line, file := journal.FormatLine, held.FileOf("/top/ws/a")
	write := line("version", "1") + line("path", "/top/ws/a") + line("mode", "100644") + line("data", "x")
	const shard = journal.OriginsFolder + "/facts-00"
	tooMuch := bytes.Repeat([]byte("a"), held.MaxFile+1)
	for name, ask := range map[string]func(files) error{
		"a path that is only readable":   at("/home/.bashrc"),
		"a path beside the workspace":    at("/top/ws2/.envrc"),
		"a path that climbs out":         at("/top/ws/../../home/.bashrc"),
		"a path in a read-only .git":     at("/top/.git/hooks/pre-commit"),
		"a path with a NUL":              at("/top/ws/a\x00b"),
		"a path without end":             at("/top/ws/" + strings.Repeat("a", maxPath)),
		"another git directory":          in("/top/ws", "/home/.git"),
		"a git directory that climbs":    in("/top/ws", "/top/ws/../../home/.git"),
		"another work tree":              in("/home", "/top/.git"),
		"a git directory with no top":    in("", "/top/.git"),
		"a device":                       put(func(w *held.Write) { w.Mode = unix.S_IFCHR | 0o666 }),
		"a base without end":             put(func(w *held.Write) { w.Base = strings.Repeat("a", 1000) }),
		"too much content":               put(func(w *held.Write) { w.Data = tooMuch }),
		"content past the store's limit": replace(file, write+line("gone", "")),
		"an unknown state":               replace(file, write+line("index", "other")),
		"a write under another's name":   replace(held.FileOf("/top/ws/b"), write),
		"a write that does not parse":    replace(file, "x"),
		"replacing a record":             replace("other.json", write),
		"replacing the memory":           replace(journal.MemoryFile, ""),
		"removing the memory":            func(f files) error { return f.Remove(journal.MemoryFile) },
		"removing by way of the folder":  func(f files) error { return f.Remove("held/../other.json") },
		"reading a record":               read("other.json", 0),
		"reading by way of the folder":   read("held/../other.json", 0),
		"reading by way of the ledger":   read(journal.OriginsFolder+"/../records/other.json", 0),
		"reading before the start":       read(journal.MemoryFile, -1),
		"adding to a record":             add("other.json", line("made", "a")),
		"a fact that only the host adds": add(journal.MemoryFile, line("built", "/top/ws/dist")),
		"a fact behind another":          add(journal.MemoryFile, line("built", "/top/ws/dist")+line("made", "a")),
		"a fact without end":             add(journal.MemoryFile, line("made", strings.Repeat("a", 1<<20))),
		"a watch outside":                add(journal.MemoryFile, line("watch", "/home/.git")),
		"a digest that is none":          add(shard, line("fact", "x")),
		"joining a record":               join("other.json"),
		"joining by way of a snapshot":   join(snapshot + "/../../records/other.json"),
		"removing another's snapshot":    func(f files) error { return f.Remove(snapshot) },
		"a stand-in outside":             add(held.StandInsFile, line("1@2", "/home/link")),
	} {
		client, dir := newAsker(t)
		must(t, os.WriteFile(dir+"/other.json", []byte("{}"), 0o600))
		must(t, journal.NewMemory(dir).Add("made before"))
		journal.MakeFolder(dir + "/" + held.Folder)
		before := contentsOf(t, filepath.Dir(dir))
		if err := ask(client); err == nil || contentsOf(t, filepath.Dir(dir)) != before {
			t.Errorf("%s: got %v, and the files are %q", name, err, contentsOf(t, filepath.Dir(dir)))
		}
		if err := client.Replace(file, []byte(write)); err != nil {
			t.Errorf("after %s, an honest write got %v", name, err)
		}
	}
}

func contentsOf(t *testing.T, dir string) (all string) {
	must(t, filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(name)
		all += name + "\n" + string(data)
		return err
	}))
	return all
}

func TestAQuestionWithoutEndIsNotKept(t *testing.T) {
	var answer *link.Message
	k := newKeeper(journal.Run{RecordsDir: t.TempDir()}, nil, func(m *link.Message) { answer = m })
	k.parts = make([]byte, held.MaxStored, held.MaxStored+1)
	for range 2 {
		k.serve(link.NewAsk(link.AskPart, "", "a"))
		if len(k.parts) > 0 {
			t.Fatalf("%d bytes are kept", len(k.parts))
		}
	}
	k.serve(link.NewAsk(link.AskList, held.Folder, ""))
	if answer.AnswerKind() != link.AnswerFailed {
		t.Errorf("got %v", answer.AnswerKind())
	}
}

func TestAppendsAreBounded(t *testing.T) {
	f := newCheckedFiles(journal.Run{RecordsDir: t.TempDir()}, nil)
	line := []byte(journal.FormatLine("made", "a"))
	f.room = len(line)
	must(t, f.append(journal.MemoryFile, line))
	if f.append(journal.MemoryFile, line) == nil {
		t.Error("there is no limit")
	}
}

func TestAGuardHoldsWritesOnlyAsItsOwnRun(t *testing.T) {
	client, dir := newAsker(t)
	earlier := heldText("/top/ws/a/.envrc", "earlier")
	earlier.Run = "other"
	must(t, held.Open(dir).Put(earlier))
	inside := held.In(client)
	must(t, inside.Move("/top/ws/a", "/top/ws/b"))
	forged := heldText("/top/ws/.envrc", "forged")
	forged.Run = "other"
	forged.Mode |= unix.S_ISUID
	must(t, inside.Put(forged))
	got := held.Open(dir).All()
	if len(got) != 2 || got[0].Run != "own" || got[0].Mode&unix.S_ISUID != 0 || got[1].Run != "other" {
		t.Errorf("got %d writes, the first %+v", len(got), got[0])
	}
}

func TestWritesInOtherPlacesAreOutOfReach(t *testing.T) {
	client, dir := newAsker(t)
	w := heldText("/granted/.envrc", "x")
	must(t, held.Open(dir).Put(w))
	_ = client.Remove(held.FileOf(w.Path))
	if held.In(client).Peek(w.Path) != nil || held.Open(dir).Peek(w.Path) == nil {
		t.Error("the guard has read or dropped it")
	}
}

func TestTheKeeperTakesTheWorkspacesLock(t *testing.T) {
	client, dir := newAsker(t)
	inside, w := held.In(client), heldText("/top/ws/.envrc", "x")
	must(t, client.Lock(giveUp))
	inside.Refresh()
	time.Sleep(50 * time.Millisecond) // a call may outlast the lease
	if !hostfs.IsLocked(dir) {
		t.Error("a review could begin in the middle of a call")
	}
	client.Unlock() // the lease runs out by itself

	unlock, err := held.Lock(dir)
	must(t, err)
	for what, err := range map[string]error{"locking": client.Lock(giveUp), "a change": inside.Keep(w)} {
		if !errors.Is(err, hostfs.ErrLocked) {
			t.Errorf("during a review, %s got %v", what, err)
		}
	}
	must(t, held.Open(dir).Put(w))
	unlock()

	must(t, client.Lock(giveUp))
	inside.Refresh()
	if inside.Get(w.Path) == nil {
		t.Error("the guard has missed another run's write")
	}
}

// stopWatcher notes whether a Stopped has come.
type stopWatcher struct {
	Workload
	hasStopped bool
}

func (w *stopWatcher) Deliver(*link.Message, []int) bool {
	w.hasStopped = true
	return true
}

func TestTheSupervisorDoesNotStopWithTheLock(t *testing.T) {
	watcher := new(stopWatcher)
	s := &Sandbox{Workload: watcher}
	s.keeper = newKeeper(journal.Run{RecordsDir: t.TempDir()}, nil, func(*link.Message) {})
	s.serveKeeper(link.NewAsk(link.AskLock, "", ""))
	s.serveKeeper(&link.Message{Kind: link.Stopped})
	if watcher.hasStopped {
		t.Error("it has stopped with the lock")
	}
	s.serveKeeper(link.NewAsk(link.AskUnlock, "", ""))
	if !watcher.hasStopped {
		t.Error("it has not stopped")
	}
}
