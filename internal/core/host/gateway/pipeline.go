package gateway

// Every outgoing connection takes the same five steps, whichever protocol asked for it:
//
//  1. Normalise the client's spelling into a policy.Target. Nothing parses the name again, so the name that is checked
//     is the name that is dialled.
//  2. Match the target against the policy.
//  3. Resolve the name, once.
//  4. Check the addresses.
//  5. Dial one of the addresses that passed.
//
// The Admit functions take step 1. They also try step 2, so that a client is refused before any other work is done for
// it. judgeAndDial takes steps 2 to 5, and is the only way to a server.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// Basis says what entitles a connection to its target.
type Basis uint8

const (
	// ByPolicy is for a target that the command chose. The policy must allow it.
	ByPolicy Basis = iota
	// ByCredential is for a server that a credential names: a database, or where a token is renewed. The user chose
	// it, so it needs no grant, and it may be on the user's own machine or network. network.deny and offline still
	// apply.
	ByCredential
)

// judgeAndDial is where a connection is judged. If the policy refuses it, the error is a *BlockedError.
func (g *Gateway) judgeAndDial(ctx context.Context, target policy.Target, basis Basis) (net.Conn, error) {
	if err := g.match(target, basis); err != nil {
		return nil, err
	}
	if g.usesParentProxy(target) {
		// The company's proxy resolves and dials, so steps 3 and 4 can only be taken ahead of it.
		if err := g.checkAheadOfProxy(ctx, target, basis); err != nil {
			return nil, err
		}
		return g.parent.Dial(ctx, target)
	}
	found, err := g.resolve(ctx, target)
	if err != nil {
		return nil, err
	}
	addresses, err := g.checkAddresses(target, found, basis)
	if err != nil {
		return nil, err
	}
	return dialFirst(ctx, addresses)
}

// Dial judges a target and connects to it, within DialTimeout.
func (g *Gateway) Dial(ctx context.Context, target policy.Target, basis Basis) (net.Conn, error) {
	limited, cancel := context.WithTimeout(ctx, DialTimeout)
	defer cancel()
	conn, err := g.judgeAndDial(limited, target, basis)
	if err != nil && ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%s gave no answer in %v", target, DialTimeout)
	}
	return conn, err
}

// Step 1: normalise.

// admitHost takes a host name or address as a client spelled it.
func (g *Gateway) admitHost(host string, port uint16) (policy.Target, error) {
	target, err := policy.ParseTarget(host, port)
	if err != nil || port == 0 {
		return target, g.blockSpelling(host + ":" + strconv.Itoa(int(port)))
	}
	return g.Admit(target)
}

// AdmitAuthority takes HOST or HOST:PORT as a client spelled it.
func (g *Gateway) AdmitAuthority(text string, defaultPort uint16) (policy.Target, error) {
	target, err := policy.ParseAuthority(text, defaultPort)
	if err != nil {
		return target, g.blockSpelling(text)
	}
	return g.Admit(target)
}

// Admit turns an address that the name server gave out back into its name, and logs a target that the policy refuses.
func (g *Gateway) Admit(target policy.Target) (policy.Target, error) {
	if name, found := g.names.nameAt(target.Addr); found {
		target = policy.Target{Name: name, Port: target.Port}
	}
	if g.isAllowed(target) {
		return target, nil
	}
	g.log.add(Connection{Host: target.Name, Port: target.Port, Verdict: Blocked})
	return target, g.blockTarget(target)
}

// Step 2: match.

func (g *Gateway) match(target policy.Target, basis Basis) error {
	if basis == ByCredential {
		return g.matchDatabase(target)
	}
	if !g.isAllowed(target) {
		return g.blockTarget(target)
	}
	return nil
}

func (g *Gateway) isAllowed(target policy.Target) bool {
	return g.IsHostPort(target) || g.Policy.Reaches(target)
}

// IsHostPort reports whether target is a port of the host's loopback that network.host_ports grants.
func (g *Gateway) IsHostPort(target policy.Target) bool {
	return target.IsLocalhost() && slices.Contains(g.hostPorts, target.Port)
}

func (g *Gateway) matchDatabase(target policy.Target) error {
	if _, denied := g.Policy.Denies(target); denied {
		return g.blockTarget(target)
	}
	if g.Policy.On(policy.Offline) {
		return g.Block(target.String(), g.offlineHint())
	}
	return nil
}

// Step 3: resolve.

// resolution is the addresses that a target leads to, before they are checked.
type resolution struct {
	addresses []netip.AddrPort
	source    addressSource
}

type addressSource uint8

const (
	fromLookup   addressSource = iota // the host's resolver, or the address that the client gave
	fromHostPort                      // network.host_ports
	fromRedirect                      // network.resolve
)

func (g *Gateway) resolve(ctx context.Context, target policy.Target) (resolution, error) {
	if g.IsHostPort(target) {
		return resolution{onPort(target.Port, policy.Loopback()), fromHostPort}, nil
	}
	if address, ok := g.Policy.Redirect(target); ok {
		return resolution{[]netip.AddrPort{address}, fromRedirect}, nil
	}
	if target.Addr.IsValid() {
		return resolution{onPort(target.Port, []netip.Addr{target.Addr}), fromLookup}, nil
	}
	found, err := g.lookup(ctx, "ip", target.Name)
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		// The resolver's own error would tell the client which name servers the host uses.
		err = &net.DNSError{Err: "no such host", Name: target.Name, IsTimeout: failure.IsTimeout}
	}
	return resolution{onPort(target.Port, found), fromLookup}, err
}

func onPort(port uint16, addrs []netip.Addr) (addresses []netip.AddrPort) {
	for _, addr := range addrs {
		addresses = append(addresses, netip.AddrPortFrom(addr.Unmap().WithZone(""), port))
	}
	return addresses
}

// Step 4: check the addresses.

// checkAddresses returns the addresses that may be dialled. Those that the policy itself gave need not be public.
func (g *Gateway) checkAddresses(target policy.Target, found resolution, basis Basis) ([]netip.AddrPort, error) {
	switch found.source {
	case fromHostPort:
		return found.addresses, g.checkReserved(target, found.addresses[0])
	case fromRedirect:
		return found.addresses, g.checkDenied(target, found.addresses[0])
	}
	usable, private, err := g.splitPrivate(target, found.addresses, basis)
	if err == nil && len(usable) == 0 && len(private) > 0 {
		err = g.blockPrivate(target, private[0])
	}
	return usable, err
}

// splitPrivate separates the addresses that target may lead to from the private ones. It fails if one of the first
// kind is denied.
func (g *Gateway) splitPrivate(
	target policy.Target, found []netip.AddrPort, basis Basis,
) (usable []netip.AddrPort, private []netip.Addr, err error) {
	ownAddresses := sync.OnceValues(g.ownAddresses)
	for _, address := range found {
		addr := address.Addr()
		isUsable := g.Policy.OpensPrivate(addr) ||
			(basis == ByCredential && (addr.IsLoopback() || isLAN(addr) || isPublic(addr)))
		if !isUsable && (isPublic(addr) || (g.Policy.IsMirror(target) && isLAN(addr))) {
			// The host's own services listen on its public and LAN addresses too.
			own, err := ownAddresses()
			if err != nil {
				return nil, nil, err
			}
			isUsable = !slices.Contains(own, embeddedIPv4(addr))
		}
		if !isUsable {
			private = append(private, addr)
			continue
		}
		if err := g.checkDenied(target, address); err != nil {
			return nil, nil, err
		}
		usable = append(usable, address)
	}
	return usable, private, nil
}

// checkDenied keeps an allowed name from leading to an address in network.deny, or to Cordon's own API.
func (g *Gateway) checkDenied(target policy.Target, address netip.AddrPort) error {
	for _, addr := range []netip.Addr{address.Addr(), embeddedIPv4(address.Addr())} {
		if denial, denied := g.Policy.Denies(policy.Target{Addr: addr, Port: address.Port()}); denied {
			return g.Block(target.String(), printable.Denial(denial.Text, denial.Origin))
		}
	}
	return g.checkReserved(target, address)
}

func (g *Gateway) checkReserved(target policy.Target, address netip.AddrPort) error {
	addr := address.Addr().Unmap().WithZone("")
	isThisHost := addr.IsLoopback() || addr.IsUnspecified()
	if isThisHost && g.IsReserved != nil && g.IsReserved(address.Port()) {
		return g.Block(target.String(), "`cordon serve` listens there, and no flag allows that")
	}
	return nil
}

// Step 5 is in dial.go.
