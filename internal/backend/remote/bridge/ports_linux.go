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

// ports takes the clients of init's listeners, and sends each to the host.
type ports struct {
	*span
	room chan struct{}
	// accepting holds the listeners, and sending the clients that may have more to say.
	accepting, sending sync.WaitGroup

	mu        sync.Mutex // guards the rest
	listeners []*os.File
	standIns  []uint16
	known     map[[4]byte]bool
	isOver    bool
}

func (p *ports) setStandIns(list []uint16) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.standIns, p.known = list, map[[4]byte]bool{}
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

// serveClient takes a connection that the guard has made, where there is no listener.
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
	}(adopt(fd))
}

// watch calls take whenever a socket is readable, until that returns false, and once more at the end.
func (p *ports) watch(fd int, take func(fd int) (more bool)) {
	file := adopt(fd)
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

// takeClient says where the client was going, if that is valid.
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
	p.carry(&link.Message{Kind: link.Accepted, Number: port}, func() { _ = unix.Close(fd) }, func(stream net.Conn) {
		if to.IsValid() && !route(stream, to) {
			_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
			_, _ = unix.Close(fd), stream.Close()
			p.sending.Done()
			return
		}
		p.splice(adopt(fd), stream, p.sending.Done)
	})
}

// carry has use serve a new stream in the background, if there is room for one.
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

// carryQuery gives each a stream of its own, as a stream keeps no bounds.
func (p *ports) carryQuery(query []byte, answer func([]byte)) {
	p.carry(&link.Message{Kind: link.Accepted, Number: link.NamePort, Text: link.Datagrams}, func() {}, func(stream net.Conn) {
		defer p.sending.Done()
		_, _ = stream.Write(query)
		_ = stream.Close()
		if reply, _ := io.ReadAll(stream); len(reply) > 0 {
			answer(reply)
		}
	})
}

// listenFor moves the stand-in address that ends a reply from 198.19/16 to 127.19/16, and listens there.
func (p *ports) listenFor(reply []byte) {
	const answers, addressRecordEnd = 7, "\x00\x04\xc6\x13"
	p.mu.Lock()
	defer p.mu.Unlock()
	end := len(reply) - 4
	if p.isOver || len(p.standIns) == 0 || end <= answers || reply[answers] != 1 || string(reply[end-2:end+2]) != addressRecordEnd {
		return
	}
	standIn := netip.AddrFrom4([4]byte(reply[end:]))
	reply[end] = 127
	local := [4]byte(reply[end:])
	if p.known[local] {
		return
	}
	p.known[local] = true
	for _, port := range p.standIns {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return
		} else if unix.Bind(fd, &unix.SockaddrInet4{Port: int(port), Addr: local}) != nil || unix.Listen(fd, unix.SOMAXCONN) != nil {
			_ = unix.Close(fd)
			continue
		}
		p.watch(fd, func(fd int) bool { return p.takeClient(fd, link.GatewayPort, netip.AddrPortFrom(standIn, port)) })
	}
}

// finish gives what the command has sent a short while to leave.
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
