package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// What one record may hold. A command chooses these texts, and must not be able to fill the disk with them.
const (
	maxArguments = 200
	maxText      = 2048
	maxListed    = 1000
	maxRefs      = 500
	maxFolders   = 100
	maxHostRuns  = 100
	maxListBytes = 64 << 10
	maxHeldBytes = 256 << 10
	// maxEventBytes bounds each kind of event on its own, so that a flood of connections cannot hide a block.
	maxEventBytes = 128 << 10
)

// Live writes the record of a run in progress. The record is locked for as long as the supervisor or init lives.
type Live struct {
	Run
	recordsDir, record *os.File
	redactor           *Redactor

	mu sync.Mutex // guards the fields below
	// blockTimes has the time of each block, by its Category and What.
	blockTimes map[[2]string]time.Time
	// These count what has been written of each kind of event.
	blockBytes, connectionBytes, signatureBytes int
	isOver                                      bool
}

// LockOutClean keeps `cordon clean` away from a run that has no record yet, until done is called.
func LockOutClean(stateDir string) (done func()) {
	const patience = time.Second // a clean holds the lock only for a moment, unless its process is stopped
	if stateDir != "" {
		if done, err := hostfs.Share(path.Join(stateDir, runsDir), patience); err == nil {
			return done
		}
	}
	return func() {}
}

// Begin records the start of a run.
func Begin(recordsDir string, record Record, redactor *Redactor) (*Live, error) {
	l := &Live{Run: Run{RecordsDir: recordsDir}, redactor: redactor}
	started, err := l.create()
	if err != nil {
		return nil, err
	}
	record.ID = l.ID
	record.Started = started
	record.Command = redactor.Command(record.Command)
	if len(record.Command) > maxArguments {
		record.Command = append(record.Command[:maxArguments], "...")
	}
	record.Command = bounded(record.Command, func(text string) string { return text })
	l.recordsDir, err = open(recordsDir, os.O_RDONLY)
	if err == nil {
		err = l.append(record)
	}
	if err != nil {
		_ = os.Remove(l.RecordFile()) //nolint:forbidigo // in the state directory
		l.close()
		return nil, err
	}
	return l, nil
}

// create gives the run an ID that is free, and makes its empty record. It returns the time that the ID stands for.
func (l *Live) create() (now time.Time, err error) {
	const maxTries = 100
	for range maxTries {
		now = time.Now().UTC()
		l.ID = fmt.Sprintf("%s-%06d", now.Format(idTime), now.Nanosecond()/1000)
		l.record, err = createLocked(l.RecordFile())
		if errors.Is(err, os.ErrNotExist) {
			err = os.MkdirAll(l.RecordsDir, 0o700) //nolint:forbidigo // in the state directory
			if err == nil {
				err = os.ErrExist // try again
			}
		}
		if !errors.Is(err, os.ErrExist) {
			break
		}
	}
	return now, err
}

// createLocked makes and locks a record. It fails with os.ErrExist if another name is worth a try.
func createLocked(name string) (*os.File, error) {
	file, err := open(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	err = errors.Join(unix.Flock(int(file.Fd()), unix.LOCK_EX), unix.Fstat(int(file.Fd()), &stat))
	if err == nil && stat.Nlink == 0 {
		err = os.ErrExist // before it was locked, a clean mistook it for a finished run's record and removed it
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// Descriptors returns the open records folder and the open record, which are passed to init.
func (l *Live) Descriptors() []int { return []int{int(l.recordsDir.Fd()), int(l.record.Fd())} }

// NoteBlock records a block as it happens. l may be nil.
func (l *Live) NoteBlock(block Block) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.blockTimes == nil {
		l.blockTimes = map[[2]string]time.Time{}
	}
	l.blockTimes[[2]string{block.Category, block.What}] = time.Now().UTC()
	if l.blockBytes < maxEventBytes {
		l.blockBytes += l.appendEvent(event{Block: new(l.storedBlock(block))})
	}
}

// NoteConnection records a connection as it ends. l may be nil.
func (l *Live) NoteConnection(connection Connection) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.connectionBytes < maxEventBytes {
		connection.Host = l.redactor.Text(connection.Host)
		l.connectionBytes += l.appendEvent(event{Connection: &connection})
	}
}

// NoteSignature records a signature as it is made. l may be nil.
func (l *Live) NoteSignature(signature Signature) {
	const maxSignatureBytes = 2 << 20
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.signatureBytes < maxSignatureBytes {
		title := l.redactor.Text(signature.Title)
		signature.Title = strings.ToValidUTF8(title[:min(len(title), 100)], "")
		l.signatureBytes += l.appendEvent(event{Signature: &signature})
	}
}

// End records how the run ended, with every text redacted and every list bounded. It then unlocks the record.
func (l *Live) End(record Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.close()
	l.isOver = true
	record.Ended = time.Now().UTC()
	record.ChangedCount = len(record.Changed)
	record.Changed = bounded(record.Changed, l.redactor.Text)
	record.Warnings = bounded(record.Warnings, l.redactor.Text)
	record.GitNotes = bounded(record.GitNotes, l.redactor.Text)
	record.Blocked = l.storedBlocks(record.Blocked)
	record.Refs = slices.Clone(record.Refs[:min(len(record.Refs), maxRefs)])
	for i, ref := range record.Refs {
		record.Refs[i] = RefChange{l.clean(ref.Name), l.clean(ref.From), l.clean(ref.To), l.clean(ref.Repository)}
	}
	record.Folders = slices.Clone(record.Folders[:min(len(record.Folders), maxFolders)])
	for i, folder := range record.Folders {
		record.Folders[i].Path = l.clean(folder.Path)
	}
	record.HostRuns = slices.Clone(record.HostRuns[:min(len(record.HostRuns), maxHostRuns)])
	for i, file := range record.HostRuns {
		record.HostRuns[i] = HostRun{l.clean(file.Path), l.clean(file.RunBy)}
	}
	record.HeldCount = len(record.Held)
	record.Held = l.storedHeld(record.Held)
	for i := range record.Connections {
		record.Connections[i].Host = l.redactor.Text(record.Connections[i].Host)
	}
	return l.append(record)
}

// Discard removes the record of a run that is about to be tried again.
func (l *Live) Discard() {
	_ = l.Remove()
	l.close()
}

func (l *Live) close() {
	_ = unix.Flock(int(l.record.Fd()), unix.LOCK_UN) // init's copy of the descriptor may stay open a little longer
	_ = l.record.Close()
	_ = l.recordsDir.Close()
}

func (l *Live) append(record Record) error {
	line, err := json.Marshal(record)
	if err == nil {
		_, err = l.record.Write(append(line, '\n'))
	}
	return err
}

// appendEvent returns how many bytes it wrote. It ignores a failure, as End writes all events again, and reports
// its own.
func (l *Live) appendEvent(e event) (size int) {
	if line, err := json.Marshal(e); err == nil && !l.isOver {
		size, _ = l.record.Write(append(line, '\n'))
	}
	return size
}

// storedBlocks returns as many blocks as fit in a record, in their stored form.
func (l *Live) storedBlocks(blocks []Block) (kept []Block) {
	room := maxListBytes
	for _, block := range blocks {
		block = l.storedBlock(block)
		room -= len(block.What) + len(block.Hint)
		if room >= 0 {
			kept = append(kept, block)
		}
	}
	return kept
}

// storedHeld returns as many held writes as fit in a record.
func (l *Live) storedHeld(writes []HeldWrite) (kept []HeldWrite) {
	room := maxHeldBytes
	for _, write := range writes[:min(len(writes), maxListed)] {
		write.Path = l.clean(write.Path)
		write.Reason = l.clean(write.Reason)
		room -= len(write.Path) + len(write.Reason)
		if room >= 0 {
			kept = append(kept, write)
		}
	}
	return kept
}

func (l *Live) storedBlock(block Block) Block {
	block.Time = l.blockTimes[[2]string{block.Category, block.What}]
	block.What = l.clean(block.What)
	block.Hint = l.clean(block.Hint)
	return block
}

// clean redacts a text, and then truncates it. The other order could leave part of a secret.
func (l *Live) clean(text string) string { return truncate(l.redactor.Text(text)) }

func truncate(text string) string {
	if len(text) > maxText {
		return strings.ToValidUTF8(text[:maxText], "") + "..."
	}
	return text
}

// bounded returns as many texts as fit in a record, each redacted and truncated.
func bounded(texts []string, redact func(string) string) (kept []string) {
	room := maxListBytes
	for _, text := range texts[:min(len(texts), maxListed)] {
		text = truncate(redact(text))
		room -= len(text)
		if room < 0 {
			break
		}
		kept = append(kept, text)
	}
	return kept
}
