package seatbelt

import (
	_ "embed" // for the base rules
	"fmt"
	"strconv"

	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

//go:embed base.sb
var baseRules string

// run is what a profile must know beside the plan.
type run struct {
	tag string
	// self is Cordon's own program, which takes the last step to the command from inside.
	self string
	// reached are the ports of localhost to connect to, and served those to listen on too.
	reached, served []uint16
}

// dataVolume holds a second path to most files. The kernel judges a file by its usual path, never by this one.
const dataVolume = "/System/Volumes/Data"

// maxArguments leaves room within the 1 MiB that macOS gives a program's arguments.
const maxArguments = 768 << 10

// compile returns sandbox-exec's arguments for a plan.
func compile(plan *layout.Plan, r run) ([]string, error) {
	p := &profile{tag: r.tag, names: map[string]string{}}
	places := placesOf(plan, r.self)
	p.addPlaces(places)
	guarded := newProtection(p, plan)
	guarded.addWrites()
	// The remaining rules name single operations, so they must follow those for whole families.
	guarded.addEntries()
	p.addAncestors(plan, places)
	p.addNetwork(plan, r)
	for _, value := range p.values {
		if value != dataVolume && paths.Within(value, dataVolume) {
			const format = "a rule for %s cannot be enforced, as macOS knows that place by another path; leave out %s"
			return nil, fmt.Errorf(format, value, dataVolume)
		}
	}
	arguments, size := p.arguments(), 0
	for _, argument := range arguments {
		const pointerAndNUL = 9
		size += len(argument) + pointerAndNUL
	}
	if size > maxArguments {
		return nil, fmt.Errorf("rules for %d paths cannot be enforced, as sandbox-exec takes only so many arguments; "+
			"name their folders instead", len(p.values))
	}
	return arguments, nil
}

// addNetwork opens single ports, as the loopback is the host's and Seatbelt cannot tell whose server is on a port. Nor
// can it tell whose a Unix socket is, so the command's own sockets must lie in its own folders.
func (p *profile) addNetwork(plan *layout.Plan, r run) {
	at := func(end string, port uint16) filter {
		return filter("(" + end + ` tcp "localhost:` + strconv.Itoa(int(port)) + `")`)
	}
	for _, port := range r.reached {
		p.allow("network-outbound", at("remote", port))
	}
	for _, port := range r.served {
		p.allow("network-outbound", at("remote", port))
		p.allow("network-bind network-inbound", at("local", port))
	}
	for _, m := range plan.Walls.Mounts {
		if m.Flags&link.Socket != 0 {
			p.allow("network-outbound", p.literal(m.Path))
		}
	}
	for _, own := range pathsOf(plan, link.Scratch) {
		p.allow("network-outbound network-bind network-inbound", p.subpath(own))
	}
}

func pathsOf(plan *layout.Plan, kind link.RuleKind) (names []string) {
	for _, rule := range plan.Rules {
		if rule.Kind == kind {
			names = append(names, rule.Path)
		}
	}
	return names
}
