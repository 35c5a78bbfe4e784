package guard

import (
	"maps"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Settle tells now of what is otherwise reported at the command's end. A whole agent is one command, and its model is
// to hear of a block after the tool that caused it.
func (g *Guard) Settle() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.staging.files) > 0 {
		g.staging.publishFinished()
		g.release(MayHaveFailed)
	}
	r := &g.reporter
	for _, name := range slices.Sorted(maps.Keys(g.versions.waiting)) {
		if !r.isFirstPreview(link.HeldWrite, name) {
			continue
		}
		if waiting := g.areas.rules.Held().Get(name); waiting != nil {
			r.preview(waiting.Message())
		}
	}
	for _, report := range r.misses.waiting {
		if r.isFirstPreview(report.kind, report.name) && hostfs.Lstat(report.absent()).Mode == 0 {
			r.preview(link.NewRefused(report.kind, report.name, ""))
		}
	}
	r.flush()
	r.forgetSent() // another of the agent's models may meet the same block
}

func (r *reporter) isFirstPreview(kind link.RefusedKind, name string) bool {
	key := string(rune(kind)) + name
	if r.previewed[key] {
		return false
	}
	r.previewed = withKey(r.previewed, key, true)
	return true
}

func (r *reporter) preview(refused *link.Message) {
	refused.Kind = link.Preview
	r.enqueue(refused)
}
