package guard

import (
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// judge puts each write to protect.Decide, and meets the conditions that come with the decision.
type judge struct {
	areas   *areas
	writer  *writer
	witness witness
}

// witness is the protect.Witness: what the guard knows from having watched the run.
type witness struct {
	*changeLog // HasCreated
	caller     *notify.Caller
	// writer is set while a staging file is published, as the caller may be another process by then.
	writer *stagedFile
}

func (w *witness) IsGit() bool {
	if w.writer != nil {
		return w.writer.isGit
	}
	name := path.Base(w.caller.Program())
	return name == "git" || strings.HasPrefix(name, "git-")
}

// about completes a question with what the guard knows of the place.
func (j *judge) about(p *Place, w protect.Write) protect.Write {
	if j.areas.isGuarded(p) {
		w.Path = p.Path
	}
	w.Links = p.links
	w.Was = p.Info
	w.Entry = p.Entry
	w.Witness = &j.witness
	return w
}

// decide only asks. The write must not be done before prepare has succeeded.
func (j *judge) decide(p *Place, w protect.Write) protect.Decision {
	return j.areas.rules.Decide(j.about(p, w))
}

// decidePath is decide for a question that has its paths filled in already.
func (j *judge) decidePath(w protect.Write) protect.Decision {
	w.Witness = &j.witness
	return j.areas.rules.Decide(w)
}

// needsContent reports whether a new file of that kind (an S_IF value) can only be published, and not made in place.
func (j *judge) needsContent(p *Place, kind uint32) bool {
	return j.areas.rules.NeedsContent(j.about(p, protect.Write{Kind: kind}))
}

// classOf allows nothing. It returns the class of a new file of that kind.
func (j *judge) classOf(p *Place, kind uint32) protect.Verdict {
	return j.areas.rules.ClassOf(j.about(p, protect.Write{Kind: kind}))
}

// check returns nil if a write may now be done. It is not for Install or Remove, which may be held.
func (j *judge) check(p *Place, w protect.Write) error {
	decision := j.decide(p, w)
	return j.prepare(p.Path, &decision)
}

func (j *judge) checkModify(p *Place) error { return j.check(p, protect.Write{Act: protect.Modify}) }

// prepare returns the error if a write to name is refused. Otherwise it does what must come before the write.
func (j *judge) prepare(name string, d *protect.Decision) error {
	if err := d.Err(); err != nil {
		return err
	}
	for _, index := range d.RemoveFirst {
		err := j.writer.at(index, func(p *Place) error { return j.writer.perform(p, Remove, p.Remove) })
		if err != nil {
			return err
		}
	}
	if len(d.Rewrite) == 0 {
		return nil
	}
	return j.rewrite(path.Dir(name), d.Rewrite)
}

// rewrite gives files that were judged by their content new inodes, so that nobody can change them afterwards through
// a descriptor or another name.
func (j *judge) rewrite(dir string, judged map[string][]byte) error {
	for name, data := range judged {
		err := j.writer.at(dir+"/"+name, func(p *Place) error {
			anew := regularFile(data, p.Info.Mode&0o755|0o400)
			anew.modified = p.Info.Modified
			return j.writer.install(p, anew)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// violationBecause returns a violation with a reason of the guard's own.
func violationBecause(name string, class protect.Class, reason string) error {
	return &protect.Violation{Path: name, Verdict: protect.Verdict{Class: class, Reason: reason}}
}
