package forkinit

import "syscall"

// stderrSize is how much of init's standard error is kept. The cause of a crash comes first.
const stderrSize = 4096

// Stderr keeps the start of what init writes to its standard error, so that an early death can be explained. Nobody
// has to read it while init runs. The zero value holds nothing.
type Stderr struct {
	fd     int
	isOpen bool
}

// Text returns what init wrote. Call it at most once, after init has died. The text comes from inside the sandbox, so
// escape it before a person sees it.
func (s *Stderr) Text() string {
	if !s.isOpen {
		return ""
	}
	text := make([]byte, stderrSize)
	return string(text[:max(readStderr(s.fd, text), 0)])
}

// Close frees the descriptor. A second call does nothing, but calls must not overlap with each other or with Text.
func (s *Stderr) Close() {
	if s.isOpen {
		s.isOpen = false
		_ = syscall.Close(s.fd)
	}
}
