package link

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestEveryFieldSurvives(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		sent := rapid.Make[Message]().Draw(t, "message")
		data := sent.appendTo(nil)
		if got, err := decode(data); err != nil || fmt.Sprint(*got) != fmt.Sprint(sent) {
			t.Fatalf("got %v, %v", got, err)
		}
		if _, err := decode(data[:rapid.IntRange(0, len(data)-1).Draw(t, "cut")]); err == nil {
			t.Fatal("a cut message was accepted")
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add((&Message{Kind: Exec, Command: Command{Argv: []string{"a"}}}).appendTo(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		if first, err := decode(data); err == nil {
			if second, err := decode(first.appendTo(nil)); err != nil || fmt.Sprint(first) != fmt.Sprint(second) {
				t.Errorf("%v became %v, %v", first, second, err)
			}
		}
	})
}

func TestSizeLimitAndDescriptors(t *testing.T) {
	ends, err := SocketPair()
	if err != nil {
		t.Fatal(err)
	}
	sender, receiver := NewConn(ends[0], 0), NewConn(ends[1], 4<<20)
	defer sender.Close()
	defer receiver.Close()
	go func() {
		_ = sender.Send(&Message{Text: strings.Repeat("x", 3<<20)}, syscall.Stdin)
		_ = sender.Send(&Message{Text: strings.Repeat("x", 5<<20)})
	}()
	message, fds, err := receiver.Receive()
	CloseAll(fds)
	if err != nil || len(message.Text) != 3<<20 || len(fds) != 1 {
		t.Fatalf("got %d descriptors, %v", len(fds), err)
	}
	if _, _, err := receiver.Receive(); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("an oversized message gave %v", err)
	}
}
