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

// ShellOrigin is that of the defaults for `cordon shell`, which any grant of network lifts.
const ShellOrigin = "cordon shell"

// Defaults returns the built-in policy.
func Defaults() *Policy {
	var p Policy
	for key := range numKeys {
		if text := specs[key].preset; text != "" {
			entry := Entry{Key: key, Text: text, Origin: defaultOrigin, implied: true}
			entry.value, _ = parseValue(Base{}, entry)
			p.entries[key] = []Entry{entry}
		}
	}
	return &p
}

// IsLike reports whether two policies differ in no more than where their settings stand.
func (p *Policy) IsLike(other *Policy) bool {
	for key := range numKeys {
		if !slices.EqualFunc(p.entries[key], other.entries[key], func(a, b Entry) bool {
			if a.Origin = b.Origin; a.Key != Backend {
				a.implied = b.implied
			}
			return reflect.DeepEqual(a, b)
		}) {
			return false
		}
	}
	return p.hint == other.hint && slices.Equal(p.warnings, other.warnings)
}

// extend returns a copy whose slices can be appended to without touching p's.
func (p *Policy) extend() *Policy {
	next := *p
	for key := range numKeys {
		next.entries[key] = slices.Clip(next.entries[key])
	}
	next.warnings = slices.Clip(next.warnings)
	return &next
}

// Trusted returns p with a layer that may both grant and restrict.
func (p *Policy) Trusted(layer *Layer) *Policy {
	next := p.extend()
	next.warnings = append(next.warnings, layer.warnings...)
	if layer.hint != "" {
		next.hint = layer.hint
	}
	for _, key := range layer.emptied {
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
			p.entries[key] = slices.DeleteFunc(slices.Clone(p.entries[key]), func(e Entry) bool { return names[e.Name] })
		}
	}
}

// Untrusted returns p with the parts of a workspace's layer that restrict.
// One warning lists the rest.
func (p *Policy) Untrusted(layer *Layer) (*Policy, error) {
	next, ignored, err := p.restricted(layer)
	if len(ignored) > 0 {
		next.warnings = append(next.warnings, fmt.Sprintf(
			"%s is not trusted, so its %s had no effect (%s)",
			layer.Source, strings.Join(ignored, ", "), cmp.Or(layer.Advice, "approve it with `cordon trust`, or pass it with --config")))
	}
	return next, err
}

// Narrowed is Untrusted for a caller of the API, and returns what it left out. Such a caller's network.allow picks among p's entries.
func (p *Policy) Narrowed(layer *Layer) (next *Policy, ignored []string, err error) {
	rest := *layer
	rest.entries = slices.DeleteFunc(slices.Clone(layer.entries), func(e Entry) bool { return e.Key == Allow })
	if next, ignored, err = p.restricted(&rest); err != nil || (!layer.has(Allow) && !slices.Contains(layer.emptied, Allow)) {
		return next, ignored, err
	}
	next.entries[Allow] = nil
	for _, entry := range layer.entries {
		if entry.Key != Allow {
			continue
		}
		if slices.ContainsFunc(p.entries[Allow], func(own Entry) bool { return own.Text == entry.Text || own.holdsPattern(entry) }) {
			next.entries[Allow] = append(next.entries[Allow], entry)
		} else {
			ignored = append(ignored, Allow.String()+" "+entry.Text)
		}
	}
	return next, ignored, nil
}

func (p *Policy) restricted(layer *Layer) (next *Policy, ignored []string, err error) {
	next = p.extend()
	next.warnings = append(next.warnings, layer.warnings...)
	also := p.nextAllowlist()
	for _, entry := range layer.entries {
		if entry.Key == Cooldown && entry.measure() == 0 {
			return nil, nil, fmt.Errorf("%s: %s: a workspace's cooldown must be above zero; remove the key to keep yours", entry.Origin, entry.Key)
		}
		if !next.tighten(entry, also) && !slices.Contains(ignored, entry.Key.String()) {
			ignored = append(ignored, entry.Key.String())
		}
	}
	if backend := next.one(Backend); backend != p.one(Backend) {
		// Otherwise naming a backend that is absent would take the walls down.
		next.force(Fallback, "false", backend.Origin)
		// From "none", a weak backend would displace the one that a ceiling falls back on.
		if backend.measure() < autoRank() {
			next.force(Backend, Auto, backend.Origin)
		} else if p.Walled() {
			backend.untrusted = true
			next.set(backend)
		}
	}
	return next, ignored, nil
}

// Bound returns p held under an administrator's ceiling.
func (p *Policy) Bound(ceiling *Layer) *Policy {
	next := p.extend()
	also := p.nextAllowlist()
	for _, entry := range ceiling.entries {
		// The ceiling was also the first trusted layer, and denials only ever add.
		if specs[entry.Key].class != denial {
			next.tighten(entry, also)
		}
		// A workspace may not pick a cluster, but a ceiling that does is a floor like any other.
		if entry.Key == Backend && entry.Text == Kubernetes && next.one(Backend).measure() < entry.measure() {
			next.set(entry)
		}
		if !entry.NeedsWalls() {
			continue
		}
		if next.Text(Backend) == None {
			next.force(Backend, Auto, entry.Origin)
		}
		next.force(Mode, "enabled", entry.Origin)
		next.force(Fallback, "false", entry.Origin)
		if next.dropUnlessCeilings(CommandsOutside, ceiling, entry.Origin); entry.Key == Cooldown {
			// Naming a registry as another kind would lift its cooldown too.
			next.dropUnlessCeilings(CooldownExempt, ceiling, entry.Origin)
			next.dropUnlessCeilings(CooldownRegistries, ceiling, entry.Origin)
		}
	}
	for key := range numKeys {
		if was, now := p.one(key), next.one(key); specs[key].shape == single && was.Text != now.Text && was.Origin != "" {
			next.warnings = append(next.warnings, fmt.Sprintf("%s: %s = %s is overruled by %s", was.Origin, key, was.Text, now.Origin))
		}
	}
	return next
}

// NeedsWalls reports whether the entry is a restriction that means nothing
// outside a sandbox.
func (e Entry) NeedsWalls() bool {
	switch spec := &specs[e.Key]; e.Key {
	case Backend:
		return e.Text != None
	case Tools:
		return false
	case Cooldown:
		return !e.Inert()
	case Offline, TmpExec, WorkspaceWritable:
		return e.Text != spec.preset
	default:
		return spec.class == denial || spec.class == allowlist || spec.class == maximum
	}
}

// tighten applies entry if that cannot widen access. It returns false for an
// entry that asked for more than p gives.
func (p *Policy) tighten(entry Entry, also int) bool {
	current := p.one(entry.Key)
	gain := entry.measure() - current.measure()
	switch specs[entry.Key].class {
	case grant:
		return false
	case allowlist:
		entry.Also = also
		fallthrough
	case denial:
		p.entries[entry.Key] = append(p.entries[entry.Key], entry)
		return true
	case ranked:
		return p.raiseBackend(entry)
	case maximum:
		if gain = -gain; current.Origin == "" {
			gain = 1
		}
	case toggle, minimum:
	}
	if gain > 0 {
		p.set(entry)
	}
	return gain >= 0
}

func (p *Policy) raiseBackend(entry Entry) bool {
	if entry.Text == Kubernetes || entry.measure() <= p.rank() {
		return entry.Text == p.Text(Backend) || entry.Text == Auto || (entry.Text == Native && p.Text(Backend) == Auto)
	}
	// Switching the walls on must not lower the floor that was chosen for them.
	if entry.measure() > p.one(Backend).measure() {
		p.set(entry)
	}
	p.force(Mode, "enabled", entry.Origin)
	return true
}

func (p *Policy) rank() float64 {
	if !p.Walled() {
		return 0
	}
	return p.one(Backend).measure()
}

func (p *Policy) nextAllowlist() int {
	last := 0
	for _, entry := range slices.Concat(p.entries[CommandsAllow], p.entries[Rules], p.entries[Tools]) {
		last = max(last, entry.Also)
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
