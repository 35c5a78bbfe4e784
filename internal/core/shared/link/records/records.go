// Package records reaches a workspace's records folder over the link, for a guard that has no descriptor on it.
// The supervisor checks and answers each question. The host's files are the only copy, so nothing has to be merged.
package records

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Client implements journal.Files, and takes the workspace's lock. One goroutine at a time may ask, while another
// calls Deliver and HangUp.
type Client struct {
	send      func(*link.Message)
	answers   chan *link.Message
	hasHungUp atomic.Bool

	lease lease
	// stamps saves a round trip for each look at a store. It is good under the lock, for as long as version stays.
	stamps  map[string]journal.Stamp
	version string
}

// NewClient asks nothing yet.
func NewClient(send func(*link.Message)) *Client {
	return &Client{send: send, answers: make(chan *link.Message, 1), stamps: map[string]journal.Stamp{}}
}

// Deliver takes an Answer message.
func (c *Client) Deliver(answer *link.Message) { c.answers <- answer }

// HangUp fails every question from now on, as the link has closed.
func (c *Client) HangUp() {
	c.hasHungUp.Store(true)
	close(c.answers)
}

var errHungUp = errors.New("the supervisor has gone")

func (c *Client) ask(question link.Question, name, text string) (result []byte, err error) {
	for ; len(text) > link.MaxPart; text = text[link.MaxPart:] {
		c.send(link.NewAsk(link.AskPart, "", text[:link.MaxPart]))
	}
	c.send(link.NewAsk(question, name, text))
	for answer := range c.answers {
		switch answer.AnswerKind() {
		case link.AnswerPart:
			result = append(result, answer.Text...)
		case link.AnswerDone:
			return append(result, answer.Text...), nil
		case link.AnswerAbsent:
			return nil, fs.ErrNotExist
		case link.AnswerLocked:
			return nil, hostfs.ErrLocked
		default:
			return nil, errors.New(answer.Text)
		}
	}
	return nil, errHungUp
}

// Path implements journal.Files.
func (*Client) Path(string) string { return "" }

// Stamp implements journal.Files. After HangUp all looks absent. A held.Store then leaves git's index alone, where it
// would otherwise take the writes that it cannot read for dropped, and clear their marks.
func (c *Client) Stamp(name string) (stamp journal.Stamp) {
	if known, isKnown := c.stamps[name]; isKnown && c.lease.isInUse && !c.hasHungUp.Load() {
		return known
	}
	if text, err := c.ask(link.AskStamp, name, ""); err == nil {
		_, _ = fmt.Sscan(string(text), &stamp.Size, &stamp.Changed)
		c.stamps[name] = stamp
	}
	return stamp
}

// List implements journal.Files.
func (c *Client) List(folder string) []string {
	text, _ := c.ask(link.AskList, folder, "")
	return strings.Fields(string(text))
}

// Read implements journal.Files.
func (c *Client) Read(name string, from int64) ([]byte, error) {
	return c.ask(link.AskRead, name, strconv.FormatInt(from, 10))
}

// Append implements journal.Files.
func (c *Client) Append(name string, lines []byte) error {
	return c.change(link.AskAppend, name, lines)
}

// Replace implements journal.Files.
func (c *Client) Replace(name string, lines []byte) error {
	return c.change(link.AskReplace, name, lines)
}

// Remove implements journal.Files.
func (c *Client) Remove(name string) error { return c.change(link.AskRemove, name, nil) }

// Join implements journal.Files.
func (c *Client) Join(name string, content func() []byte) ([]byte, journal.Leave, error) {
	clear(c.stamps)
	data, err := c.ask(link.AskJoin, name, string(content()))
	leave := func(isDone bool) {
		var text []byte
		if isDone {
			text = []byte("done")
		}
		_ = c.change(link.AskLeave, name, text) // the next run then does the work again
	}
	return data, leave, err
}

// WriteDisguised has the supervisor write a credential file, with the real values in place of their placeholders.
func (c *Client) WriteDisguised(name string, content []byte) error {
	_, err := c.ask(link.AskWrite, name, string(content))
	return err
}

// SetGroup has the supervisor give a file one of the user's groups. With no name, it only asks whether the user is in
// that group.
func (c *Client) SetGroup(name string, group int) error {
	_, err := c.ask(link.AskGroup, name, strconv.Itoa(group))
	return err
}

func (c *Client) change(question link.Question, name string, lines []byte) error {
	clear(c.stamps)
	_, err := c.ask(question, name, string(lines))
	return err
}
