package gitrepo

import (
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Git keeps the newest stash in a ref, and the list of all stashes in that ref's log.
const (
	StashRef = "refs/stash"
	StashLog = "logs/" + StashRef
	// Stash starts the name of a single stash, which this package treats as a Ref. The stash's commit follows.
	Stash = StashRef + "@"
	// Unlogged is the value of a stash that StashRef points to, and the log lacks.
	Unlogged = "not in the log"
)

// LogEntry is a line of a reflog.
type LogEntry struct {
	// From and To are commits, in hex.
	From, To string
	// Details says who moved the ref and when, and has the message after a tab.
	Details string
}

// String returns the line as git stores it.
func (e LogEntry) String() string { return e.From + " " + e.To + " " + e.Details + "\n" }

func parseLog(text string) (log []LogEntry) {
	for line := range strings.Lines(text) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3)
		if len(fields) == 3 && IsHexID(fields[0]) && IsHexID(fields[1]) && fields[2] != "" && !IsHexID(fields[2]) {
			log = append(log, LogEntry{fields[0], fields[1], fields[2]})
		}
	}
	return log
}

// Stashes returns the stashes, oldest first.
func (s *RefStore) Stashes() (stashes []Ref) {
	newest := s.Get(StashRef)
	if !IsHexID(newest) {
		return nil
	}
	var log []LogEntry
	if s.IsReftable {
		log = s.ReadStackWithStashes().stashLog()
	} else {
		data, _ := hostfs.ReadFile(s.dir+"/"+StashLog, maxRefs)
		log = parseLog(string(data))
	}
	// Git drops a stash from the log before it moves the ref.
	log = append(log, LogEntry{To: newest, Details: Unlogged})
	listed := map[string]bool{}
	for _, entry := range log {
		if !listed[entry.To] && strings.Trim(entry.To, "0") != "" {
			listed[entry.To] = true
			stashes = append(stashes, Ref{Stash + entry.To, entry.Details})
		}
	}
	return stashes
}
