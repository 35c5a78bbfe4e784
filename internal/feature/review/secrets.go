package review

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/disguise"
)

// A command sees a credential file with placeholders, so that is what it writes, and what is held. The real values are
// put back when the write is applied.

// secrets is zero unless the host's file has some.
type secrets struct {
	// shown is what a command sees of the host's file.
	shown []byte
	names []string
	// restored is the held version with the real values, and lost names those that it lacks.
	restored []byte
	lost     []string
}

func (item *Item) findSecrets() {
	format := paths.CredentialFormat(item.Path)
	if format != paths.NoFormat && item.Host.Exists() && !item.Host.IsLink() {
		item.secrets.shown, item.secrets.names = disguise.Files{}.Disguise(format, item.Host.Data, nil)
	}
}

// restoreSecrets follows findSecrets. It reports whether it has set restored.
func (item *Item) restoreSecrets(written []byte) bool {
	s := &item.secrets
	switch {
	case len(s.names) == 0:
		return false
	case !item.Exists() || item.IsLink():
		s.lost = s.names
		return false
	}
	restored, lost := disguise.Restore(paths.CredentialFormat(item.Path), item.Host.Data, written, nil)
	s.restored, s.lost = append([]byte{}, restored...), lost
	return true
}

// isBaseAsShown reports whether the host's file has changed in nothing that the command could see.
func (item *Item) isBaseAsShown() bool {
	return len(item.secrets.names) > 0 && item.Base == held.File{Mode: unix.S_IFREG, Data: item.secrets.shown}.Digest()
}

// baseOfChanges returns the host's file as a command sees it.
func (item *Item) baseOfChanges() []byte {
	if len(item.secrets.names) > 0 {
		return item.secrets.shown
	}
	return item.Host.Data
}

func (item *Item) describeLoss() string {
	return "it lacks your value of " + printable.Short(strings.Join(item.secrets.lost, ", "), 200)
}
