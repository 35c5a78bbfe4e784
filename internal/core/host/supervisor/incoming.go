package supervisor

import (
	"cmp"
	"fmt"

	"github.com/cordon/cordon/internal/backend/remote/transfer"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// resume applies the rest of the changes that a killed run had begun to bring back.
func (r *Run) resume(killed journal.Run) {
	resumed, err := transfer.Resume(killed, r.Config.Policy.Limits().Timeout, func(message *link.Message) {
		switch message.Kind {
		case link.Refused:
			r.recovered = append(r.recovered, Block{Category: "write", What: message.Text, Hint: message.Hint})
		case link.Notice:
			r.warn(message.Text)
		default:
		}
	})
	if err != nil {
		r.warn(err.Error())
	} else if resumed {
		r.warn("run " + killed.ID + " ended while its changes were being applied; the rest of them are applied now")
	}
}

// hearOfFiles takes what the host itself says of the changes that come back.
func (r *Run) hearOfFiles(message *link.Message) {
	if r.calls == nil || !r.calls.deliver(message, nil) {
		r.hear(message)
	}
}

// bringBack applies the last changes of a sandbox that has ended in good order.
func (r *Run) bringBack() {
	if hasEnded := r.exited || (r.calls != nil && r.calls.isClosing()); !hasEnded || !r.traits.Copies {
		return
	}
	if err := r.init.Files.Pull(r.record.Run, r.hearOfFiles, true); err != nil {
		r.result.ExitCode, r.result.Err = Unavailable, &Failure{Unavailable, err}
	}
}

// bringBack applies what has changed in a warm sandbox by the end of one of its commands.
func (c *Call) bringBack() error {
	if !c.walls.traits.Copies {
		return nil
	}
	return c.walls.init.Files.Pull(cmp.Or(c.record, c.walls.record).Run, c.walls.hearOfFiles, false)
}

// catchUp brings back what running commands have changed, so that the host's own changes do not replace that unseen. A failure loses the walls.
func (s *Sandbox) catchUp() {
	if r := s.walls; r != nil && r.traits.Copies && !s.closed && !r.calls.isLost() {
		if err := r.init.Files.Pull(r.record.Run, r.hearOfFiles, false); err != nil {
			s.retire(err.Error())
		}
	}
}

func (r *Run) lost() (err error) {
	if r.init.Explain != nil {
		err = r.init.Explain()
	}
	if err = cmp.Or(err, errLost); r.traits.Copies && r.calls != nil {
		return fmt.Errorf("%w; what changed there since a command last began or ended did not come back", err)
	} else if r.traits.Copies {
		return fmt.Errorf("%w; none of its changes came back", err)
	}
	return err
}
