package supervisor

import (
	"slices"
	"sync"
)

// WarningLog keeps each distinct warning once, up to a limit. It is safe for concurrent use.
type WarningLog struct {
	notify func(string)

	mu       sync.Mutex
	warnings []string
}

// NewWarningLog returns a log that calls notify for each warning that it keeps, one call at a time.
func NewWarningLog(notify func(string)) *WarningLog { return &WarningLog{notify: notify} }

// Add keeps a warning, unless it is a repeat or the log is full.
func (l *WarningLog) Add(warning string) {
	const limit = 50
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.warnings) == limit {
		warning = "more warnings are left out"
	}
	if len(l.warnings) <= limit && !slices.Contains(l.warnings, warning) {
		l.warnings = append(l.warnings, warning)
		l.notify(warning)
	}
}

// List returns the warnings so far.
func (l *WarningLog) List() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.warnings)
}
