package guard

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// lookups serves the calls that only read. The guard sees those under --explain, and where there are virtual files.
// Otherwise it sees only the question whether a file is writable.
type lookups struct {
	view     View
	areas    *areas
	reporter *reporter
	resolver *resolver
	explains bool
}

// readKind says what a read needs. The mask over a hidden path can be looked at, so only opening it is a block.
type readKind uint8

const (
	readsStatus readKind = iota
	readsContent
)

func (l *lookups) serve(lookup Lookup) error {
	if l.view != nil {
		if isVirtual, err := l.view.StatVirtual(lookup); isVirtual {
			return err
		}
	}
	arg := pathArg{lookup.Dirfd, lookup.Args[0]}
	if lookup.Kind == Access && lookup.Args[1]&(unix.W_OK|unix.X_OK) == unix.W_OK && l.isEditableCopy(arg) {
		return nil
	}
	l.explain(arg, readsStatus)
	return notify.ErrContinue
}

// isEditableCopy is true for a disguised file. Its mount is read-only, so the kernel would tell an editor not to save.
func (l *lookups) isEditableCopy(arg pathArg) bool {
	p, err := l.resolver.resolveArg(arg, followLinks)
	return err == nil && l.areas.hasGuardedRoot(p.Path) && l.areas.rules.IsDisguised(p.Path)
}

// explain reports a read that may fail because of the sandbox. The supervisor knows whether the host has the path.
func (l *lookups) explain(arg pathArg, kind readKind) {
	if !l.explains {
		return
	}
	p, err := l.resolver.resolveArg(arg, followLinks)
	if (err != nil && !errors.Is(err, unix.ENOENT)) || !isHostPath(p.Path) {
		return
	}
	isMissing := err != nil || !p.Exists()
	isHidden := false
	for name := p.Path; name != "/" && !isHidden; name = path.Dir(name) {
		isHidden = l.areas.hidden[name] && (isMissing || (kind == readsContent && name == p.Path))
	}
	if isHidden || (isMissing && !l.areas.hasGuardedRoot(p.Path)) {
		l.reporter.Report(link.Unreadable, p.Path, "")
	}
}
