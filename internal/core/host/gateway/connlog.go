package gateway

import (
	"slices"
	"sync"
	"time"
)

// The verdicts on a connection.
const (
	Allowed = "allowed"
	Blocked = "blocked"
	// Failed means that the connection was allowed, but could not be made.
	Failed = "failed"
)

// Connection is one line of a run's record. Its text is safe to print.
type Connection struct {
	Host string
	// Port is 0 for a name that was refused as it was looked up.
	Port    uint16
	Verdict string
	// Bytes is Sent and Received together, as the sandbox sees them.
	Bytes    int64
	Sent     int64
	Received int64
	// Count is 1, unless the line sums up several connections because the log was full.
	Count int
	// Inbound marks a connection to a published port.
	Inbound bool
	Started time.Time
}

// After the first maxSingle, connections are summed by host. Each verdict has room for
// maxSummed hosts, so that a flood of blocks cannot hide what was reached.
const (
	maxSingle = 1000
	maxSummed = 1000
	// otherHosts is the name under which any further hosts are summed.
	otherHosts = "*"
)

// connectionLog lists a run's connections, in bounded space.
type connectionLog struct {
	onAdd func(Connection) // may be nil

	mu          sync.Mutex
	lines       []Connection
	sumIndex    map[Connection]int // the index of each summing line, by its host, port, verdict and direction
	summedHosts map[string]int     // by verdict
}

// LogFailure logs a connection that could not be made: as blocked if cause is a block, and as failed otherwise.
func (g *Gateway) LogFailure(entry Connection, cause error) {
	entry.Verdict = Failed
	if IsBlocked(cause) {
		entry.Verdict = Blocked
	}
	g.log.add(entry)
}

func (l *connectionLog) add(c Connection) {
	if c.Started.IsZero() {
		c.Started = time.Now()
	}
	c.Started = c.Started.UTC()
	c.Count = 1
	c.Bytes = c.Sent + c.Received
	if l.onAdd != nil {
		l.onAdd(c)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.lines) < maxSingle {
		l.lines = append(l.lines, c)
		return
	}
	if l.sumIndex == nil {
		l.sumIndex = map[Connection]int{}
		l.summedHosts = map[string]int{}
	}
	key := Connection{Host: c.Host, Port: c.Port, Verdict: c.Verdict, Inbound: c.Inbound}
	if _, found := l.sumIndex[key]; !found && l.summedHosts[c.Verdict] >= maxSummed {
		key = Connection{Host: otherHosts, Verdict: c.Verdict}
		c.Host, c.Port, c.Inbound = key.Host, key.Port, key.Inbound
	}
	i, found := l.sumIndex[key]
	if !found {
		l.summedHosts[c.Verdict]++
		l.sumIndex[key] = len(l.lines)
		l.lines = append(l.lines, c)
		return
	}
	sum := &l.lines[i]
	sum.Count++
	sum.Bytes += c.Bytes
	sum.Sent += c.Sent
	sum.Received += c.Received
}

func (l *connectionLog) list() []Connection {
	l.mu.Lock()
	defer l.mu.Unlock()
	byStart := func(a, b Connection) int { return a.Started.Compare(b.Started) }
	return slices.SortedStableFunc(slices.Values(l.lines), byStart)
}
