package server

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// metrics are written by hand, as Prometheus's client would add its start-up work to every command.
type metrics struct {
	refused, lostEvents        atomic.Int64
	execs, blocks, connections counter

	mu sync.Mutex
	// durations counts the commands that took up to each of durationBounds. Its last item counts all commands.
	durations [len(durationBounds) + 1]int64
	total     time.Duration
}

var durationBounds = [...]float64{0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600}

// counter counts by one label, whose values are Cordon's own words.
type counter struct {
	mu     sync.Mutex
	counts map[string]int64
}

func (c *counter) add(label string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int64{}
	}
	c.counts[label]++
}

func (m *metrics) ended(result execResult, took time.Duration) {
	switch {
	case result.Stopped != "":
		m.execs.add(string(result.Stopped))
	case result.Error != "":
		m.execs.add("not_started")
	case result.ExitCode != 0:
		m.execs.add("failed")
	default:
		m.execs.add("ok")
	}
	for _, connection := range result.Connections {
		m.connections.add(connection.Verdict)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	first, _ := slices.BinarySearch(durationBounds[:], took.Seconds())
	for i := first; i < len(m.durations); i++ {
		m.durations[i]++
	}
	m.total += took
}

// exposition is Prometheus's text format.
type exposition struct{ bytes.Buffer }

func (e *exposition) head(name, kind, help string) {
	fmt.Fprintf(e, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
}

func (e *exposition) single(name, kind, help string, value int64) {
	e.head(name, kind, help)
	fmt.Fprintln(e, name, value)
}

func (e *exposition) labelled(name, label, help string, c *counter) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.head(name, "counter", help)
	for _, value := range slices.Sorted(maps.Keys(c.counts)) {
		fmt.Fprintf(e, "%s{%s=%q} %d\n", name, label, value, c.counts[value])
	}
}

func (e *exposition) histogram(name, help string, m *metrics) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e.head(name, "histogram", help)
	for i, count := range m.durations {
		bound := "+Inf"
		if i < len(durationBounds) {
			bound = strconv.FormatFloat(durationBounds[i], 'g', -1, 64)
		}
		fmt.Fprintf(e, "%s_bucket{le=%q} %d\n", name, bound, count)
	}
	fmt.Fprintf(e, "%s_sum %g\n%s_count %d\n", name, m.total.Seconds(), name, m.durations[len(durationBounds)])
}

func (s *Server) getMetrics(w http.ResponseWriter, _ *request) error {
	var e exposition
	var walled int64
	s.operator.announcing.Lock()
	if s.operator.announced.Policy.Walled() {
		walled = 1
	}
	s.operator.announcing.Unlock()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)

	m := &s.metrics
	e.single("cordon_enabled", "gauge", "1 if the operator's policy asks for a sandbox.", walled)
	e.single("cordon_sandboxes", "gauge", "Warm sandboxes.", s.sandboxes.count.Load())
	e.single("cordon_execs_running", "gauge", "Commands that are running.", int64(len(s.execs.list())))
	e.labelled("cordon_execs_total", "outcome", "Commands that have ended.", &m.execs)
	e.histogram("cordon_exec_duration_seconds", "How long commands took.", m)
	e.labelled("cordon_blocks_total", "category", "Blocks, once for each command that met one.", &m.blocks)
	e.labelled("cordon_connections_total", "verdict", "Connections of commands that have ended.", &m.connections)
	e.single("cordon_requests_refused_total", "counter",
		"Requests refused for their token, Host, Origin or peer.", m.refused.Load())
	e.single("cordon_event_readers", "gauge", "Open event streams.", s.events.readers.Load())
	e.single("cordon_events_lost_total", "counter", "Events that a slow reader missed.", m.lostEvents.Load())
	e.single("go_goroutines", "gauge", "The server's goroutines.", int64(runtime.NumGoroutine()))
	e.single("go_memstats_heap_inuse_bytes", "gauge", "The server's heap.", int64(memory.HeapInuse))
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = e.WriteTo(deadlineWriter{w})
	return nil
}
