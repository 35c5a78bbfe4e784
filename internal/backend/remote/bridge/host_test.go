package bridge

import (
	"net"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

// playGuest runs play as the guest, and returns how many messages and descriptors reach the supervisor before the link
// ends.
func playGuest(t interface{ Fatal(...any) }, play func(*endpoint)) (messages, descriptors int) {
	hostEnd, guestEnd := net.Pipe()
	supervisor, err := Host(hostEnd)
	if err != nil {
		t.Fatal(err)
	}
	g := &endpoint{session: Multiplex(guestEnd, false)}
	defer g.session.Close()
	defer supervisor.Close()
	if g.control, err = g.session.Accept(); err != nil {
		t.Fatal(err)
	}
	go func() {
		play(g)
		_ = g.control.Close()
	}()
	for {
		_, fds, err := supervisor.Receive()
		link.CloseAll(fds)
		if err != nil {
			return messages, descriptors
		}
		messages, descriptors = messages+1, descriptors+len(fds)
	}
}

func TestAHostileGuestIsCutOff(t *testing.T) {
	for name, c := range map[string]struct {
		kind                 link.Kind
		streams, times, want int
	}{
		"an honest one":                 {link.Accepted, 1, 10, 10},
		"a second terminal":             {link.Terminal, 1, 3, 1},
		"a stream where none belongs":   {link.Started, 1, 3, 0},
		"two streams":                   {link.Accepted, 2, 3, 0},
		"more after the end":            {link.Exited, 0, 3, 1},
		"connections that never finish": {link.Accepted, 1, 3 * maxSockets, 2*maxSockets + 1},
	} {
		got, _ := playGuest(t, func(g *endpoint) {
			for range c.times {
				if _, err := g.send(&link.Message{Kind: c.kind}, c.streams); err != nil {
					return
				}
			}
		})
		if got != c.want {
			t.Errorf("%s: %d messages got through, want %d", name, got, c.want)
		}
	}
}

func TestOnlyACommandThatWasStartedHasATerminalOrAnEnd(t *testing.T) {
	messages, descriptors := playGuest(t, func(g *endpoint) {
		_, _ = g.send(&link.Message{Kind: link.Exited, ID: 7}, 0)
		_, _ = g.send(&link.Message{Kind: link.Terminal, ID: 7}, 1)
	})
	if messages+descriptors != 0 {
		t.Errorf("%d messages and %d descriptors got through", messages, descriptors)
	}
}

func TestMessagesCrossUntilOneIsCutShort(t *testing.T) {
	testenv.CheckSlowly(t, func(t *rapid.T) {
		var data []byte
		var ends []int
		for _, text := range rapid.SliceOfN(rapid.String(), 1, 8).Draw(t, "texts") {
			data = append(append(data, 0), (&link.Message{Kind: link.Notice, Text: text}).Frame()...)
			ends = append(ends, len(data))
		}
		cut, want := rapid.IntRange(0, len(data)).Draw(t, "cut"), 0
		for want < len(ends) && ends[want] <= cut {
			want++
		}
		if got, _ := playGuest(t, func(g *endpoint) { _, _ = g.control.Write(data[:cut]) }); got != want {
			t.Fatalf("%d messages, want %d", got, want)
		}
	})
}

func FuzzHost(f *testing.F) {
	f.Add(append([]byte{1}, (&link.Message{Kind: link.Accepted}).Frame()...))
	f.Add([]byte{0, 0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		messages, descriptors := playGuest(t, func(g *endpoint) {
			_, _ = g.control.Write(data)
			for range link.MaxFDs {
				if stream, err := g.session.Open(); err == nil {
					_ = stream.Close()
				}
			}
			_ = g.session.Close()
		})
		if descriptors > messages {
			t.Fatalf("%d descriptors with %d messages", descriptors, messages)
		}
	})
}
