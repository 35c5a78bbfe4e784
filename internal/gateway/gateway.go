// Package gateway is the sandbox's only way out: an HTTP and a SOCKS5 proxy on
// one port, served from the host.
package gateway

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/policy"
)

const (
	maxConnections   = 4096
	maxHeaderBytes   = 64 << 10
	handshakeTimeout = 30 * time.Second
	dialTimeout      = 30 * time.Second
)

// Gateway serves one sandbox.
type Gateway struct {
	policy  *policy.Policy
	blocked func(what, hint string)
	lookup  func(ctx context.Context, network, name string) ([]netip.Addr, error)
	http    func() *httpProxy
}

// New returns a gateway that calls blocked before it refuses a client.
func New(p *policy.Policy, blocked func(what, hint string)) *Gateway {
	return &Gateway{policy: p, blocked: blocked, lookup: net.DefaultResolver.LookupNetIP}
}

// Serve accepts clients until ctx ends, and then closes every connection.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener) {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	g.http = sync.OnceValue(func() *httpProxy { return g.startHTTP(ctx, listener.Addr()) })
	slots := make(chan struct{}, maxConnections)
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors; some will close
			continue
		}
		select {
		case slots <- struct{}{}:
			go g.serve(ctx, newClient(ctx, conn, func() { <-slots }))
		default:
			g.blocked("more than 4096 connections at once", "close some")
			_ = conn.Close()
		}
	}
}

func (g *Gateway) serve(ctx context.Context, c *client) {
	_ = c.SetDeadline(time.Now().Add(handshakeTimeout))
	switch first, err := c.reader.Peek(1); {
	case err != nil:
		_ = c.Close()
	case first[0] == socksVersion:
		defer c.Close()
		g.serveSOCKS(ctx, c)
	default:
		_ = c.SetDeadline(time.Time{})
		g.http().take(c)
	}
}

// client is a connection from inside, with whatever was read ahead from it.
type client struct {
	net.Conn
	reader  *bufio.Reader
	release func()
}

func newClient(ctx context.Context, conn net.Conn, closed func()) *client {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	return &client{conn, bufio.NewReaderSize(conn, 512), sync.OnceFunc(func() {
		stop()
		closed()
	})}
}

func (c *client) Read(buffer []byte) (int, error) { return c.reader.Read(buffer) }

func (c *client) Close() error {
	c.release()
	return c.Conn.Close()
}

// relay copies both ways until both sides have finished. early is what the
// client sent that has already been read.
func relay(ctx context.Context, c *client, early []byte, upstream net.Conn) {
	defer upstream.Close()
	defer context.AfterFunc(ctx, func() { _ = upstream.Close() })()
	_ = c.SetDeadline(time.Time{})
	buffered, _ := c.reader.Peek(c.reader.Buffered())
	var sending sync.WaitGroup
	sending.Go(func() {
		if _, err := (&net.Buffers{early, buffered}).WriteTo(upstream); err == nil {
			pour(upstream, c.Conn)
		}
	})
	pour(c.Conn, upstream)
	sending.Wait()
}

// pour passes an end of stream on as a half-close, and an error as a full one.
func pour(to, from net.Conn) {
	_, err := io.Copy(to, from)
	if tcp, ok := to.(*net.TCPConn); ok && err == nil {
		_ = tcp.CloseWrite()
		return
	}
	_, _ = to.Close(), from.Close()
}
