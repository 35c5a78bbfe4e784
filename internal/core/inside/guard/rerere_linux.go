package guard

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/protect"
)

// dropRerereList empties git's list of the conflicts whose resolutions are to be recorded. Git on the host would copy
// each listed path into the repository, through any link. Git has replayed the recorded resolutions by now, and would
// stop halfway if the list were refused.
func (v *versions) dropRerereList(p *Place, c *content) {
	if p.Name != protect.RerereFile || len(c.Data) == 0 || !v.judge.witness.IsGit() {
		return
	}
	if v.judge.classOf(p, unix.S_IFREG).Class == protect.Index {
		c.Data = nil
		v.reporter.notice("git's rerere will not record how this conflict is resolved; " +
			"to have it do so, run `git rerere` outside before you resolve it")
	}
}
