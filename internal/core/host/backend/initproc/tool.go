package initproc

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
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Tool is a program that makes walls, and starts init within them.
type Tool struct {
	Argv, Env []string
	// Bridged puts the link on its standard input and output. Otherwise that is its descriptor 3.
	Bridged bool
	// Input is what it can read from its descriptor 4, if it is not Bridged.
	Input []byte
	// Kill, if it is set, ends the sandbox where killing the program would not.
	Kill func()
}

// Start returns once init has spoken.
func (t Tool) Start() (p *Process, err error) {
	cmd := &exec.Cmd{Path: t.Argv[0], Args: t.Argv, Env: append([]string{}, t.Env...), Dir: "/", SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	wires, err := NewWires(t.Bridged)
	if err != nil {
		return nil, err
	}
	if cmd.Stderr = wires.Errors; t.Bridged {
		cmd.Stdin, cmd.Stdout = wires.In, wires.Out
	} else {
		cmd.ExtraFiles = []*os.File{wires.In}
	}
	if t.Input != nil {
		from, to, err := os.Pipe()
		if err != nil {
			return nil, errors.Join(err, wires.Abandon())
		}
		defer from.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, from)
		go func() {
			_, _ = to.Write(t.Input)
			_ = to.Close()
		}()
	}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, wires.Abandon())
	}
	return wires.Await(path.Base(t.Argv[0]), func() { _ = cmd.Wait() }, func() {
		if t.Kill != nil {
			t.Kill()
		}
		_ = cmd.Process.Kill()
	})
}

// Wires lead to a program that starts init.
type Wires struct {
	// These are the program's ends. Unless the link is bridged, In is all of it and Out is nil.
	In, Out, Errors *os.File

	link *link.Conn
	said chan string
}

// NewWires must be followed by Await or Abandon.
func NewWires(isBridged bool) (w *Wires, err error) {
	w = &Wires{said: make(chan string, 1)}
	var complaints, from, to *os.File
	if complaints, w.Errors, err = os.Pipe(); err != nil {
		return nil, err
	}
	go func() {
		defer complaints.Close()
		text, _ := io.ReadAll(io.LimitReader(complaints, 4096))
		w.said <- strings.Join(strings.Fields(string(text)), " ")
		_, _ = io.Copy(io.Discard, complaints)
	}()
	if !isBridged {
		var ends [2]int
		if ends, err = link.SocketPair(); err == nil {
			w.link, w.In = link.NewConn(ends[0], link.MaxToSupervisor), os.NewFile(uintptr(ends[1]), "link")
			w.link.AskForSender()
		}
	} else if w.In, to, err = os.Pipe(); err == nil {
		if from, w.Out, err = os.Pipe(); err == nil {
			w.link, err = bridge.Host(bridge.Join(from, to))
		}
	}
	if err != nil {
		_, _ = to.Close(), w.Abandon()
		return nil, err
	}
	return w, nil
}

func (w *Wires) release() { _, _, _ = w.In.Close(), w.Out.Close(), w.Errors.Close() }

// Abandon is for a program that did not start.
func (w *Wires) Abandon() error {
	if w.release(); w.link == nil {
		return nil
	}
	return w.link.Close()
}

// Await returns the init that a program has started, or what that program said. wait returns when the program has ended.
func (w *Wires) Await(name string, wait, kill func()) (*Process, error) {
	const startPatience, endPatience = 2 * time.Minute, 5 * time.Second
	w.release()
	p := &Process{Link: w.link, kill: kill}
	p.wait = func() {
		defer time.AfterFunc(endPatience, kill).Stop()
		wait()
	}
	defer time.AfterFunc(startPatience, func() { _ = w.link.Close() }).Stop()
	if w.Out == nil {
		p.Pid = w.link.Sender()
	}
	message, fds, err := w.link.Receive()
	if link.CloseAll(fds); err == nil && message.Kind == link.Ready && message.Text == link.Version() {
		return p, nil
	}
	if p.End(); err == nil {
		return nil, fmt.Errorf("%s started Cordon %.50s as init, and this is %s; use one version for both", name, message.Text, link.Version())
	}
	var said string
	select {
	case said = <-w.said:
	case <-time.After(time.Second):
	}
	return nil, errors.New(cmp.Or(said, name+" ended, or hung, and did not say why"))
}
