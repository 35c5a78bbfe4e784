package gateway

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// ParentProxy is the way out of a company's network, where the host itself cannot reach the outside. It only carries
// connections: the gateway judges each target before it calls Dial.
type ParentProxy interface {
	// Covers reports whether the host's settings send connections to target through a proxy.
	Covers(target policy.Target) bool
	// Dial connects to a target that the proxy covers.
	Dial(ctx context.Context, target policy.Target) (net.Conn, error)
}

// usesParentProxy is false for a target whose address the policy itself gives.
func (g *Gateway) usesParentProxy(target policy.Target) bool {
	if _, isRedirected := g.Policy.Redirect(target); isRedirected || g.IsHostPort(target) {
		return false
	}
	return g.parent != nil && g.parent.Covers(target)
}

// privateZones are top-level domains that only private networks use.
var privateZones = []string{
	"localhost", "localdomain", "local", "internal", "intranet", "corp", "home", "lan", "arpa", "svc",
}

// checkAheadOfProxy judges a target's addresses as far as the host can know them. The proxy gets the name, which its
// own rules need, and may then pick any address, so every address must pass.
func (g *Gateway) checkAheadOfProxy(ctx context.Context, target policy.Target, basis Basis) error {
	const lookupTimeout = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	unresolvable := &g.unresolvable
	if !unresolvable.has(target) {
		found, err := g.resolve(ctx, target)
		if err == nil {
			_, private, err := g.splitPrivate(target, found.addresses, basis)
			if err == nil && len(private) > 0 {
				err = g.blockPrivate(target, private[0])
			}
			return err
		}
		unresolvable.set(target, errors.Is(ctx.Err(), context.DeadlineExceeded))
	}
	// With no address to go by, a name that looks private must be listed as it is; a wildcard is not enough.
	zone := target.Name[strings.LastIndexByte(target.Name, '.')+1:]
	looksPrivate := zone == target.Name || slices.Contains(privateZones, zone)
	if !looksPrivate || g.Policy.AllowsByName(target) || basis == ByCredential {
		return nil
	}
	hint := "only the proxy can resolve it, and it is not a public name; allow it with --allow " +
		printable.ShellWord(target.Pattern())
	grant := policy.Grant{Key: policy.Allow, Value: target.Pattern(), Warning: target.Name + " is on your own network"}
	return g.blockWithGrant(target.String(), hint, grant)
}
