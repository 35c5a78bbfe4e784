package guard

import (
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// landDisguised has the supervisor write a version of a disguised file, with the real values put back. If one of those
// would be lost, the version is held. It reports whether the file has landed.
func (v *versions) landDisguised(p *Place, d *protect.Decision, c content) (hasLanded bool, err error) {
	rules := v.areas.rules
	if !d.IsSame {
		if err := v.writer.save(p, Write); err != nil {
			return false, err
		}
		rules.NoteWritten(p.Path, p.Entry, c.File)
		err = v.supervisor.WriteDisguised(p.Path, c.Data)
	}
	switch {
	case err == nil:
		if !d.IsSame {
			v.changes.noteChanged(p, p.Info.Kind())
		}
		v.noteWaiting(p.Path)
		return true, rules.Landed(d, c.File)
	case v.judge.witness.IsGit() && rules.IsStaged(p.Path, c.File):
		// Git has no other version to check out. It only wants to discard an edit, which it could not have stashed.
		return false, v.drop(p.Path)
	}
	decision := rules.HoldDisguised(d, c.File, &v.judge.witness, err)
	return false, v.hold(&decision)
}
