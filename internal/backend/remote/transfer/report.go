package transfer

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// refuse reports a step that is not taken, and keeps what it would have written.
func (a *applier) refuse(number int, s step, cause error) error {
	kind := link.DeniedWrite
	name, hint := s.path, cause.Error()
	if violation, isViolation := errors.AsType[*protect.Violation](cause); isViolation {
		name = violation.Path
		hint = a.rules.Hint(name, violation.Verdict)
		if violation.Class != protect.Denied {
			kind = link.RefusedWrite
		}
	}
	a.stays[parent(s.path)] = true
	if s.to.exists() && (!s.to.isDir() || !s.was.exists()) {
		// Each refused file has a folder of its own, so that no two make up a repository there.
		place := fmt.Sprintf("%s/%s-%d/%s", a.run.Aside(), a.batch(), number, path.Base(s.path))
		if err := a.putAside(s, place); err != nil {
			return err
		}
		hint += "; the sandbox's version is in quarantine at " + place
	}
	a.report(link.NewRefused(kind, name, hint))
	return nil
}

// putAside keeps a new path where nothing runs it.
func (a *applier) putAside(s step, place string) error {
	if !s.to.exists() {
		return nil
	}
	if s.to.isDir() {
		a.aside[s.path] = place
	}
	r := s.record()
	r.mode = kindOf(r.mode) | 0o600
	err := hostfs.MakeDir(parent(place), 0o700)
	if err == nil {
		err = hostfs.At(place, func(entry hostfs.Entry) error {
			if !s.to.isDir() {
				_ = entry.Remove() // it may be from before a crash
			}
			return create(entry, r, s.content(a.spool), a.buffer)
		})
	}
	if protect.IsTransient(err) {
		return err
	}
	if err != nil {
		a.report.Notice(fmt.Sprintf("the sandbox's version of %.1000s is lost: %v", s.path, err))
	}
	return nil
}

func (a *applier) noteChanged(s step) {
	if !s.isPrivate && !s.was.isDir() && !s.to.isDir() {
		a.changed = append(a.changed, s.path)
	}
}

// reportChanged lists the files that differ, but not git's own.
func (a *applier) reportChanged(steps []step) {
	hadHead := map[string]bool{}
	for _, s := range steps {
		if gitDir, isHead := strings.CutSuffix(s.path, "/HEAD"); isHead && kindOf(s.was.mode) == unix.S_IFREG {
			hadHead[gitDir] = true
		}
	}
	names := slices.DeleteFunc(a.changed, func(name string) bool {
		gitDir := gitDirOf(name)
		return gitDir != "" && (hadHead[gitDir] || hostfs.Lstat(gitDir+"/HEAD").Mode != 0)
	})
	slices.Sort(names)
	if len(names) > 0 {
		a.report(&link.Message{Kind: link.Changed, Text: strings.Join(slices.Compact(names), "\x00") + "\x00"})
	}
}
