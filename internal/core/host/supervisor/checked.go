package supervisor

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// checkedFiles is journal.Files for a guard that may be hostile. It reaches only the files of the guard's stores. It
// never writes the guard's bytes: it parses and checks them, and has the store on the host make the change.
type checkedFiles struct {
	run   journal.Run
	local journal.Local
	// guarded has the places that the sandbox may write to. known adds the workspace and its repository.
	guarded, known []string

	held     *held.Store
	memory   *journal.Memory
	ledger   *origin.Ledger
	standIns *held.StandInList        // nil until there is one
	joined   map[string]journal.Leave // the snapshots that the guard has a part in

	// seen has the held writes that the guard has read.
	seen map[authorship]bool
	// room is how many more bytes the guard may append.
	room int
}

// authorship says that a run wrote some content.
type authorship struct{ run, digest string }

const (
	// maxAppended is enough for a claim on each of 1.6 million commits.
	maxAppended = 64 << 20
	maxPath     = 8 << 10
)

var (
	errNotAllowed = errors.New("the guard may not ask for that")
	errNoRoom     = errors.New("this run has made too many notes")
	errOutside    = errors.New("it names a path outside the places that this run may write to")
)

func newCheckedFiles(run journal.Run, rules []link.Rule) *checkedFiles {
	local := journal.Local(run.RecordsDir)
	f := &checkedFiles{
		run: run, local: local, held: held.In(local), memory: journal.MemoryIn(local), ledger: origin.LedgerIn(local),
		seen: map[authorship]bool{}, joined: map[string]journal.Leave{}, room: maxAppended,
	}
	for _, rule := range rules {
		if rule.Kind == link.Guarded {
			f.guarded = append(f.guarded, rule.Path)
		}
		if rule.Kind == link.Guarded || rule.Kind == link.Workspace || rule.Kind == link.Repository {
			f.known = append(f.known, rule.Path)
		}
	}
	return f
}

func isCleanPath(name string) bool {
	return path.IsAbs(name) && path.Clean(name) == name && len(name) <= maxPath && !strings.Contains(name, "\x00")
}

func isWithin(name string, places []string) bool {
	return isCleanPath(name) && slices.ContainsFunc(places, func(dir string) bool { return paths.Within(name, dir) })
}

func isHeldFile(name string) bool {
	base, isInFolder := strings.CutPrefix(name, held.Folder+"/")
	return isInFolder && base != "" && strings.Trim(base, "0123456789abcdef") == ""
}

func (f *checkedFiles) stamp(name string) (journal.Stamp, error) {
	if name != held.Folder && name != journal.MemoryFile && !origin.IsSnapshot(name) {
		return journal.Stamp{}, errNotAllowed
	}
	return f.local.Stamp(name), nil
}

func (f *checkedFiles) list(folder string) ([]string, error) {
	if folder != held.Folder {
		return nil, errNotAllowed
	}
	return f.local.List(folder), nil
}

func (f *checkedFiles) read(name, offset string) ([]byte, error) {
	from, err := strconv.ParseInt(offset, 10, 64)
	switch {
	case err != nil || from < 0:
		return nil, errNotAllowed
	case name == journal.MemoryFile || origin.IsShard(name) || origin.IsSnapshot(name):
		return f.local.Read(name, from)
	case from > 0:
		return nil, errNotAllowed
	}
	w, lines, err := f.load(name)
	if err == nil && w.Run != f.run.ID {
		f.seen[authorship{w.Run, w.Digest()}] = true
	}
	return lines, err
}

// load takes a write for absent if it was held in a place that another run was granted, and this one was not.
func (f *checkedFiles) load(name string) (w *held.Write, lines []byte, err error) {
	if !isHeldFile(name) {
		return nil, nil, errNotAllowed
	}
	if lines, err = f.local.Read(name, 0); err != nil {
		return nil, nil, err
	}
	if w = held.Parse(lines); w == nil || !isWithin(w.Path, f.known) {
		return nil, nil, fs.ErrNotExist
	}
	return w, lines, nil
}

func (f *checkedFiles) replace(name string, lines []byte) error {
	w := held.Parse(lines)
	switch {
	case w == nil || name != held.FileOf(w.Path):
		return errNotAllowed
	case !isWithin(w.Path, f.guarded) || !f.allowsCheckout(w.Checkout):
		return errOutside
	}
	// The guard also stores other runs' writes again, as when their folder moves. Anything else is this run's.
	if !f.seen[authorship{w.Run, w.Digest()}] {
		w.Run = f.run.ID
	}
	return f.held.PutUntrusted(w)
}

// allowsCheckout matters because a review writes to the git directory. The top only gives paths their names in the
// index, and lies above the workspace if that is part of a work tree.
func (f *checkedFiles) allowsCheckout(c held.Checkout) bool {
	if c == (held.Checkout{}) {
		return true
	}
	isAbove := func(dir string) bool { return isWithin(dir, []string{c.Top}) }
	return isCleanPath(c.Top) && isWithin(c.GitDir, f.known) &&
		(isWithin(c.Top, f.known) || slices.ContainsFunc(f.guarded, isAbove))
}

func (f *checkedFiles) join(name string, content []byte) ([]byte, error) {
	const maxJoined = 1000
	if !origin.IsSnapshot(name) || f.joined[name] != nil || len(f.joined) == maxJoined {
		return nil, errNotAllowed
	}
	if len(content) > f.room {
		return nil, errNoRoom
	}
	data, leave, err := f.local.Join(name, func() []byte { return origin.CleanSnapshot(content) })
	if err == nil {
		f.joined[name] = leave
		f.room -= len(content)
	}
	return data, err
}

func (f *checkedFiles) leave(name string, isDone bool) {
	if leave := f.joined[name]; leave != nil {
		leave(isDone)
		delete(f.joined, name)
	}
}

func (f *checkedFiles) remove(name string) error {
	if origin.IsSnapshot(name) {
		// A snapshot that this run has no part in may be another workspace's, whose commits would then be the host's.
		if f.joined[name] == nil {
			return errNotAllowed
		}
		return f.local.Remove(name)
	}
	w, _, err := f.load(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !isWithin(w.Path, f.guarded):
		return errOutside
	}
	return f.held.Erase(w.Path)
}

// append takes one line.
func (f *checkedFiles) append(name string, line []byte) error {
	if len(line) > 4*maxPath {
		return errNotAllowed
	}
	if len(line) > f.room {
		return errNoRoom
	}
	f.room -= len(line)
	var head, text string
	journal.EachLine(line, func(lineHead, lineText string) { head, text = lineHead, lineText })
	switch {
	case head == "" || journal.FormatLine(head, text) != string(line):
		return errNotAllowed
	case origin.IsShard(name):
		return f.ledger.AddDigest(text)
	case name == journal.MemoryFile:
		return f.remember(head + " " + text)
	case name == held.StandInsFile:
		return f.listStandIn(text)
	}
	return errNotAllowed
}

// remember refuses the kinds of fact that only the host adds, since those silence warnings.
func (f *checkedFiles) remember(fact string) error {
	name, isOwn := protect.IsOwnFact(fact)
	switch {
	case !isOwn:
		return errNotAllowed
	case name != "" && !isWithin(name, f.known):
		return errOutside
	}
	return f.memory.Add(fact)
}

func (f *checkedFiles) listStandIn(name string) (err error) {
	if !isWithin(name, f.guarded) {
		return errOutside
	}
	if f.standIns == nil {
		if f.standIns, err = held.OpenStandIns(f.local); err != nil {
			return err
		}
	}
	return f.standIns.Add(name)
}

func (f *checkedFiles) close() {
	for name := range f.joined {
		f.leave(name, false)
	}
	if f.standIns != nil {
		f.standIns.Close()
	}
}
