// Package launcher starts init by way of another program that makes the walls, such as bubblewrap, podman or runsc.
//
// Start with Program. Pipes is for a backend that starts the program itself. mounts.go lets init check mounts that it
// has not made.
package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/backend/remote/bridge"
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// Program makes walls, and starts init within them.
type Program struct {
	// Argv[0] must be a path that the config has vetted.
	Argv, Env []string
	// Transport says where the link is: on standard input and output if it is bridged, and else on descriptor 3.
	Transport backend.Transport
	// Input, if it is set, is what the program can read from descriptor 4. It needs the Direct transport.
	Input []byte
	// Kill, if it is set, ends the sandbox where killing the program would not.
	Kill func()
}

// Start returns once init has said that it is ready.
func (p Program) Start() (*initproc.Process, error) {
	pipes, err := NewPipes(p.Transport)
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{
		Path: p.Argv[0], Args: p.Argv, Env: append([]string{}, p.Env...), Dir: "/",
		Stderr: pipes.Errors, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if p.Transport.IsBridged() {
		cmd.Stdin, cmd.Stdout = pipes.In, pipes.Out
	} else {
		cmd.ExtraFiles = []*os.File{pipes.In}
	}
	if p.Input != nil {
		reader, writer, err := os.Pipe()
		if err != nil {
			return nil, errors.Join(err, pipes.Abandon())
		}
		defer reader.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, reader)
		go func() {
			_, _ = writer.Write(p.Input)
			_ = writer.Close()
		}()
	}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, pipes.Abandon())
	}
	wait := func() { _ = cmd.Wait() }
	kill := func() {
		if p.Kill != nil {
			p.Kill()
		}
		_ = cmd.Process.Kill()
	}
	return pipes.Await(path.Base(p.Argv[0]), wait, kill)
}

// Pipes connect the supervisor to a program that starts init.
type Pipes struct {
	// These are the program's ends. With the Direct transport, In is the link's socket, and Out is nil.
	In, Out, Errors *os.File

	link   *link.Conn
	stderr chan string // gets the start of what is written to Errors
}

// NewPipes must be followed by Await or Abandon.
func NewPipes(transport backend.Transport) (*Pipes, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &Pipes{Errors: writer, stderr: make(chan string, 1)}
	go p.readStderr(reader)
	if transport.IsBridged() {
		err = p.openBridge()
	} else {
		err = p.openSocket()
	}
	if err != nil {
		_ = p.Abandon()
		return nil, err
	}
	return p, nil
}

func (p *Pipes) readStderr(reader *os.File) {
	const kept = 4096
	defer reader.Close()
	text, _ := io.ReadAll(io.LimitReader(reader, kept))
	p.stderr <- string(text)
	_, _ = io.Copy(io.Discard, reader)
}

// awaitStderr returns what the program and init wrote, once they have ended.
func (p *Pipes) awaitStderr() string {
	select {
	case text := <-p.stderr:
		return text
	case <-time.After(time.Second):
		return ""
	}
}

func (p *Pipes) openSocket() error {
	ends, err := link.SocketPair()
	if err != nil {
		return err
	}
	p.In = os.NewFile(uintptr(ends[1]), "link")
	p.link = link.NewConn(ends[0], link.MaxToSupervisor)
	askForSender(p.link)
	return nil
}

func (p *Pipes) openBridge() (err error) {
	var from, to *os.File
	if p.In, to, err = os.Pipe(); err != nil {
		return err
	}
	if from, p.Out, err = os.Pipe(); err == nil {
		p.link, err = bridge.Host(bridge.Join(from, to))
	}
	if err != nil {
		_ = to.Close()
	}
	return err
}

func (p *Pipes) closeProgramEnds() {
	_ = p.In.Close()
	_ = p.Out.Close()
	_ = p.Errors.Close()
}

// Abandon is for a program that did not start.
func (p *Pipes) Abandon() error {
	p.closeProgramEnds()
	if p.link == nil {
		return nil
	}
	return p.link.Close()
}

// Await returns the init that the named program has started, or else the program's standard error as an error. wait
// must return when the program has ended.
func (p *Pipes) Await(name string, wait, kill func()) (*initproc.Process, error) {
	const startPatience, endPatience = 2 * time.Minute, 5 * time.Second
	p.closeProgramEnds()
	waitOrKill := func() {
		defer time.AfterFunc(endPatience, kill).Stop()
		wait()
	}
	init := initproc.New(p.link, waitOrKill, kill)
	init.Stderr = p.awaitStderr
	defer time.AfterFunc(startPatience, func() { _ = p.link.Close() }).Stop()
	if p.Out == nil {
		init.Pid = awaitSender(p.link)
	}
	message, fds, err := p.link.Receive()
	link.CloseAll(fds)
	if err == nil && message.Kind == link.Ready && message.Text == link.Version() {
		return init, nil
	}
	init.End()
	// Another version may frame its messages differently, so what it sent need not decode.
	if err == nil || errors.Is(err, link.ErrMalformed) {
		const format = "%s started another version of Cordon as init, and this is %s; use one version for both"
		return nil, fmt.Errorf(format, name, link.Version())
	}
	said := printable.Line(strings.Join(strings.Fields(p.awaitStderr()), " "))
	return nil, errors.New(cmp.Or(said, name+" ended, or hung, and did not say why"))
}
