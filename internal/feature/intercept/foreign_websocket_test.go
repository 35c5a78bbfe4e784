package intercept

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/test/testenv"
)

func clientFrame(first byte, text string) []byte {
	frame := []byte{first, frameMasked | byte(len(text))}
	if len(text) > maxShortLength {
		frame = binary.BigEndian.AppendUint64([]byte{first, frameMasked | 127}, uint64(len(text)))
	}
	const mask = "mask"
	frame = append(frame, mask...)
	for i := range len(text) {
		frame = append(frame, text[i]^mask[i%len(mask)])
	}
	return frame
}

func refuseTheirs(f field) error {
	if f.value == theirs {
		return &gateway.BlockedError{}
	}
	return nil
}

func TestAMessageWithAKeyNeverArrivesWhole(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		value := rapid.SampledFrom([]string{theirs, "plain"}).Draw(t, "value")
		filler := strings.Repeat("x", rapid.SampledFrom([]int{0, 200, 2 * maxBuffered}).Draw(t, "filler"))
		text := fmt.Sprintf(`{"a": %q, "token": %q}`, filler, value)
		cut := len(text) - rapid.IntRange(0, 20).Draw(t, "cut")
		first := clientFrame(frameFinal|1, "it's no JSON")
		sent := bytes.Join([][]byte{
			first, clientFrame(1, text[:cut]), clientFrame(frameFinal|9, "ping"), clientFrame(frameFinal, text[cut:]),
		}, nil)
		var got bytes.Buffer
		err := relayMessages(bytes.NewReader(sent), &got, refuseTheirs)
		isWhole, isRefused := got.Len() == len(sent), value == theirs
		if !bytes.HasPrefix(sent, got.Bytes()) || got.Len() < len(first) || isWhole == isRefused ||
			gateway.IsBlocked(err) != isRefused {
			t.Fatalf("%d of %d bytes arrived, %v", got.Len(), len(sent), err)
		}
	})
}

func FuzzClientFrames(f *testing.F) {
	f.Add(clientFrame(frameFinal|1, `{"token": "`+theirs+`"}`))
	f.Fuzz(func(t *testing.T, sent []byte) {
		var got bytes.Buffer
		if _ = relayMessages(bytes.NewReader(sent), &got, refuseTheirs); !bytes.HasPrefix(sent, got.Bytes()) {
			t.Errorf("got %q", got.Bytes())
		}
	})
}

func TestSomebodyElsesKeyInAWebSocketIsRefused(t *testing.T) {
	s := newSite(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, from, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		header, _ := from.Peek(2)
		if len(header) == 2 {
			if _, err := from.Discard(6 + int(header[1]&^frameMasked)); err == nil {
				fmt.Fprint(conn, "\x81\x04seen")
			}
		}
	})
	s.client.Transport.(*http.Transport).ForceAttemptHTTP2 = false
	arrives := func(host, message string) bool {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+host, nil)
		request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "X-Api-Key": {placeholder}}
		response, err := s.client.Transport.RoundTrip(request)
		check(t, err)
		defer response.Body.Close()
		_, err = response.Body.(io.Writer).Write(clientFrame(frameFinal|1, message))
		check(t, err)
		answer := make([]byte, len("..seen"))
		_, _ = io.ReadFull(response.Body, answer)
		return bytes.HasSuffix(answer, []byte("seen"))
	}
	for message, want := range map[string]bool{
		`{"op": 2, "d": {"token": "` + theirs + `"}}`:               false,
		`{"payload": {"Authorization": "Bearer ` + theirs + `"}}`:   false,
		`{"api_key": "` + theirs + `"}`:                             false,
		`{"op": 2, "d": {"token": "` + placeholder + `"}}`:          true,
		`{"input": [{"arguments": {"api_key": "` + theirs + `"}}]}`: true,
	} {
		if !arrives(hostWithoutCheck, message) || arrives(credentialsHost, message) != want ||
			strings.Contains(s.take(&s.blocks), "WebSocket message") == want {
			t.Errorf("%s should arrive: %t", message, want)
		}
	}
}
