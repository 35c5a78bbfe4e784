package bridge

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// ports accepts the clients of init's listeners, and carries each to the host on a stream of its own.
type ports struct {
	*endpoint
	room chan struct{} // holds a token for each open stream
	// accepting counts the listeners, and sending the connections that may send more.
	accepting, sending sync.WaitGroup

	mu        sync.Mutex // guards the rest
	listeners []*os.File
	standIns  []uint16         // link.Walls.StandInPorts
	known     map[[4]byte]bool // the stand-in addresses that have listeners
	isOver    bool
}

func (p *ports) setStandIns(list []uint16) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.standIns = list
	p.known = map[[4]byte]bool{}
}

func (p *ports) serve(message *link.Message, fd int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if message.Text == link.Datagrams {
		p.watch(fd, p.takeQuery)
	} else {
		p.watch(fd, func(fd int) bool { return p.takeClient(fd, message.Number, netip.AddrPort{}) })
	}
}

// serveClient carries a connection that the guard has made, in a sandbox that has no listeners.
func (p *ports) serveClient(message *link.Message, fd int) {
	if message.Text != link.Datagrams {
		p.carryClient(fd, message.Number, netip.AddrPort{})
		return
	}
	go func(line *os.File) {
		defer line.Close()
		for {
			query := make([]byte, largestQuery)
			size, err := line.Read(query)
			if err != nil {
				return
			}
			p.carryQuery(query[:size], func(reply []byte) { _, _ = line.Write(reply) })
		}
	}(pollable(fd))
}

// watch calls take repeatedly whenever a socket is readable, until take returns false. It does so a last time when the
// ports are finished.
func (p *ports) watch(fd int, take func(fd int) (more bool)) {
	file := pollable(fd)
	raw, _ := file.SyscallConn() // fails only for a nil file
	drain := func(fd uintptr) bool {
		for take(int(fd)) {
			continue
		}
		return false
	}
	p.listeners = append(p.listeners, file)
	p.accepting.Go(func() {
		_ = raw.Read(drain)
		_ = raw.Control(func(fd uintptr) { drain(fd) })
	})
}

// takeClient accepts one client, and reports whether more may be waiting. If to is valid, the client is routed there.
func (p *ports) takeClient(listener int, port int64, to netip.AddrPort) bool {
	fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
	if err != nil {
		return errors.Is(err, unix.EINTR) || errors.Is(err, unix.ECONNABORTED)
	}
	p.carryClient(fd, port, to)
	return true
}

func (p *ports) carryClient(fd int, port int64, to netip.AddrPort) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	message := &link.Message{Kind: link.Accepted, Number: port}
	refuse := func() { _ = unix.Close(fd) }
	p.carry(message, refuse, func(stream net.Conn) {
		if to.IsValid() && !route(stream, to) {
			_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
			_ = unix.Close(fd)
			_ = stream.Close()
			p.sending.Done()
			return
		}
		p.splice(pollable(fd), stream, p.sending.Done)
	})
}

// carryDialled carries a connection to one of the command's servers, whose last answer finish must wait for.
func (p *ports) carryDialled(fd int, stream net.Conn) {
	p.sending.Add(1)
	go p.splice(pollable(fd), stream, p.sending.Done)
}

// carry sends a message with a new stream, and calls use with the stream in the background. It calls refuse if there is
// no room for a stream.
func (p *ports) carry(message *link.Message, refuse func(), use func(net.Conn)) {
	select {
	case p.room <- struct{}{}:
	default:
		refuse()
		return
	}
	streams, err := p.send(message, 1)
	if err != nil {
		refuse()
		return
	}
	p.sending.Add(1)
	go func() {
		use(streams[0])
		<-p.room
	}()
}

func route(stream io.ReadWriter, to netip.AddrPort) bool {
	var outcome [1]byte
	_, err := stream.Write(link.Route(to))
	if err == nil {
		_, err = io.ReadFull(stream, outcome[:])
	}
	return err == nil && link.Outcome(outcome[0]) == link.Connected
}

const largestQuery = 512

func (p *ports) takeQuery(fd int) bool {
	query := make([]byte, largestQuery)
	size, from, err := unix.Recvfrom(fd, query, 0)
	if err != nil {
		return errors.Is(err, unix.EINTR)
	}
	p.carryQuery(query[:size], func(reply []byte) {
		p.listenFor(reply)
		_ = unix.Sendto(fd, reply, 0, from)
	})
	return true
}

// carryQuery gives each DNS query a stream of its own, as a stream does not keep datagrams apart.
func (p *ports) carryQuery(query []byte, answer func([]byte)) {
	message := &link.Message{Kind: link.Accepted, Number: link.NamePort, Text: link.Datagrams}
	p.carry(message, func() {}, func(stream net.Conn) {
		defer p.sending.Done()
		_, _ = stream.Write(query)
		_ = stream.Close()
		if reply, _ := io.ReadAll(stream); len(reply) > 0 {
			answer(reply)
		}
	})
}

// listenFor is for a sandbox with no guard to route connections. If a DNS reply ends with a stand-in address in
// 198.19/16, it rewrites the address to 127.19/16, and listens there.
func (p *ports) listenFor(reply []byte) {
	const (
		answerCount   = 7                  // the offset of the low byte of ANCOUNT
		standInPrefix = "\x00\x04\xc6\x13" // a length of 4, and 198.19
	)
	p.mu.Lock()
	defer p.mu.Unlock()
	end := len(reply) - 4
	if p.isOver || len(p.standIns) == 0 {
		return
	}
	if end <= answerCount || reply[answerCount] != 1 || string(reply[end-2:end+2]) != standInPrefix {
		return
	}
	standIn := netip.AddrFrom4([4]byte(reply[end:]))
	reply[end] = 127
	onLoopback := [4]byte(reply[end:])
	if p.known[onLoopback] {
		return
	}
	p.known[onLoopback] = true
	for _, port := range p.standIns {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return
		}
		address := &unix.SockaddrInet4{Port: int(port), Addr: onLoopback}
		if unix.Bind(fd, address) != nil || unix.Listen(fd, unix.SOMAXCONN) != nil {
			_ = unix.Close(fd)
			continue
		}
		to := netip.AddrPortFrom(standIn, port)
		p.watch(fd, func(fd int) bool { return p.takeClient(fd, link.GatewayPort, to) })
	}
}

// finish stops accepting, and waits a short while for what the command has sent to reach the host.
func (p *ports) finish() {
	const linger = 2 * time.Second
	p.mu.Lock()
	p.isOver = true
	p.mu.Unlock()
	for _, listener := range p.listeners {
		_ = listener.SetDeadline(time.Unix(1, 0))
	}
	p.accepting.Wait()
	sent := make(chan struct{})
	go func() {
		p.sending.Wait()
		close(sent)
	}()
	select {
	case <-sent:
	case <-time.After(linger):
	}
}
