package guard

import (
	"bytes"
	"cmp"
	"errors"
	"math/rand/v2"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/undo"
)

// publish puts data at a protected path, if its content allows that.
func (g *Guard) publish(p *place, verdict protect.Verdict, c content) error {
	var old []byte
	switch kind := p.info.Kind(); {
	case kind == unix.S_IFREG && verdict.Class != protect.Index:
		var err error
		if old, err = p.Read(gitrepo.MaxObject); err != nil {
			return violation(p.path, verdict)
		} else if bytes.Equal(old, c.data) && (p.info.Mode^c.mode)&0o100 == 0 {
			return nil
		}
	case kind != 0 && kind != unix.S_IFREG && (kind != unix.S_IFLNK || !mayBeTracked(verdict)):
		return violation(p.path, verdict)
	}
	c.mode = c.mode&^0o002 | 0o400
	if mayBeTracked(verdict) && g.isKnown(p.path, c.data, c.mode) {
		return g.checkOut(p, old, c)
	}
	err := errors.New(verdict.Reason + ", and no local branch held this content when the run began")
	if verdict.Class >= protect.Modules {
		err = g.checkGitFile(p, verdict, old, c.data)
	}
	if err != nil && isHoldable(verdict) && !p.exists() && g.mayHold(p.path) {
		err = g.hold(p.path)
	}
	if _, isViolation := errors.AsType[*protect.Violation](err); err != nil && !isViolation {
		return because(p.path, verdict, err)
	} else if err != nil {
		return err
	}
	completes := protect.Completes(p.path)
	if err := g.install(p, c); err != nil {
		return err
	}
	g.created(p, unix.S_IFREG, completes)
	g.rules.Installed(p.path, verdict.Class, old, c.data)
	return nil
}

func (g *Guard) publishCopy(from, to *place, verdict protect.Verdict) error {
	data, err := from.Read(verdict.Class.MaxSize())
	if err != nil {
		return violation(to.path, verdict)
	}
	return g.publish(to, verdict, content{data, from.info.Mode & 0o777, from.info.Modified})
}

func (g *Guard) checkGitFile(p *place, verdict protect.Verdict, old, data []byte) error {
	if verdict.Class == protect.Pointer && p.exists() && !g.rules.MayRemove(p.path, verdict.Class) {
		return errors.New(verdict.Reason)
	}
	if verdict.Class == protect.Modules && g.rules.MayRemove(p.path, verdict.Class) {
		old = nil
	}
	if err := cmp.Or(g.rules.CheckContent(p.path, verdict.Class, old, data), g.rules.CheckHashSize(p.path, verdict.Class, data)); err != nil {
		return err
	}
	return g.checkShape(p)
}

// content is a file to install. Git compares its index's time with its files', so that is kept, unless it is 0.
type content struct {
	data     []byte
	mode     uint32
	modified int64
}

// install puts a new file at a place in one step.
func (g *Guard) install(p *place, c content) error {
	return g.replace(p, func(temp hostfs.Entry) error {
		file, err := temp.Create(c.mode)
		if err != nil {
			return err
		}
		if _, err = file.Write(c.data); c.modified != 0 {
			_ = temp.SetTimes(c.modified)
		}
		return errors.Join(err, file.Close())
	})
}

func (g *Guard) replace(p *place, write func(temp hostfs.Entry) error) error {
	return g.perform(p, undo.Remove, func() error {
		temp := p.Sibling(".cordon-" + strconv.FormatUint(rand.Uint64(), 16))
		err := write(temp)
		if err == nil {
			err = temp.MoveTo(p.Entry)
		}
		if err != nil {
			_ = temp.Remove()
			return err
		}
		g.changed(p, false)
		return nil
	})
}
