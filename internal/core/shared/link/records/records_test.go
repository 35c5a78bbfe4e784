package records

import (
	"testing"

	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

func TestAStampLastsUnderTheLockUntilTheLinkCloses(t *testing.T) {
	var c *Client
	stampsAsked := 0
	c = NewClient(func(ask *link.Message) {
		if ask.Question() == link.AskUnlock || c.hasHungUp.Load() {
			return
		}
		if ask.Question() == link.AskStamp {
			stampsAsked++
		}
		c.Deliver(link.NewAnswer(link.AnswerDone, "1 2"))
	})
	if err := c.Lock(nil); err != nil {
		t.Fatal(err)
	}
	c.Stamp("held")
	if got := c.Stamp("held"); got != (journal.Stamp{Size: 1, Changed: 2}) || stampsAsked != 1 {
		t.Errorf("got %v after %d questions", got, stampsAsked)
	}
	c.HangUp()
	if got := c.Stamp("held"); got != (journal.Stamp{}) {
		t.Errorf("got %v with no supervisor", got)
	}
	if c.Replace("held/0", nil) == nil {
		t.Error("a write seems to have been stored")
	}
}
