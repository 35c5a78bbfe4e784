package gateway

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strconv"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// Refusal is a block, in the words that the client gets too.
type Refusal struct {
	Category, What, Hint string
	Grant                policy.Grant
}

func (r *Refusal) Error() string {
	return "blocked: " + r.Category + ": " + r.What + " (" + r.Hint + ")"
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[*Refusal](err)
	return refused
}

func (g *Gateway) refuse(what, hint string, grant policy.Grant) error {
	refusal := &Refusal{"network", what, hint, grant}
	g.Blocked(refusal)
	return refusal
}

const longestQuote = 100

// refuseSpelling is for a host that no policy could allow.
func (g *Gateway) refuseSpelling(text string) error {
	text = printable.Short(text, longestQuote)
	g.ledger.add(Connection{Host: text, Verdict: Blocked})
	return g.refuse(text, "not a valid host name and port", policy.Grant{})
}

// admit takes a host as a client spelled it.
func (g *Gateway) admit(host string, port uint16) (policy.Target, error) {
	target, err := policy.ParseTarget(host, port)
	if err != nil || port == 0 {
		return target, g.refuseSpelling(host + ":" + strconv.Itoa(int(port)))
	}
	return g.admitTarget(target)
}

// admitAuthority takes HOST or HOST:PORT.
func (g *Gateway) admitAuthority(text string, defaultPort uint16) (policy.Target, error) {
	target, err := policy.ParseAuthority(text, defaultPort)
	if err != nil {
		return target, g.refuseSpelling(text)
	}
	return g.admitTarget(target)
}

func (g *Gateway) admitTarget(target policy.Target) (policy.Target, error) {
	if name, found := g.names.nameAt(target.Addr); found {
		target = policy.Target{Name: name, Port: target.Port}
	}
	if g.isHostPort(target) || g.Policy.Reaches(target) {
		return target, nil
	}
	g.ledger.add(Connection{Host: target.Name, Port: target.Port, Verdict: Blocked})
	hint, grant := g.howToReach(target)
	return target, g.refuse(target.String(), hint, grant)
}

func (g *Gateway) isHostPort(target policy.Target) bool {
	return target.IsLocalhost() && slices.Contains(g.hostPorts, target.Port)
}

func (g *Gateway) howToReach(target policy.Target) (hint string, grant policy.Grant) {
	if denial, denied := g.Policy.Denies(target); denied {
		return printable.Denial(denial.Text, denial.Origin), grant
	}
	offline := "the run is offline; drop " + g.Policy.Origin(policy.Offline)
	isLifted := g.Policy.Origin(policy.Offline) == policy.ShellOrigin
	if g.Policy.Allows(target) && !isLifted {
		return offline, grant
	}
	hint, grant = "allow it with --allow "+printable.ShellWord(target.Pattern()), policy.Grant{Key: policy.Allow, Value: target.Pattern()}
	if port := strconv.Itoa(int(target.Port)); target.IsLocalhost() {
		hint, grant = "allow it with --host-port "+port, policy.Grant{Key: policy.HostPorts, Value: port, Warning: "this is a server on your own machine"}
	}
	if g.Policy.On(policy.Offline) && !isLifted {
		hint = offline + " and " + hint
	}
	return hint, grant
}

func (g *Gateway) refusePrivate(target policy.Target, addr netip.Addr) error {
	prefix := netip.PrefixFrom(addr, addr.BitLen()).String()
	return g.refuse(target.String(), "it leads to "+addr.String()+", which is not public; allow that with --private "+prefix,
		policy.Grant{Key: policy.Private, Value: prefix, Warning: target.String() + " leads to your own machine or network"})
}

// checkName judges a name that a client gives the server, in the place that source describes.
func (g *Gateway) checkName(target policy.Target, given policy.Target, spelling, source string) error {
	// A client may connect by address to a name that it could have asked for.
	given.Port = target.Port
	if given.Name != "" && (given.Name == target.Name || (target.Addr.IsValid() && g.Policy.Reaches(given) && !g.Policy.HasRules(given) && !g.Cooldown.Covers(given))) {
		return nil
	}
	spelling = printable.Short(spelling, longestQuote)
	g.ledger.add(Connection{Host: cmp.Or(given.Name, spelling), Port: target.Port, Verdict: Blocked})
	return g.refuse(spelling+" on a connection to "+target.String(),
		"the "+source+" must be the host that is connected to; no flag allows another", policy.Grant{})
}

func (g *Gateway) checkAuthority(target policy.Target, text, source string) error {
	given, _ := policy.ParseAuthority(text, target.Port)
	return g.checkName(target, given, text, source)
}
