package guard

import (
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// misses holds back the reports of paths that were not found in a scratch folder. Programs often look for a folder or
// a socket there and then make it, and nothing was blocked then, even if the host has a file of that name too.
type misses struct{ waiting []miss }

type miss struct {
	kind link.RefusedKind
	name string
}

// absent returns what did not exist.
func (m miss) absent() string {
	if m.kind == link.MissingFolder {
		return path.Dir(m.name)
	}
	return m.name
}

// hold reports whether it has taken a report, to send or drop later.
func (m *misses) hold(a *areas, kind link.RefusedKind, name string) bool {
	const most = 1000
	isMiss := kind == link.MissingFolder || kind == link.ForeignSocket || kind == link.Unreadable
	if !isMiss || !a.isScratch(name) || a.view != nil {
		return false
	}
	report := miss{kind, name}
	switch {
	case slices.Contains(m.waiting, report):
	case hostfs.Lstat(report.absent()).Mode != 0:
		return false // it is hidden, or is the host's
	case len(m.waiting) < most:
		m.waiting = append(m.waiting, report)
	default:
		return kind != link.Unreadable // --explain promises every read
	}
	return true
}

// made drops the reports that a new file or folder answers.
func (m *misses) made(name string) {
	m.waiting = slices.DeleteFunc(m.waiting, func(report miss) bool {
		return report.absent() == name || (report.kind == link.MissingFolder && paths.Within(report.name, name))
	})
}

// release sends the reports of what is still absent.
func (m *misses) release(r *reporter) {
	for _, report := range m.waiting {
		if hostfs.Lstat(report.absent()).Mode == 0 {
			r.enqueueOnce(link.NewRefused(report.kind, report.name, ""))
		}
	}
	m.waiting = nil
}
