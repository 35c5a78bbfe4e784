package server

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon"
)

const (
	keptEvents = 1024
	maxReaders = 64
)

type event struct {
	Type     string        `json:"type"`
	Time     time.Time     `json:"time"`
	Sandbox  string        `json:"sandbox,omitempty"`
	Exec     string        `json:"exec,omitempty"`
	Run      string        `json:"run,omitempty"`
	Command  string        `json:"command,omitempty"`
	ExitCode *int          `json:"exit_code,omitempty"`
	Block    *cordon.Block `json:"block,omitempty"`
	Mode     string        `json:"mode,omitempty"`
	Count    int64         `json:"count,omitempty"`
}

// events is a ring buffer. Readers keep their own place in it, so a writer never waits for a reader.
type events struct {
	readers atomic.Int64

	mu     sync.Mutex
	ring   [keptEvents]event
	latest int64         // the first event is 1
	next   chan struct{} // if it is set, the next event closes it
}

func (es *events) publish(e event) {
	es.mu.Lock()
	defer es.mu.Unlock()
	es.latest++
	e.Time = time.Now().UTC()
	es.ring[es.latest%keptEvents] = e
	if es.next != nil {
		close(es.next)
		es.next = nil
	}
}

// after returns the events after number seen that are still in the ring, the number of the latest, and a channel that
// the next event closes.
func (es *events) after(seen int64) (list []event, latest int64, next <-chan struct{}) {
	es.mu.Lock()
	defer es.mu.Unlock()
	for number := max(min(seen, es.latest), es.latest-keptEvents) + 1; number <= es.latest; number++ {
		list = append(list, es.ring[number%keptEvents])
	}
	if es.next == nil {
		es.next = make(chan struct{})
	}
	return list, es.latest, es.next
}

func (s *Server) streamEvents(w http.ResponseWriter, r *request) error {
	const heartbeat = 15 * time.Second
	defer s.events.readers.Add(-1)
	if s.events.readers.Add(1) > maxReaders {
		return failf(http.StatusTooManyRequests, "there are %d readers of events already; close one", maxReaders)
	}
	seen, err := strconv.ParseInt(r.Header.Get("Last-Event-ID"), 10, 64)
	if err != nil || seen < 0 {
		seen = 1 << 62 // only what is to come
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for {
		list, latest, next := s.events.after(seen)
		first := latest - int64(len(list)) + 1
		text := []byte(nil)
		if lost := first - 1 - seen; lost > 0 {
			s.metrics.lostEvents.Add(lost)
			text = appendEvent(text, first-1, event{Type: "lost", Time: time.Now().UTC(), Count: lost})
		}
		for i, e := range list {
			text = appendEvent(text, first+int64(i), e)
		}
		seen = latest
		if text == nil {
			text = []byte(":\n\n")
		}
		if push(w, text) != nil {
			return nil //nolint:nilerr // the reader has gone
		}
		select {
		case <-next:
		case <-time.After(heartbeat):
		case <-r.Context().Done():
			return nil
		}
	}
}

func appendEvent(text []byte, number int64, e event) []byte {
	data, _ := json.Marshal(e) // JSON has no raw line end, which would end the event early
	return fmt.Appendf(text, "id: %d\nevent: %s\ndata: %s\n\n", number, e.Type, data)
}
