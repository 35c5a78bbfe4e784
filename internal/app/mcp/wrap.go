// Package mcp puts Cordon between an MCP client and its tools.
//
// Wrap, in wrap.go, runs a server in a sandbox. proxy.go relays its messages, and tools.go hides any tool whose
// definition differs from the approved one, its pin. Serve, in serve.go, offers a sandbox as a server of its own.
package mcp

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// Streams lead to the client.
type Streams struct {
	In  io.Reader
	Out io.Writer
	// Say gets each line for the client's log, and must escape it.
	Say func(line string)
}

// Wrap runs a stdio server in a sandbox until the server ends, and returns its command's error. When ctx ends, the
// server is asked to stop.
func Wrap(ctx context.Context, loaded *cordon.Policy, argv []string, streams Streams) error {
	c := config.Unwrap(loaded)
	p, err := newProxy(c, loaded, streams)
	if err != nil {
		return err
	}
	cmd := loaded.Command(argv[0], argv[1:]...)
	cmd.OnBlock = p.blocked
	cmd.OnWarning = func(warning string) { p.log("cordon: warning: " + warning) }
	if !c.Policy.Walled() {
		cmd.OnWarning("this server runs with no sandbox; `cordon policy` shows where that is set")
	}
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	log, logErr := cmd.StderrPipe()
	if err := errors.Join(inputErr, outputErr, logErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.server.to = input
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		if err := p.readClient(streams.In); err != nil {
			p.say("cordon: from the client: " + err.Error())
		}
		_ = input.Close()
		p.drain()
		stop()
	}()
	cancelDismissal := context.AfterFunc(ctx, func() { dismiss(cmd, p.serverGone) })
	var logged sync.WaitGroup
	logged.Go(func() { p.relayLog(log) })
	if err := eachMessage(output, p.fromServer, p.log); err != nil {
		p.say("cordon: from the server: " + err.Error())
		_ = cmd.Signal(syscall.SIGKILL)
	}
	logged.Wait()
	close(p.serverGone)
	err = cmd.Wait()
	if cancelDismissal() || cordon.ExitCode(err) < 128 {
		return err
	}
	return nil // it died of the signal that dismissed it, which is no failure
}

func newProxy(c *config.Config, loaded *cordon.Policy, streams Streams) (*proxy, error) {
	scrubber, err := loaded.Scrubber(nil)
	if err != nil {
		return nil, err
	}
	pins, err := openPins(c.Host.StateDir(), strings.TrimPrefix(c.Agent, policy.MCPPrefix))
	if err != nil {
		return nil, err
	}
	known, _, err := pins.read()
	_, isUnlisted := known[unlisted]
	p := &proxy{
		cleaner: cleaner{scrubber}, say: streams.Say,
		serverGone: make(chan struct{}), pending: map[jsonrpc.ID]request{},
	}
	p.client.to = streams.Out
	var said sync.Map
	sayOnce := func(block cordon.Block) {
		if _, isRepeat := said.LoadOrStore(block, true); !isRepeat {
			p.say(block.String())
		}
	}
	p.gate = toolGate{
		policy: c.Policy, pins: pins, block: sayOnce,
		isFirstUse: known == nil || isUnlisted, isOffered: map[string]bool{},
	}
	return p, err
}

func (p *proxy) readClient(in io.Reader) error {
	return eachMessage(in, p.fromClient, func(line string) {
		shown := printable.Short(p.text(line), 80)
		p.say("cordon: warning: the client sent what is not one JSON-RPC message: " + shown)
	})
}

// drain gives the server a while to answer what was asked before the input ended.
func (p *proxy) drain() {
	const pause = 50 * time.Millisecond
	for range 30 * time.Second / pause {
		p.mu.Lock()
		waiting := len(p.pending)
		p.mu.Unlock()
		if waiting == 0 {
			break
		}
		time.Sleep(pause)
	}
	time.Sleep(grace)
}

// grace is how long a server has to end by itself, and then on SIGTERM.
const grace = 2 * time.Second

// dismiss ends the server, by force if it has to.
func dismiss(cmd *cordon.Cmd, gone <-chan struct{}) {
	_ = cmd.Signal(syscall.SIGTERM)
	select {
	case <-gone:
	case <-time.After(grace):
		_ = cmd.Signal(syscall.SIGKILL)
	}
}

func (p *proxy) log(line string) { p.say(p.text(line)) }

// relayLog passes on the server's standard error. It redacts before it splits lines, as a secret may span several.
func (p *proxy) relayLog(log io.Reader) {
	redacted, pipe := io.Pipe()
	go func() {
		redacting := p.scrubber.Writer(pipe)
		_, _ = io.Copy(redacting, log)
		_ = redacting.Close()
		_ = pipe.Close()
	}()
	for lines := bufio.NewReaderSize(redacted, 64<<10); ; {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		p.log(string(line))
	}
}
