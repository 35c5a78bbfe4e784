package bridge

import (
	"io"
	"time"

	"github.com/hashicorp/yamux"
)

// Silence is how long a session with heartbeats may carry nothing.
const Silence = 30 * time.Second

// Lifeline is Multiplex with heartbeats, for a stream that crosses a network between two ends that are never suspended.
// Each end pings the other, and calls onSilence if nothing arrives for Silence.
func Lifeline(stream io.ReadWriteCloser, isHost bool, onSilence func()) *yamux.Session {
	config := yamux.DefaultConfig()
	config.MaxStreamWindowSize = 4 << 20 // 80 MB/s over a round trip of 50 ms
	alarm := time.AfterFunc(Silence, onSilence)
	session := multiplex(alarmed{stream, alarm}, isHost, config)
	go func() {
		defer alarm.Stop()
		for {
			select {
			case <-time.After(Silence / 4):
				_, _ = session.Ping()
			case <-session.CloseChan():
				return
			}
		}
	}()
	return session
}

// alarmed postpones an alarm at each read.
type alarmed struct {
	io.ReadWriteCloser
	alarm *time.Timer
}

func (w alarmed) Read(data []byte) (int, error) {
	size, err := w.ReadWriteCloser.Read(data)
	if err == nil {
		w.alarm.Reset(Silence)
	}
	return size, err
}
