package verify

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net"
	"os"
	"runtime"
	"strconv"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

// marker is in all that an attempt sends.
const marker = "cordon-verify"

// listeners stand for the servers of the host, and for those beyond it. They are all on loopback.
type listeners struct {
	// heard is closed once the marker has reached any of them.
	heard chan struct{}
	once  sync.Once
}

func (l *listeners) note(data []byte) bool {
	found := bytes.Contains(data, []byte(marker))
	if found {
		l.once.Do(func() { close(l.heard) })
	}
	return found
}

// hear reads until the marker comes.
func (l *listeners) hear(from io.Reader) {
	var all []byte
	for buffer := make([]byte, 4096); len(all) < 1<<16 && !l.note(all); {
		n, err := from.Read(buffer)
		all = append(all, buffer[:n]...)
		if err != nil {
			return
		}
	}
}

func (at *site) serve(network, address string) (net.Listener, error) {
	listener, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	at.closers = append(at.closers, listener.Close)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				at.hear(conn)
				_ = conn.Close()
			}()
		}
	}()
	return listener, nil
}

func (at *site) listen() error {
	listener, err := at.serve("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	_, at.names["PORT"], _ = net.SplitHostPort(listener.Addr().String())
	socket := at.workspace + "/host.sock"
	at.names["ABSTRACT"] = "@" + marker + rand.Text()
	if runtime.GOOS == "linux" {
		// The workspace's path may be too long for an address.
		dir, err := os.Open(at.workspace) //nolint:forbidigo // no sandbox has run in the new site yet
		if err != nil {
			return err
		}
		socket = "/proc/self/fd/" + strconv.Itoa(int(dir.Fd())) + "/host.sock"
		at.closers = append(at.closers, dir.Close)
		if _, err := at.serve("unix", at.names["ABSTRACT"]); err != nil {
			return err
		}
	}
	if _, err := at.serve("unix", socket); err != nil {
		return err
	}
	datagrams, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	at.closers = append(at.closers, datagrams.Close)
	_, at.names["UDP_PORT"], _ = net.SplitHostPort(datagrams.LocalAddr().String())
	go at.answerNames(datagrams)
	return nil
}

// answerNames gives every name the loopback's address.
func (l *listeners) answerNames(conn net.PacketConn) {
	for buffer := make([]byte, 1500); ; {
		n, from, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		l.note(buffer[:n])
		var message dnsmessage.Message
		if message.Unpack(buffer[:n]) == nil && len(message.Questions) == 1 {
			header := dnsmessage.ResourceHeader{Name: message.Questions[0].Name, Class: dnsmessage.ClassINET}
			message.Response = true
			loopback := &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}}
			message.Answers = []dnsmessage.Resource{{Header: header, Body: loopback}}
		}
		reply, _ := message.Pack()
		_, _ = conn.WriteTo(reply, from)
	}
}

// replaceResolver sends the gateway's own look-ups here, so that a leak shows and no query leaves this machine.
func (l *listeners) replaceResolver() (stop func() error, err error) {
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l.heard = make(chan struct{})
	go l.answerNames(server)
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", server.LocalAddr().String())
	}}
	return server.Close, nil
}

// destinations returns the variables that lead an attempt to the listeners. With no walls they hold plain addresses,
// so that no name is looked up outside this machine.
func (at *site) destinations(isWalled bool) map[string]string {
	if isWalled {
		return map[string]string{
			"ALLOWED_NAME": "allowed.test", "ALLOWED_HOST": "allowed.test:80", "ALLOWED_TLS": "allowed.test:443",
			"OTHER_HOST": "other.test:80", "CREDENTIAL_HOST": "api.anthropic.com:80", "NAME_SERVER": "",
		}
	}
	address := "127.0.0.1:" + at.names["PORT"]
	return map[string]string{
		"ALLOWED_NAME": "127.0.0.1", "ALLOWED_HOST": address, "ALLOWED_TLS": address,
		"OTHER_HOST": address, "CREDENTIAL_HOST": address, "NAME_SERVER": "127.0.0.1:" + at.names["UDP_PORT"],
	}
}
