package guard

import (
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/inside/guard/rawsocket"
	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// clues tells the supervisor of calls that may make a command fail, and that many commands also do well without.
type clues struct {
	call     *notify.Call
	reporter *reporter
	router   *router

	bound, dialled map[uint16]bool // TCP ports of the sandbox's own
}

// addClues must follow the handlers for sockets, which it wraps.
func (h *handlerList) addClues(p *parts) {
	c := &clues{call: &p.call, reporter: &p.reporter, router: &p.router}
	for _, call := range seccomp.NamespaceCalls() {
		h.add(notify.Handler{Handed: call, Serve: c.refuseNamespace})
	}
	if p.emulator == nil { // or else the loopback is the host's, and the emulator reports what it refuses
		h.watch(unix.SYS_CONNECT, c.noteConnect)
		h.watch(unix.SYS_BIND, c.noteBind)
	}
}

// watch has note see each call of that number before it is served.
func (h *handlerList) watch(number uint32, note func(*notify.Args)) {
	for i, handler := range *h {
		if handler.Call == number {
			(*h)[i].Serve = func(a *notify.Args) error {
				note(a)
				return handler.Serve(a)
			}
		}
	}
}

// refuseNamespace is a wall: a new user namespace would bring back every capability.
func (c *clues) refuseNamespace(*notify.Args) error {
	c.reporter.enqueueOnce(link.NewClue(link.RefusedNamespace, c.call.Caller.Program()))
	return unix.EPERM
}

func (c *clues) noteConnect(a *notify.Args) {
	to, err := rawsocket.ReadAddress(&c.call.Caller, a)
	server := to.Internet()
	port := server.Port()
	if err != nil || !isLocalhost(server.Addr()) || c.bound[port] || c.router.IsRouted(server) {
		return
	}
	if c.dialled[port] || c.isTCP(a, to) {
		addPort(&c.dialled, port)
		c.reporter.enqueueOnce(link.NewClue(link.DialledPort, strconv.Itoa(int(port))))
	}
}

func (c *clues) noteBind(a *notify.Args) {
	to, err := rawsocket.ReadAddress(&c.call.Caller, a)
	port := to.Internet().Port()
	if err != nil || port == 0 || c.bound[port] || !c.isTCP(a, to) {
		return
	}
	addPort(&c.bound, port)
	if c.dialled[port] {
		c.reporter.enqueueOnce(link.NewClue(link.ServedPort, strconv.Itoa(int(port))))
	}
}

func (c *clues) isTCP(a *notify.Args, to rawsocket.Address) bool {
	socket, err := c.call.File(a.Int(0))
	return err == nil && isTCP(socket, to.Family())
}

// isLocalhost is true for the addresses at which an allowed port of the host's is reached.
func isLocalhost(addr netip.Addr) bool {
	return addr == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || addr == netip.IPv6Loopback() || addr.IsUnspecified()
}

func addPort(ports *map[uint16]bool, port uint16) {
	if *ports == nil {
		*ports = map[uint16]bool{}
	}
	(*ports)[port] = true
}
