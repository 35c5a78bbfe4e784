package guard

import (
	"crypto/sha256"
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// reporter tells the supervisor of blocks and notices. It queues each message until flush.
type reporter struct {
	areas *areas
	send  func(*link.Message)

	queue []*link.Message
	seen  map[[sha256.Size]byte]bool

	misses misses
	// previewed has what Settle has looked at.
	previewed map[string]bool
}

// maxSeen bounds the memory of what was sent. The supervisor drops repeats too.
const maxSeen = 20_000

func (r *reporter) enqueue(message *link.Message) { r.queue = append(r.queue, message) }

func (r *reporter) enqueueOnce(message *link.Message) {
	const longest = 8 << 10
	message.Text = message.Text[:min(len(message.Text), longest)]
	message.Hint = message.Hint[:min(len(message.Hint), longest)]
	if r.seen == nil || len(r.seen) >= maxSeen {
		r.seen = map[[sha256.Size]byte]bool{}
	}
	key := sha256.Sum256([]byte(string(rune(message.RefusedKind())) + message.Text))
	if !r.seen[key] {
		r.seen[key] = true
		r.enqueue(message)
	}
}

func (r *reporter) flush() {
	for _, message := range r.queue {
		r.send(message)
	}
	r.queue = nil
}

// unsentWarnings returns what the queue has to tell the user.
func (r *reporter) unsentWarnings() (warnings []string) {
	for _, message := range r.queue {
		if message.Kind == link.Notice {
			warnings = append(warnings, message.Text)
		} else if message.Kind == link.Refused && message.RefusedKind() == link.HeldWrite {
			warnings = append(warnings, "a write to "+message.Text+" is held for `cordon review`: "+message.Hint)
		}
	}
	return warnings
}

// forgetSent lets each message be sent once more.
func (r *reporter) forgetSent() { clear(r.seen) }

func (r *reporter) notice(text string) { r.enqueueOnce(&link.Message{Kind: link.Notice, Text: text}) }

func (r *reporter) Report(kind link.RefusedKind, text, hint string) {
	if !r.misses.hold(r.areas, kind, text) {
		r.enqueueOnce(link.NewRefused(kind, text, hint))
	}
}

func (r *reporter) reportViolation(v *protect.Violation) {
	hint := r.areas.rules.Hint(v.Path, v.Verdict)
	if v.Class == protect.Denied {
		r.Report(link.DeniedWrite, v.Path, hint)
		return
	}
	r.Report(link.RefusedWrite, v.Path, hint)
}

func (r *reporter) ReportReadOnly(kind link.RefusedKind, p *Place) {
	if p.Name != "" && isHostPath(p.Path) && !r.areas.isScratch(p.Path) && !isPythonCache(p) {
		r.Report(kind, p.Path, "")
	}
}

// isPythonCache is true where Python tries to cache a module that it imports. It does without.
func isPythonCache(p *Place) bool { return strings.Contains(p.Path, "/__pycache__") }

func (r *reporter) ReportMissingFolder(p *Place, err error) {
	if r.isMissingFromSandbox(p, err) {
		r.Report(link.MissingFolder, p.Path, "")
	}
}

// isMissingFromSandbox reports whether a path that was not found may yet exist on the host.
func (r *reporter) isMissingFromSandbox(p *Place, err error) bool {
	isSameOnHost := r.areas.view != nil && r.areas.isScratch(p.Path) // as there are no mounts
	return errors.Is(err, unix.ENOENT) && isHostPath(p.Path) && !r.areas.hasGuardedRoot(p.Path) && !isSameOnHost
}

// answerUnresolved answers a call whose path leads nowhere. The kernel usually gives the right error. But if another
// thread could mend the path in the meantime, Landlock would refuse the call, with the wrong error.
func answerUnresolved(err error) error {
	_, isTooDeep := errors.AsType[tooDeepError](err)
	if isTooDeep || errors.Is(err, errStalled) || hostfs.IsCutOff(err) {
		return err
	}
	return notify.ErrContinue
}
