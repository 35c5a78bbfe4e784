package guard

import (
	"crypto/sha256"
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// maxReported bounds the memory of what was sent. The supervisor drops repeats too.
const maxReported = 20_000

func (g *Guard) post(message *link.Message) {
	const longest = 8 << 10
	message.Text, message.Hint = message.Text[:min(len(message.Text), longest)], message.Hint[:min(len(message.Hint), longest)]
	if len(g.reported) >= maxReported {
		clear(g.reported)
	}
	key := sha256.Sum256([]byte(string(rune(message.Number)) + message.Text))
	if !g.reported[key] {
		g.reported[key], g.outbox = true, append(g.outbox, message)
	}
}

func (g *Guard) report(what int64, name, hint string) {
	g.post(&link.Message{Kind: link.Refused, Number: what, Text: name, Hint: hint})
}

func (g *Guard) notice(text string) { g.post(&link.Message{Kind: link.Notice, Text: text}) }

func (g *Guard) refuse(o *protect.Violation) {
	what := int64(link.RefusedWrite)
	if o.Class == protect.Denied {
		what = link.DeniedWrite
	}
	g.report(what, o.Path, g.rules.Hint(o.Path, o.Verdict))
}

// isHosts is false for what is no path, and for the sandbox's own places.
func isHosts(name string) bool {
	return path.IsAbs(name) && !within(name, []string{"/proc", "/dev", link.OwnDir})
}

// leave gives the kernel a call on a place that the guard does not serve. If
// it is one that would change a read-only place, that is reported.
func (g *Guard) leave(p *place, wouldChange bool) error {
	if wouldChange {
		return g.leaveAs(link.ReadOnly, p)
	}
	return errProceed
}

func (g *Guard) leaveAs(what int64, p *place) error {
	// Python tries to cache each module that it imports, and does without.
	if p.Name != "" && isHosts(p.path) && !within(p.path, g.scratch) && !strings.Contains(p.path, "/__pycache__") {
		g.report(what, p.path, "")
	}
	return errProceed
}

// unresolved answers a call whose path leads nowhere. If another thread could mend
// the path, the kernel must not get the call: Landlock would then refuse it.
func (g *Guard) unresolved(p *place, err error, creates bool) error {
	if creates && errors.Is(err, unix.ENOENT) && isHosts(p.path) && g.rules.Root(p.path) == "" {
		g.report(link.MissingFolder, p.path, "")
	}
	_, isTooDeep := errors.AsType[tooDeep](err)
	if isTooDeep || errors.Is(err, errStalled) || hostfs.IsCutOff(err) {
		return err
	}
	return errProceed
}

// explain reports a read that may fail because of the sandbox. The supervisor knows whether it does.
func (g *Guard) explain(dirfd int, address uint64, opens bool) error {
	if !g.Explain {
		return errProceed
	}
	p, err := g.resolveAt(dirfd, address, lookup{follow: true})
	if (err != nil && !errors.Is(err, unix.ENOENT)) || !isHosts(p.path) {
		return errProceed
	}
	missing, hidden := err != nil || !p.exists(), false
	for name := p.path; name != "/" && !hidden; name = path.Dir(name) {
		hidden = g.hidden[name] && (missing || (opens && name == p.path))
	}
	if hidden || (missing && g.rules.Root(p.path) == "") {
		g.report(link.Unreadable, p.path, "")
	}
	return errProceed
}
