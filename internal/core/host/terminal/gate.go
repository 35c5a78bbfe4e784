package terminal

import (
	"bytes"
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/vtfilter"
)

const (
	// copyWindow is how long after a key press the command may write the clipboard.
	copyWindow = 2 * time.Second
	// answerPatience is how long a terminal may take over its last answers.
	answerPatience = time.Second
)

// gate is the filter's vtfilter.Gate. It decides by what comes from the keyboard.
type gate struct {
	mu        sync.Mutex
	input     vtfilter.Input
	lastPress time.Time
	// isListening is true while the terminal's answers go to the command, and not to a shell or a pager.
	isListening bool
	hasAsked    bool
	// statuses is what input.Statuses comes to once each status query has its answer.
	statuses int

	hasDropped, hasTold bool
}

func (g *gate) MayAsk(isStatus bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isListening {
		g.hasAsked = true
		if isStatus {
			g.statuses++
		}
	}
	return g.isListening
}

func (g *gate) MayCopy() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return time.Since(g.lastPress) < copyWindow
}

func (g *gate) CopyDropped() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hasDropped = true
}

// mustTell is true once, after the first dropped write to the clipboard.
func (g *gate) mustTell() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	isNews := g.hasDropped && !g.hasTold
	g.hasTold = g.hasDropped
	return isNews
}

// observe takes what the terminal has sent, before the command can see it.
func (g *gate) observe(data []byte) (isAllAnswered bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.input.Scan(data) {
		g.lastPress = time.Now()
	}
	return g.input.Statuses >= g.statuses
}

func (g *gate) listen() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.isListening = true
	g.statuses = g.input.Statuses
}

// stopListening reports whether answers may be on their way. If so, it counts the query that discardAnswers sends.
func (g *gate) stopListening() (hasAsked bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	hasAsked = g.hasAsked
	g.isListening, g.hasAsked = false, false
	if hasAsked {
		g.statuses++
	}
	return hasAsked
}

// discardAnswers reads the answers that are still to come, which would otherwise be typed into the shell.
func (g *gate) discardAnswers(in, out int) {
	writeAll(out, []byte(vtfilter.StatusQuery))
	var buffer [4096]byte
	for deadline := time.Now().Add(answerPatience); time.Now().Before(deadline); {
		ready := []unix.PollFd{{Fd: int32(in), Events: unix.POLLIN}}
		count, err := unix.Poll(ready, int(max(0, time.Until(deadline).Milliseconds())))
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if count <= 0 {
			return
		}
		size, _ := unix.Read(in, buffer[:])
		if size <= 0 || g.observe(buffer[:size]) {
			return
		}
		// A backlog of answers must not outlast the wait. Keys do not prolong it.
		if bytes.IndexByte(buffer[:size], '\x1b') >= 0 {
			deadline = time.Now().Add(answerPatience)
		}
	}
}
