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

// events is a ring. Readers keep their own place in it, so a writer never waits for one.
type events struct {
	readers atomic.Int64

	mu     sync.Mutex
	ring   [keptEvents]event
	latest int64         // the first event is 1
	news   chan struct{} // if it is set, closed at the next one
}

func (es *events) publish(e event) {
	es.mu.Lock()
	defer es.mu.Unlock()
	es.latest++
	e.Time = time.Now().UTC()
	if es.ring[es.latest%keptEvents] = e; es.news != nil {
		close(es.news)
		es.news = nil
	}
}

// after returns the events that are left of those after seen, the number of the last, and what signals one more.
func (es *events) after(seen int64) (list []event, latest int64, news <-chan struct{}) {
	es.mu.Lock()
	defer es.mu.Unlock()
	for number := max(min(seen, es.latest), es.latest-keptEvents) + 1; number <= es.latest; number++ {
		list = append(list, es.ring[number%keptEvents])
	}
	if es.news == nil {
		es.news = make(chan struct{})
	}
	return list, es.latest, es.news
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
		list, latest, news := s.events.after(seen)
		first, text := latest-int64(len(list))+1, []byte(nil)
		if lost := first - 1 - seen; lost > 0 {
			s.metrics.lostEvents.Add(lost)
			text = appendEvent(text, first-1, event{Type: "lost", Time: time.Now().UTC(), Count: lost})
		}
		for i, e := range list {
			text = appendEvent(text, first+int64(i), e)
		}
		if seen = latest; text == nil {
			text = []byte(":\n\n")
		}
		if push(w, text) != nil {
			return nil //nolint:nilerr // the reader has gone
		}
		select {
		case <-news:
		case <-time.After(heartbeat):
		case <-r.Context().Done():
			return nil
		}
	}
}

func appendEvent(text []byte, number int64, e event) []byte {
	data, _ := json.Marshal(e) // which leaves no line end in it
	return fmt.Appendf(text, "id: %d\nevent: %s\ndata: %s\n\n", number, e.Type, data)
}
