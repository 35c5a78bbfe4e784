package warm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Verb is the hidden command that must lead to Serve.
const Verb = "keep-warm"

// DefaultIdle is how long a sandbox lasts with no command.
const DefaultIdle = 30 * time.Minute

// Spec is everything that a named sandbox's policy is loaded from, anew for each command. It may hold secrets, so it
// is never stored.
type Spec struct {
	Host config.Host
	// Sources names the workspace by its real path.
	Sources config.Sources
	Idle    time.Duration
}

// load takes the features that did not survive the Spec's encoding. Its errors are *supervisor.Failure.
func (s Spec) load(features config.Features) (*config.Config, error) {
	s.Sources.Features = features
	c, err := s.Sources.Load(s.Host)
	if err == nil && c.Workspace != s.Sources.Workspace {
		err = fmt.Errorf("the workspace %s now leads to %s; start the sandbox anew", s.Sources.Workspace, c.Workspace)
	}
	if err != nil {
		return nil, &supervisor.Failure{Status: supervisor.BadConfig, Err: err}
	}
	return c, nil
}

// startReply is the only thing that a sandbox's process writes to its standard output.
type startReply struct {
	Warnings []string
	Status   int
	Error    string
	Exists   bool
}

// Start starts a process that keeps a sandbox under a name, and returns once the sandbox is up.
func Start(name string, spec Spec) (warnings []string, err error) {
	input, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{
		Path: initproc.Running(), Args: []string{"cordon", Verb, name, detach}, Dir: "/",
		Stdin: bytes.NewReader(input), SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	output, err := cmd.Output()
	var reply startReply
	switch {
	case json.Unmarshal(output, &reply) != nil:
		return nil, errors.Join(errors.New("the sandbox's process ended as it started"), err)
	case reply.Exists:
		return nil, nameError(name, ErrExists)
	case reply.Error != "":
		return reply.Warnings, &supervisor.Failure{Status: reply.Status, Err: errors.New(reply.Error)}
	}
	return reply.Warnings, nil
}

// Client reaches one named sandbox.
type Client struct {
	Record
	store Store
}

// Find returns a client for a sandbox that is up.
func (s Store) Find(name string) (*Client, error) {
	record, err := s.find(name)
	if errors.Is(err, ErrAbsent) {
		_, _ = s.List() // this removes what a crashed sandbox has left
	}
	if err != nil {
		return nil, err
	}
	if record.Build != buildID() {
		return nil, nameError(name, ErrOutdated)
	}
	return &Client{record, s}, nil
}

func (c *Client) dial() (conn *link.Conn, err error) {
	err = c.store.atSocket(c.Name, func(address *net.UnixAddr) error {
		socket, err := net.DialUnix("unix", nil, address)
		if err == nil {
			conn, err = linkOver(socket, isSameUser)
		}
		return err
	})
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, nameError(c.Name, ErrAbsent)
	}
	if err != nil {
		return nil, nameError(c.Name, fmt.Errorf("cannot be reached: %w", err))
	}
	return conn, nil
}

// Run runs a command to its end. If the warm sandbox cannot take it, it gets a run of its own, under the same policy.
func (c *Client) Run(sup *supervisor.Supervisor, request supervisor.Request) (supervisor.Result, error) {
	result, err := c.RunWarm(request)
	if !errors.Is(err, ErrCold) {
		return result, err
	}
	spec, err := c.fetchSpec()
	if err != nil {
		return result, err
	}
	if request.Config, err = spec.load(sup.ConfigFeatures); err != nil {
		return result, err
	}
	request.Ambient = supervisor.AmbientIn(os.Environ())
	return sup.Complete(request)
}

// RunWarm is like Run, but leaves ErrCold to its caller.
func (c *Client) RunWarm(request supervisor.Request) (supervisor.Result, error) {
	conn, err := c.dial()
	if err != nil {
		return supervisor.Result{}, err
	}
	defer conn.Close()
	request.Ambient = supervisor.AmbientIn(os.Environ())
	process, err := Follow(request, conn)
	if err != nil {
		return supervisor.Result{}, err
	}
	return process.Wait(), nil
}

func (c *Client) fetchSpec() (spec Spec, err error) {
	conn, err := c.dial()
	if err != nil {
		return spec, err
	}
	defer conn.Close()
	if err := conn.Send(&link.Message{Kind: link.Notice}); err != nil {
		return spec, err
	}
	answer, _, err := conn.Receive()
	if err != nil {
		return spec, err
	}
	err = json.Unmarshal([]byte(answer.Text), &spec)
	return spec, err
}

// Close ends a sandbox that works on copies, and waits for its last changes. It fails if they did not come back.
// Store.Stop must follow, which ends any other sandbox, and one that does not answer.
func (c *Client) Close(warn func(string)) (lost error) {
	const patience, longestCopy = 2 * time.Second, 10 * time.Minute
	conn, err := c.dial()
	if err != nil {
		return nil //nolint:nilerr // Stop says what is wrong
	}
	defer conn.Close()
	timer := time.AfterFunc(patience, func() { _ = conn.Close() })
	defer timer.Stop()
	_ = conn.Send(&link.Message{Kind: link.Dismiss})
	for {
		message, _, err := conn.Receive()
		if err != nil {
			return lost
		}
		timer.Reset(longestCopy)
		switch message.Kind {
		case link.Notice:
			warn(message.Text)
		case link.Failed:
			lost = errors.New(message.Text)
		default:
		}
	}
}
