package policy

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// All yields every entry, in key order.
func (p *Policy) All() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for _, entries := range p.entries {
			for _, entry := range entries {
				if !yield(entry) {
					return
				}
			}
		}
	}
}

// Entries returns a key's values.
func (p *Policy) Entries(key Key) []Entry { return slices.Clone(p.entries[key]) }

// only returns the entry of a single-valued key, or the zero Entry if the key is unset or takes a list.
func (p *Policy) only(key Key) Entry {
	if len(p.entries[key]) == 0 || specs[key].shape != single {
		return Entry{}
	}
	return p.entries[key][0]
}

// Text returns a single-valued key as it was written, or "" if it is unset.
func (p *Policy) Text(key Key) string { return p.only(key).Text }

// Origin returns where a single-valued key was set.
func (p *Policy) Origin(key Key) string { return p.only(key).Origin }

// Number returns a single-valued key's quantity, or `otherwise` if it is unset. Times are in nanoseconds.
func (p *Policy) Number(key Key, otherwise float64) float64 {
	if p.IsDefault(key) {
		return otherwise
	}
	return p.only(key).number()
}

// On reports whether a boolean key is true.
func (p *Policy) On(key Key) bool { return p.Text(key) == "true" }

// Walled reports whether the policy asks for a sandbox at all.
func (p *Policy) Walled() bool { return p.Text(Mode) == "enabled" && p.Text(Backend) != None }

// Warnings returns the messages about settings that were ignored or overruled.
func (p *Policy) Warnings() []string { return slices.Clone(p.warnings) }

// Hint returns advice that the config asked to have added to each block.
func (p *Policy) Hint() string { return p.hint }

// Moved returns p for a copy of a workspace. A denial holds in both the original and the copy. A grant moves to the
// copy, unless it was written as an absolute path.
func (p *Policy) Moved(from, to string) *Policy {
	next := p.clone()
	for key := range numKeys {
		next.entries[key] = slices.Clone(p.entries[key])
		for i, entry := range p.entries[key] {
			pattern, isPath := entry.value.(Path)
			switch {
			case isPath && paths.Within(pattern.Root, from):
				pattern.Root = to + pattern.Root[len(from):]
			case isPath && paths.Within(from, pattern.Root) && strings.HasPrefix(pattern.Glob, "**/") && !key.Grants():
				pattern.Root = to
			default:
				continue
			}
			entry.value = pattern
			if !key.Grants() {
				next.entries[key] = append(next.entries[key], entry)
			} else if !strings.ContainsAny(entry.Text[:1], "/~$") {
				next.entries[key][i] = entry
			}
		}
	}
	return next
}

// Unlimited returns p with no resource limit.
func (p *Policy) Unlimited() *Policy {
	next := p.clone()
	for key := range numKeys {
		if key.IsLimit() {
			next.entries[key] = nil
		}
	}
	return next
}

// HasNoEffect reports whether the entry is the same as leaving its key out.
func (e Entry) HasNoEffect() bool { return e.Key == Cooldown && e.number() == 0 }

// Limits holds the resource limits. Zero means no limit.
type Limits struct {
	Memory, TmpSize int64
	Pids, NoFile    int64
	CPUs            float64
	Timeout         time.Duration
}

// Limits returns the resource limits.
func (p *Policy) Limits() Limits {
	return Limits{
		Memory:  int64(p.only(Memory).number()),
		TmpSize: int64(p.only(TmpSize).number()),
		Pids:    int64(p.only(Pids).number()),
		NoFile:  int64(p.only(NoFile).number()),
		CPUs:    p.only(CPUs).number(),
		Timeout: time.Duration(p.only(Timeout).number()),
	}
}

// IsDefault reports whether no layer has set a key.
func (p *Policy) IsDefault(key Key) bool {
	return !slices.ContainsFunc(p.entries[key], func(e Entry) bool { return e.Origin != defaultOrigin })
}

// IsDefault reports whether the entry's value equals its key's default.
func (e Entry) IsDefault() bool { return e.Text == specs[e.Key].byDefault && e.Text != "" }
