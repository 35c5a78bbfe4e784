package policy

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Policy is the merged result of some layers. Its methods never change it.
type Policy struct {
	entries  [numKeys][]Entry
	warnings []string
	hint     string
}

const defaultOrigin = "default"

// ShellOrigin is the origin of the defaults for `cordon shell`. Any network grant lifts them.
const ShellOrigin = "cordon shell"

// Defaults returns the built-in policy.
func Defaults() *Policy {
	var p Policy
	for key := range numKeys {
		if text := specs[key].byDefault; text != "" {
			entry := Entry{Key: key, Text: text, Origin: defaultOrigin, implied: true}
			entry.value, _ = parseValue(Base{}, entry)
			p.entries[key] = []Entry{entry}
		}
	}
	return &p
}

// SameSettings reports whether two policies have the same settings, whichever files and lines those came from.
func (p *Policy) SameSettings(other *Policy) bool {
	isSame := func(a, b Entry) bool {
		a.Origin = b.Origin
		if a.Key != Backend { // there it matters who chose the value; see WantsStrongest
			a.implied = b.implied
		}
		return reflect.DeepEqual(a, b)
	}
	for key := range numKeys {
		if !slices.EqualFunc(p.entries[key], other.entries[key], isSame) {
			return false
		}
	}
	return p.hint == other.hint && slices.Equal(p.warnings, other.warnings)
}

// clone returns a copy whose slices can be appended to without touching p's.
func (p *Policy) clone() *Policy {
	next := *p
	for key := range numKeys {
		next.entries[key] = slices.Clip(next.entries[key])
	}
	next.warnings = slices.Clip(next.warnings)
	return &next
}

// Trusted returns p with a layer that may both grant and restrict.
func (p *Policy) Trusted(layer *Layer) *Policy {
	next := p.clone()
	next.warnings = append(next.warnings, layer.warnings...)
	if layer.hint != "" {
		next.hint = layer.hint
	}
	for _, key := range layer.replaced {
		next.entries[key] = nil
	}
	next.dropReplaced(layer)
	for _, entry := range layer.entries {
		if specs[entry.Key].shape != single {
			next.entries[entry.Key] = append(next.entries[entry.Key], entry)
			continue
		}
		next.set(entry)
		// Asking for walls by name outranks an earlier mode = "disabled".
		if entry.Key == Backend && entry.Text != None && !layer.has(Mode) {
			next.force(Mode, "enabled", entry.Origin)
		}
	}
	next.liftPermitted()
	return next
}

// dropReplaced removes the allowlists and table members that layer sets anew.
func (p *Policy) dropReplaced(layer *Layer) {
	var replaced [numKeys]map[string]bool
	for _, entry := range layer.entries {
		if spec := &specs[entry.Key]; spec.shape == table || spec.class == allowlist {
			if replaced[entry.Key] == nil {
				replaced[entry.Key] = map[string]bool{}
			}
			replaced[entry.Key][entry.Name] = true
		}
	}
	for key, names := range replaced {
		if names != nil {
			isReplaced := func(e Entry) bool { return names[e.Name] }
			p.entries[key] = slices.DeleteFunc(slices.Clone(p.entries[key]), isReplaced)
		}
	}
}

// Untrusted returns p with only the parts of a workspace's layer that restrict. One warning lists the rest.
func (p *Policy) Untrusted(layer *Layer) (*Policy, error) {
	next, ignored, err := p.withRestrictions(layer)
	if len(ignored) > 0 {
		advice := cmp.Or(layer.Advice, "approve it with `cordon trust`, or pass it with --config")
		next.warnings = append(next.warnings, fmt.Sprintf("%s is not trusted, so its %s had no effect (%s)",
			layer.Source, strings.Join(ignored, ", "), advice))
	}
	return next, err
}

// Narrowed is Untrusted for a client of the HTTP API, and returns what it ignored instead of a warning.
// The client's network.allow replaces p's, but only with hosts that p allows.
func (p *Policy) Narrowed(layer *Layer) (next *Policy, ignored []string, err error) {
	rest := *layer
	rest.entries = slices.DeleteFunc(slices.Clone(layer.entries), func(e Entry) bool { return e.Key == Allow })
	next, ignored, err = p.withRestrictions(&rest)
	setsAllow := layer.has(Allow) || slices.Contains(layer.replaced, Allow)
	if err != nil || !setsAllow {
		return next, ignored, err
	}
	next.entries[Allow] = nil
	for _, entry := range layer.entries {
		if entry.Key != Allow {
			continue
		}
		covers := func(own Entry) bool { return own.Text == entry.Text || own.coversPattern(entry) }
		if slices.ContainsFunc(p.entries[Allow], covers) {
			next.entries[Allow] = append(next.entries[Allow], entry)
		} else {
			ignored = append(ignored, Allow.String()+" "+entry.Text)
		}
	}
	return next, ignored, nil
}

// withRestrictions applies the entries of a layer that cannot widen access, and names the keys of the others.
func (p *Policy) withRestrictions(layer *Layer) (next *Policy, ignored []string, err error) {
	next = p.clone()
	next.warnings = append(next.warnings, layer.warnings...)
	listID := p.nextListID()
	for _, entry := range layer.entries {
		if entry.Key == Cooldown && entry.number() == 0 {
			return nil, nil, fmt.Errorf("%s: %s: a workspace's cooldown must be above zero; "+
				"remove the key to keep yours", entry.Origin, entry.Key)
		}
		if !next.tighten(entry, listID) && !slices.Contains(ignored, entry.Key.String()) {
			ignored = append(ignored, entry.Key.String())
		}
	}
	backend := next.only(Backend)
	if backend == p.only(Backend) {
		return next, ignored, nil
	}
	// With the fallback on, a layer could take the walls down by naming a backend that is not installed.
	next.force(Fallback, "false", backend.Origin)
	switch {
	case backend.number() < autoRank():
		// The layer raised "none" to a weak backend, which would displace the Auto that a ceiling falls back on.
		next.force(Backend, Auto, backend.Origin)
	case p.Walled():
		backend.untrusted = true
		next.set(backend)
	}
	return next, ignored, nil
}

// WithCeiling returns p with everything taken back that the administrator's layer does not permit.
// It warns of each setting that it overrules.
func (p *Policy) WithCeiling(ceiling *Layer) *Policy {
	next := p.clone()
	listID := p.nextListID()
	for _, entry := range ceiling.entries {
		// The ceiling was also the first trusted layer, so p has its denials already.
		if specs[entry.Key].class != denial {
			next.tighten(entry, listID)
		}
		// tighten never picks a cluster, as a workspace may not. From a ceiling, it is a floor like any other backend.
		if entry.Key == Backend && entry.Text == Kubernetes && next.only(Backend).number() < entry.number() {
			next.set(entry)
		}
		if entry.NeedsWalls() {
			next.requireWalls(ceiling, entry)
		}
	}
	for key := range numKeys {
		was, now := p.only(key), next.only(key)
		if specs[key].shape == single && was.Text != now.Text && was.Origin != "" {
			warning := fmt.Sprintf("%s: %s = %s is overruled by %s", was.Origin, key, was.Text, now.Origin)
			next.warnings = append(next.warnings, warning)
		}
	}
	return next
}

// requireWalls closes each way around a restriction of the ceiling: running with no sandbox, falling back to
// none, and commands or packages that other layers let out.
func (p *Policy) requireWalls(ceiling *Layer, restriction Entry) {
	origin := restriction.Origin
	if p.Text(Backend) == None {
		p.force(Backend, Auto, origin)
	}
	p.force(Mode, "enabled", origin)
	p.force(Fallback, "false", origin)
	p.keepOnlyCeilingEntries(CommandsOutside, ceiling, origin)
	if restriction.Key == Cooldown {
		p.keepOnlyCeilingEntries(CooldownExempt, ceiling, origin)
		// Naming a registry as another kind would lift its cooldown too.
		p.keepOnlyCeilingEntries(CooldownRegistries, ceiling, origin)
	}
}

// keepOnlyCeilingEntries drops the values of a key that do not come from the ceiling's own file, and warns that
// the setting at origin overrules them.
func (p *Policy) keepOnlyCeilingEntries(key Key, ceiling *Layer, origin string) {
	p.entries[key] = slices.DeleteFunc(slices.Clone(p.entries[key]), func(entry Entry) bool {
		dropped := !strings.HasPrefix(entry.Origin, ceiling.Source+":")
		if dropped {
			warning := fmt.Sprintf("%s: %s %s is overruled by %s", entry.Origin, entry.Key, entry.Text, origin)
			p.warnings = append(p.warnings, warning)
		}
		return dropped
	})
}

// NeedsWalls reports whether the entry is a restriction that means nothing
// outside a sandbox.
func (e Entry) NeedsWalls() bool {
	spec := &specs[e.Key]
	switch e.Key {
	case Backend:
		return e.Text != None
	case Tools:
		return false
	case Cooldown:
		return !e.HasNoEffect()
	case GPU:
		return e.Text == "false" && !e.implied
	case Offline, TmpExec, WorkspaceWritable:
		return e.Text != spec.byDefault
	default:
		return spec.class == denial || spec.class == allowlist || spec.class == maximum
	}
}

// tighten applies entry if that cannot widen access. It returns false for an
// entry that asked for more than p gives.
func (p *Policy) tighten(entry Entry, listID int) bool {
	current := p.only(entry.Key)
	gain := entry.number() - current.number() // in safety
	switch specs[entry.Key].class {
	case grant:
		return false
	case allowlist:
		entry.ListID = listID
		fallthrough
	case denial:
		p.entries[entry.Key] = append(p.entries[entry.Key], entry)
		return true
	case ranked:
		return p.raiseBackend(entry)
	case maximum:
		gain = -gain
		if current.Origin == "" { // any limit is stricter than none
			gain = 1
		}
	case toggle, minimum:
	}
	if gain > 0 {
		p.set(entry)
	}
	return gain >= 0
}

// raiseBackend is tighten for the backend. It never picks Kubernetes, which would send the workspace to a cluster.
func (p *Policy) raiseBackend(entry Entry) bool {
	if entry.Text == Kubernetes || entry.number() <= p.rank() {
		return entry.Text == p.Text(Backend) || entry.Text == Auto || (entry.Text == Native && p.Text(Backend) == Auto)
	}
	// Switching the walls on must not lower the floor that was chosen for them.
	if entry.number() > p.only(Backend).number() {
		p.set(entry)
	}
	p.force(Mode, "enabled", entry.Origin)
	return true
}

// rank returns the strength of the walls, which is 0 if they are off.
func (p *Policy) rank() float64 {
	if !p.Walled() {
		return 0
	}
	return p.only(Backend).number()
}

// nextListID returns a value for Entry.ListID that no allowlist has yet.
func (p *Policy) nextListID() int {
	last := 0
	for _, entry := range slices.Concat(p.entries[CommandsAllow], p.entries[Rules], p.entries[Tools]) {
		last = max(last, entry.ListID)
	}
	return last + 1
}

func (p *Policy) set(entry Entry) { p.entries[entry.Key] = []Entry{entry} }

// force gives a key one of its valid values, unless it has that value already.
func (p *Policy) force(key Key, text, origin string) {
	if p.Text(key) != text {
		entry := Entry{Key: key, Text: text, Origin: origin, implied: true}
		entry.value, _ = parseValue(Base{}, entry)
		p.set(entry)
	}
}
