package supervisor

import (
	"fmt"
	"sync"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/gateway/reserved"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// network joins a sandbox to its gateway.
type network struct {
	gateway *gateway.Gateway   // nil if there are no walls
	adviser PlaceholderAdviser // may be nil
	// started is closed once the command runs, and init can be asked to dial.
	started chan struct{}
	// dialling is held from a Dial message until its answer arrives on dialled.
	dialling sync.Mutex
	dialled  chan []int
}

// ClientOptions returns the options for making requests from the host under a config's network rules.
func (sup *Supervisor) ClientOptions(c *config.Config) (gateway.Options, error) {
	if c.Presets == nil {
		c = sup.withPresets(c)
	}
	if err := c.Policy.CheckExpanded(); err != nil {
		return gateway.Options{}, err
	}
	for _, entry := range c.Policy.Entries(policy.Deny) {
		if err := checkDenial(entry); err != nil {
			return gateway.Options{}, err
		}
	}
	options, err := sup.gatewayOptions(c)
	// A client's errors say all that these two would.
	options.Blocked = func(*gateway.BlockedError) {}
	options.Warn = func(string) {}
	return options, err
}

func (sup *Supervisor) gatewayOptions(c *config.Config) (gateway.Options, error) {
	roots, err := c.Roots()
	isReserved := func(port uint16) bool { return reserved.Has(c.Host.StateDir(), port) }
	return gateway.Options{
		Policy: c.Policy, Getenv: c.Host.Getenv, NewParentProxy: sup.NewParentProxy, Roots: roots,
		IsReserved: isReserved,
	}, err
}

// openNetwork makes the gateway, and listens on the host's ports that the policy publishes.
func (s *Sandbox) openNetwork() error {
	if !s.isWalled() {
		return nil
	}
	options, err := s.supervisor.gatewayOptions(s.secrets.Config)
	if err != nil {
		return err
	}
	options.Intercept = s.secrets.Intercept
	options.Blocked = func(blocked *gateway.BlockedError) { s.blocks.Add(BlockOf(blocked)) }
	options.Warn = s.warn
	options.Noted = s.noteConnection
	if signing := s.plan.Signing(); signing != nil && s.supervisor.NewSigner != nil {
		options.Sign = s.supervisor.NewSigner(SignerOptions{s.Config(), signing, s.noteSignature, s.warn})
	}
	if s.attendant != nil {
		options.Hook = s.attendant.ServeHook
	}
	var adviser PlaceholderAdviser
	if s.secrets.NewAdviser != nil {
		adviser = s.secrets.NewAdviser(s, s.warn)
		options.Requested = adviser.Requested
		adviser.Started()
	}
	opened, err := gateway.New(options)
	if err != nil {
		return err
	}
	s.network = network{gateway: opened, adviser: adviser, started: make(chan struct{}), dialled: make(chan []int, 1)}
	if s.shape.Unmounted {
		return nil // the command's servers are on the host's loopback already
	}
	for _, port := range s.Config().Policy.Ports(policy.Publish) {
		if err := opened.Publish(port, s.dialInside); err != nil {
			return fmt.Errorf("cannot publish: %w", err)
		}
	}
	return nil
}

func (s *Sandbox) noteConnection(connection gateway.Connection) {
	s.record.NoteConnection(journal.Connection(connection))
	if s.network.adviser != nil {
		s.network.adviser.Connected(connection)
	}
	if s.Observer != nil {
		s.Observer.Connected(connection)
	}
}

func (s *Sandbox) noteSignature(signature journal.Signature) {
	s.record.NoteSignature(signature)
	if s.Observer != nil {
		s.Observer.Signed(signature)
	}
}

// takeSocket gives the gateway the socket in a Listening or Accepted message. It reports whether it did.
func (n *network) takeSocket(message *link.Message, fds []int) bool {
	if n.gateway == nil || len(fds) != 1 {
		return false
	}
	port := uint16(message.Number)
	isNameServer := message.Text == link.Datagrams
	switch {
	case message.Kind == link.Accepted && isNameServer:
		n.gateway.ServeNameClient(fds[0])
	case message.Kind == link.Accepted:
		n.gateway.ServeClient(fds[0], port)
	case message.Kind == link.Listening && isNameServer:
		n.gateway.ServeNames(fds[0])
	case message.Kind == link.Listening:
		n.gateway.Serve(fds[0], port)
	default:
		return false
	}
	return true
}

// dialInside has init connect to one of the command's servers.
func (s *Sandbox) dialInside(port uint16) (fd int, ok bool) {
	select {
	case <-s.network.started:
	case <-s.ctx.Done():
		return -1, false
	}
	s.network.dialling.Lock()
	defer s.network.dialling.Unlock()
	if s.Send(&link.Message{Kind: link.Dial, Number: int64(port)}) != nil {
		return -1, false
	}
	var fds []int
	select {
	case fds = <-s.network.dialled:
	case <-s.ctx.Done():
		if len(s.network.dialled) > 0 {
			fds = <-s.network.dialled // the server has spoken first, and ended
		}
	}
	if len(fds) == 1 {
		return fds[0], true
	}
	link.CloseAll(fds)
	return -1, false
}

// takeDialled takes over the descriptors of a Dialled message.
func (n *network) takeDialled(fds []int) {
	select {
	case n.dialled <- fds:
	default:
		link.CloseAll(fds)
	}
}

// ExplainExit warns of what the gateway kept from a command that failed, such as releases under the cooldown.
func (s *Sandbox) ExplainExit(status int, warn func(string)) {
	if s.network.gateway == nil {
		return
	}
	if hint := s.network.gateway.TakeFailureHint(); hint != "" && status != 0 {
		warn(hint)
	}
	if s.network.adviser != nil && status != 0 {
		s.network.adviser.Failed(s.request.Argv, warn)
	}
}

// close ends the gateway, and returns the connections that it carried.
func (n *network) close() []gateway.Connection {
	if n.gateway == nil {
		return nil
	}
	connections := n.gateway.Close()
	if len(n.dialled) > 0 {
		link.CloseAll(<-n.dialled)
	}
	return connections
}
