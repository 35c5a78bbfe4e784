package guard

import (
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// disarmSequencer takes out of each stopped rebase what the commands added for git to run, and holds it for review. No
// command may be running, as git reads these files back.
func (v *versions) disarmSequencer() {
	for _, file := range v.areas.rules.DisarmWatched() {
		err := v.writer.at(file.Path, func(p *Place) error { return v.disarm(p, file) })
		if err != nil {
			v.reporter.Report(link.DeniedWrite, file.Path, file.Reason+"; check it before you go on: "+err.Error())
		}
	}
}

func (v *versions) disarm(p *Place, file protect.Disarmed) (err error) {
	mode := p.Info.Mode | 0o600
	if file.Safe == nil {
		err = v.writer.remove(p)
	} else {
		err = v.writer.install(p, regularFile(file.Safe, mode))
	}
	if err != nil || file.Left == nil || !file.IsChanged() {
		return err
	}
	return v.hold(file.Decision(mode))
}
