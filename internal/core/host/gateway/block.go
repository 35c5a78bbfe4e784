package gateway

import (
	"errors"
	"net/netip"
	"strconv"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// BlockedError is a block. The user and the client are given the same words.
type BlockedError struct {
	Category, What, Hint string
	// Grant is the setting that would allow it, if there is one.
	Grant policy.Grant
}

func (b *BlockedError) Error() string {
	return "blocked: " + b.Category + ": " + b.What + " (" + b.Hint + ")"
}

// IsBlocked reports whether err is a *BlockedError.
func IsBlocked(err error) bool {
	_, is := errors.AsType[*BlockedError](err)
	return is
}

// maxQuoted is the most characters of a client's text that a block repeats.
const maxQuoted = 100

// Block reports a network block that no single setting would lift, and returns it.
func (g *Gateway) Block(what, hint string) error { return g.blockWithGrant(what, hint, policy.Grant{}) }

func (g *Gateway) blockWithGrant(what, hint string, grant policy.Grant) error {
	block := &BlockedError{Category: "network", What: what, Hint: hint, Grant: grant}
	g.Blocked(block)
	return block
}

func (g *Gateway) reportLimit(what, hint string) {
	g.Blocked(&BlockedError{Category: "limit", What: what, Hint: hint})
}

// blockSpelling is for text that is no host name, so that no policy could allow it.
func (g *Gateway) blockSpelling(text string) error {
	text = printable.Short(text, maxQuoted)
	g.log.add(Connection{Host: text, Verdict: Blocked})
	return g.Block(text, "not a valid host name and port")
}

func (g *Gateway) blockTarget(target policy.Target) error {
	hint, grant := g.howToAllow(target)
	return g.blockWithGrant(target.String(), hint, grant)
}

// Refusal returns the block that a connection to a target would get, and reports nothing.
func (g *Gateway) Refusal(target policy.Target) *BlockedError {
	hint, grant := g.howToAllow(target)
	return &BlockedError{Category: "network", What: target.String(), Hint: hint, Grant: grant}
}

func (g *Gateway) blockPrivate(target policy.Target, addr netip.Addr) error {
	prefix := netip.PrefixFrom(addr, addr.BitLen()).String()
	hint := "it leads to " + addr.String() + ", which is not public; allow that with --private " + prefix
	warning := target.String() + " leads to your own machine or network"
	return g.blockWithGrant(target.String(), hint, policy.Grant{Key: policy.Private, Value: prefix, Warning: warning})
}

func (g *Gateway) howToAllow(target policy.Target) (hint string, grant policy.Grant) {
	if denial, denied := g.Policy.Denies(target); denied {
		return printable.Denial(denial.Text, denial.Origin), grant
	}
	// Where offline is only a default of the shell, a grant turns it off, so the user has nothing to drop.
	grantEndsOffline := g.Policy.Origin(policy.Offline) == policy.ShellOrigin
	if g.Policy.Allows(target) && !grantEndsOffline {
		return g.offlineHint(), grant
	}
	hint = "allow it with --allow " + printable.ShellWord(target.Pattern())
	grant = policy.Grant{Key: policy.Allow, Value: target.Pattern()}
	if target.IsLocalhost() {
		port := strconv.Itoa(int(target.Port))
		hint = "allow it with --host-port " + port
		grant = policy.Grant{Key: policy.HostPorts, Value: port, Warning: "this is a server on your own machine"}
	}
	if g.Policy.On(policy.Offline) && !grantEndsOffline {
		hint = g.offlineHint() + " and " + hint
	}
	if g.interceptor != nil && g.interceptor.HintFor(target) != "" {
		hint = g.interceptor.HintFor(target) + "; for any other use, " + hint
	}
	return hint, grant
}

func (g *Gateway) offlineHint() string {
	return "the run is offline; drop " + g.Policy.Origin(policy.Offline)
}
