package bridge

import (
	"io"
	"net"
	"os"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/link"
)

func TestAServersLastAnswerOutlastsItsExit(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	hostEnd, guestEnd := net.Pipe()
	supervisor, err := Host(hostEnd)
	must(err)
	defer supervisor.Close()
	links, err := link.SocketPair()
	must(err)
	init := link.NewConn(links[0], link.MaxToInit)
	defer init.Close()
	go Guest(guestEnd, link.NewConn(links[1], link.MaxToSupervisor), false)

	// The answer waits in the socket, and the server has gone.
	const size = 100 << 10
	ends, err := link.SocketPair()
	must(err)
	server := os.NewFile(uintptr(ends[0]), "server")
	_, err = server.Write(make([]byte, size))
	must(err)
	must(server.Close())
	must(init.Send(&link.Message{Kind: link.Dialled}, ends[1]))
	link.CloseAll(ends[1:])
	must(init.Send(&link.Message{Kind: link.Exited}))

	_, fds, err := supervisor.Receive()
	must(err)
	client := os.NewFile(uintptr(fds[0]), "client")
	defer client.Close()
	if got, err := io.Copy(io.Discard, client); got != size {
		t.Errorf("got %d bytes of %d, %v", got, size, err)
	}
}
