package supervisor

import (
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/gateway/reserved"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/cooldown"
)

// network joins a run to its gateway.
type network struct {
	gateway *gateway.Gateway // nil where there are no walls
	// dialling is held from a Dial until its answer.
	dialling sync.Mutex
	started  chan struct{}
	dialled  chan []int
}

// NewClient returns what makes requests from the host under a config's network rules.
func (sup *Supervisor) NewClient(c *config.Config) (*gateway.Client, error) {
	if c.Presets == nil {
		c = c.WithPresets()
	}
	for _, entry := range c.Policy.Entries(policy.Deny) {
		if err := checkRestriction(entry); err != nil {
			return nil, err
		}
	}
	options, err := gatewayOptions(c)
	options.Blocked, options.Warn = func(*gateway.Refusal) {}, func(string) {} // its errors say both
	return gateway.NewClient(options), err
}

func gatewayOptions(c *config.Config) (gateway.Options, error) {
	roots, err := c.Roots()
	isReserved := func(port uint16) bool { return reserved.Has(c.Host.StateDir(), port) }
	return gateway.Options{Policy: c.Policy, Getenv: c.Host.Getenv, Roots: roots, IsReserved: isReserved, Cooldown: cooldown.New(c.Policy, c.Mirrors)}, err
}

func (r *Run) openNetwork() error {
	if !r.walled() {
		return nil
	}
	options, err := gatewayOptions(r.vault.Config)
	if err != nil {
		return err
	}
	options.Credentials, options.Authority = r.vault.Credentials, r.vault.Authority
	options.Blocked, options.Warn = func(refusal *gateway.Refusal) { r.blocks.add(Block(*refusal)) }, r.warn
	options.Noted = func(connection gateway.Connection) {
		if r.record.NoteConnection(journal.Connection(connection)); r.calls != nil {
			r.calls.connection(connection)
		}
	}
	r.network = network{gateway: gateway.New(options), started: make(chan struct{}), dialled: make(chan []int, 1)}
	if r.traits.Unmounted {
		return nil // its servers are on the host's loopback already
	}
	for _, port := range r.Config.Policy.Ports(policy.Publish) {
		if err := r.network.gateway.Publish(port, r.dialInside); err != nil {
			return fmt.Errorf("cannot publish: %w", err)
		}
	}
	return nil
}

// take reports whether a message hands the gateway a socket, which it then has taken over.
func (n *network) take(message *link.Message, fds []int) bool {
	if n.gateway == nil || len(fds) != 1 {
		return false
	}
	switch port, isNames := uint16(message.Number), message.Text == link.Datagrams; {
	case message.Kind == link.Accepted && isNames:
		n.gateway.ServeNameClient(fds[0])
	case message.Kind == link.Accepted:
		n.gateway.ServeClient(fds[0], port)
	case message.Kind != link.Listening:
		return false
	case isNames:
		n.gateway.ServeNames(fds[0])
	default:
		n.gateway.Serve(fds[0], port)
	}
	return true
}

// dialInside has init connect to one of the command's servers.
func (r *Run) dialInside(port uint16) (fd int, ok bool) {
	select {
	case <-r.network.started:
	case <-r.ctx.Done():
		return -1, false
	}
	r.network.dialling.Lock()
	defer r.network.dialling.Unlock()
	if r.init.Link.Send(&link.Message{Kind: link.Dial, Number: int64(port)}) != nil {
		return -1, false
	}
	select {
	case fds := <-r.network.dialled:
		if len(fds) == 1 {
			return fds[0], true
		}
		link.CloseAll(fds)
	case <-r.ctx.Done():
	}
	return -1, false
}

// answered takes over the descriptors of a Dialled message.
func (n *network) answered(fds []int) {
	select {
	case n.dialled <- fds:
	default:
		link.CloseAll(fds)
	}
}

// explainFailure names the releases that a failed command may have missed.
func (n *network) explainFailure(status int, warn func(string)) {
	if n.gateway != nil {
		if hidden := n.gateway.Cooldown.TakeHidden(); hidden != "" && status != 0 {
			warn(hidden)
		}
	}
}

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

// routineSockets are tried by C libraries and desktop programs, which do well without.
var routineSockets = []string{"/run/nscd", "/run/systemd", "/run/dbus", "/run/avahi-daemon", "/run/samba", "/run/uuidd", "/var/lib/sss", "/dev/log"}

func isRoutineSocket(name string) bool {
	return slices.ContainsFunc(routineSockets, func(dir string) bool { return paths.Within(name, dir) })
}

func (r *Run) blockSocket(name string) {
	place := hostfs.Resolve(name)
	if place.Mode&fs.ModeSocket == 0 || isRoutineSocket(place.Path) {
		return
	}
	p := r.Config.Policy
	grant := policy.Grant{Key: policy.Sockets, Value: paths.Spell(place.Path, r.Config.Workspace), Warning: "the server at " + place.Path + " acts outside the sandbox"}
	block := Block{"socket", name, "allow it with --socket " + printable.ShellWord(grant.Value), grant}
	if hint := r.plan.Hiding(place.Path); hint != "" {
		block.Hint, block.Grant = hint, policy.Grant{}
	} else if p.On(policy.Offline) && p.Origin(policy.Offline) != policy.ShellOrigin {
		block.Hint = "the run is offline; drop " + p.Origin(policy.Offline) + " and " + block.Hint
	}
	r.blocks.add(block)
}

func (r *Run) blockDatagrams(name string) {
	if !isRoutineSocket(hostfs.Resolve(name).Path) {
		r.blocks.add(Block{Category: "socket", What: name, Hint: "this kernel cannot confine a Unix datagram socket; use a stream socket, or a kernel with Landlock ABI 9"})
	}
}
