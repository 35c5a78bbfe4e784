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
	// Failed is allowed, but not made.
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
	// Count is 1, unless the line sums up connections that there was no room for.
	Count int
	// Inbound marks one to a published port.
	Inbound bool
	Started time.Time
}

// Past maxSingle connections, they are summed by host. Each verdict has room for
// maxSummed hosts, so that a flood of blocks cannot hide what was reached.
const (
	maxSingle = 1000
	maxSummed = 1000
	// otherHosts stands for those past that.
	otherHosts = "*"
)

type ledger struct {
	// noted, if it is set, hears of each connection.
	noted  func(Connection)
	mu     sync.Mutex
	lines  []Connection
	sums   map[Connection]int // the index of each line that sums, by its host, port and verdict
	summed map[string]int
}

func (l *ledger) add(c Connection) {
	if c.Started.IsZero() {
		c.Started = time.Now()
	}
	c.Started, c.Count, c.Bytes = c.Started.UTC(), 1, c.Sent+c.Received
	if l.noted != nil {
		l.noted(c)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.lines) < maxSingle {
		l.lines = append(l.lines, c)
		return
	} else if l.sums == nil {
		l.sums, l.summed = map[Connection]int{}, map[string]int{}
	}
	key := Connection{Host: c.Host, Port: c.Port, Verdict: c.Verdict, Inbound: c.Inbound}
	if _, found := l.sums[key]; !found && l.summed[c.Verdict] >= maxSummed {
		key, c.Host, c.Port, c.Inbound = Connection{Host: otherHosts, Verdict: c.Verdict}, otherHosts, 0, false
	}
	i, found := l.sums[key]
	if !found {
		l.summed[c.Verdict]++
		l.sums[key], l.lines = len(l.lines), append(l.lines, c)
		return
	}
	sum := &l.lines[i]
	sum.Count, sum.Bytes, sum.Sent, sum.Received = sum.Count+1, sum.Bytes+c.Bytes, sum.Sent+c.Sent, sum.Received+c.Received
}

func (l *ledger) list() []Connection {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.SortedStableFunc(slices.Values(l.lines), func(a, b Connection) int { return a.Started.Compare(b.Started) })
}
