package verdicts

import (
	_ "embed" // for the table
	"path"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/reach"
)

//go:embed reach.txt
var reachTable string

// User is a column of the table of reach.
type User int

// The users of the mount plan.
const (
	PlanReach User = iota
	GuardReach
	TransferReach
	SeatbeltReach
	ConfigReach
)

// notWritable is the config's answer for both Read and None.
const notWritable = '!'

var answers = map[reach.Access]byte{reach.None: 'n', reach.Special: 'r', reach.Read: 'r', reach.Write: 'w'}

// RunReach asks one user about the real path of each row in the table of reach. Special counts as Read.
func RunReach(t *testing.T, user User, ask func(t *testing.T, s *Site, name string) reach.Access) {
	template := newTemplate(t)
	for _, r := range parse(t, reachTable) {
		want := r.answers[user]
		if want == notApplicable {
			continue
		}
		t.Run(r.name(), func(t *testing.T) {
			s := newSite(t, template, r)
			name := r.question
			if !path.IsAbs(name) {
				name = s.Abs(name)
			}
			got := answers[ask(t, s, name)]
			if user == ConfigReach && got != 'w' {
				got = notWritable
			}
			if got != want {
				t.Errorf("got %c, and the table has %c", got, want)
			}
		})
	}
}
