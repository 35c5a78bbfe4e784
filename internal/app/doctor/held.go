package doctor

import (
	"strings"

	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/review"
)

// held mentions the writes that wait for review. They weaken nothing, but the user may believe that they have landed.
func (e *exam) held() {
	if e.workspace == "" || e.host.StateDir() == "" {
		return
	}
	names := review.Waiting(journal.RecordsDir(e.host.StateDir(), e.workspace))
	if len(names) == 0 {
		return
	}
	first := strings.TrimPrefix(names[0], e.workspace+"/")
	if len(names) == 1 {
		e.add("review", Note, "a write to %s is held; apply or drop it with `cordon review`", first)
	} else {
		e.add("review", Note, "writes to %s and %d more are held; apply or drop them with `cordon review`",
			first, len(names)-1)
	}
}
