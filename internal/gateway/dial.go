package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/cordon/cordon/internal/policy"
	"github.com/cordon/cordon/internal/printable"
)

// Every client goes through the same steps: admit normalises and matches the
// name, and dial resolves it once, checks the addresses, and connects to those.

// refusal is a block, in the words that the client gets too.
type refusal struct{ what, hint string }

func (r *refusal) Error() string { return "blocked: network: " + r.what + " (" + r.hint + ")" }

func (g *Gateway) refuse(what, hint string) error {
	g.blocked(what, hint)
	return &refusal{what, hint}
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*refusal](err)
	return refused
}

func (g *Gateway) admit(host, port string) (policy.Target, error) {
	number, portErr := strconv.ParseUint(port, 10, 16)
	target, err := policy.ParseTarget(host, uint16(number))
	if err != nil || portErr != nil || number == 0 {
		return target, g.refuse(printable.Short(host+":"+port, 100), "not a valid host name and port")
	}
	if g.policy.Reaches(target) {
		return target, nil
	}
	hint := "allow it with --allow " + printable.ShellWord(target.Pattern())
	if denial, denied := g.policy.Denies(target); denied {
		hint = deniedBy(denial)
	} else if g.policy.Allows(target) {
		hint = "the run is offline; drop " + g.policy.Origin(policy.Offline)
	} else if g.policy.On(policy.Offline) {
		hint = "the run is offline; drop " + g.policy.Origin(policy.Offline) + " and " + hint
	}
	return target, g.refuse(target.String(), hint)
}

func deniedBy(denial policy.Entry) string {
	return "denied; remove " + printable.ShellWord(denial.Text) + " from " + denial.Origin
}

func (g *Gateway) dial(ctx context.Context, target policy.Target) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	addresses, err := g.addresses(ctx, target)
	if err != nil {
		return nil, err
	}
	return dialFirst(ctx, addresses)
}

// addresses returns where an admitted target may be dialled.
func (g *Gateway) addresses(ctx context.Context, target policy.Target) ([]netip.AddrPort, error) {
	if chosen, ok := g.policy.Redirect(target); ok {
		return []netip.AddrPort{chosen}, g.checkDenied(target, chosen)
	}
	found := []netip.Addr{target.Addr}
	if !target.Addr.IsValid() {
		var err error
		if found, err = g.lookup(ctx, "ip", target.Name); err != nil {
			return nil, err
		}
	}
	own, err := ownAddresses()
	if err != nil {
		return nil, err
	}
	var usable []netip.AddrPort
	for _, addr := range found {
		addr = addr.Unmap().WithZone("")
		if g.policy.OpensPrivate(addr) || (isPublic(addr) && !slices.Contains(own, embeddedIPv4(addr))) {
			usable = append(usable, netip.AddrPortFrom(addr, target.Port))
		}
	}
	if len(usable) == 0 && len(found) > 0 {
		first := found[0].Unmap().WithZone("")
		return nil, g.refuse(target.String(), "it leads to "+first.String()+", which is not public; allow that with --private "+netip.PrefixFrom(first, first.BitLen()).String())
	}
	for _, address := range usable {
		if err := g.checkDenied(target, address); err != nil {
			return nil, err
		}
	}
	return usable, nil
}

// checkDenied keeps an allowed name from leading to an address in network.deny.
func (g *Gateway) checkDenied(target policy.Target, address netip.AddrPort) error {
	for _, addr := range []netip.Addr{address.Addr(), embeddedIPv4(address.Addr())} {
		if denial, denied := g.policy.Denies(policy.Target{Addr: addr, Port: address.Port()}); denied {
			return g.refuse(target.String(), deniedBy(denial))
		}
	}
	return nil
}

// dialFirst tries the addresses in turn, and starts on the next if one is
// slow: a host with broken IPv6 must not hold up every connection.
func dialFirst(ctx context.Context, addresses []netip.AddrPort) (net.Conn, error) {
	const headStart = 300 * time.Millisecond
	type attempt struct {
		conn net.Conn
		err  error
	}
	attempts, settled := make(chan attempt), make(chan struct{})
	defer close(settled)
	err := errors.New("the name has no address")
	for pending := 0; len(addresses) > 0 || pending > 0; {
		var next <-chan time.Time
		if len(addresses) > 0 {
			go func(address netip.AddrPort) {
				conn, err := new(net.Dialer).DialContext(ctx, "tcp", address.String())
				select {
				case attempts <- attempt{conn, err}:
				case <-settled:
					if err == nil {
						_ = conn.Close()
					}
				}
			}(addresses[0])
			addresses, pending, next = addresses[1:], pending+1, time.After(headStart)
		}
		select {
		case done := <-attempts:
			if pending, err = pending-1, done.err; err == nil {
				return done.conn, nil
			}
		case <-next:
		}
	}
	return nil, err
}
