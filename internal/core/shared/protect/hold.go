package protect

import (
	"bytes"
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/harmless"
	"github.com/cordon/cordon/internal/core/shared/held"
)

// This file turns a write that may not land into one that waits for review.

// Held returns the workspace's held writes.
func (r *Rules) Held() *held.Store { return r.held }

// hold decides that next is to be held. fault says why it did not pass, and may be nil.
func (r *Rules) hold(w *Write, verdict Verdict, next held.File, fault error) Decision {
	write := &held.Write{
		Path: w.Path, File: next, Reason: verdict.Reason,
		IsRefused: verdict.Class == Denied || verdict.Class == Fixed,
	}
	if fault != nil && !errors.Is(fault, harmless.ErrUnknown) {
		write.Reason += ", and " + fault.Error()
	}
	if tree := r.TreeOf(w.Path); tree != nil && verdict.Class != Hook && verdict.Class != Config && w.isByGit() {
		write.Checkout = held.Checkout{Top: tree.Top, GitDir: tree.gitDir}
		write.IsGits = true
	}
	return Decision{Outcome: Hold, Path: w.Path, Verdict: verdict, Held: write}
}

// keepUncommitted refuses a write if the held version that it replaces is uncommitted work, and cannot be kept.
func (r *Rules) keepUncommitted(w *Write, next held.File, d Decision) Decision {
	r.held.Refresh()
	if d.Outcome == Refuse || r.held.Get(w.Path) == nil {
		return d
	}
	if err := r.held.KeepUncommitted(w.Path, next, w.isByGit()); err != nil {
		return refuse(w.Path, Verdict{Denied, "the version that is held there would be lost: " + err.Error()})
	}
	return d
}

// holdConfig lets the harmless changes to a git config land, and holds the rest.
func (r *Rules) holdConfig(w *Write, verdict Verdict, old, data []byte, fault error) Decision {
	next := held.File{Mode: unix.S_IFREG | w.Mode&0o777, Data: withoutStaleStops(data, fault)}
	decision := r.hold(w, Verdict{Config, fault.Error()}, next, nil)
	decision.Verdict = verdict
	decision.Old = old
	decision.Held.IsConfig = true
	decision.Held.Config = old
	if part := r.harmlessPart(w.Path, old, data); part != nil && r.checkHashSize(w.Path, Config, part) == nil {
		r.noteRemotes(w.Path, old, part)
		decision.Part = part
		decision.Held.Config = part
	}
	return decision
}

// Hold stores a write whose outcome was Hold, for the run that has that record. It must follow the installing of the
// Decision's Part.
func (r *Rules) Hold(d *Decision, run string) error {
	write := d.Held
	write.Run = run
	onHost, err := held.ReadPath(write.Path)
	if err != nil {
		return err
	}
	write.Base = onHost.Digest()
	r.held.Refresh()
	earlier := r.held.Get(write.Path)
	isEdit := earlier != nil && onHost.Exists() && !earlier.IsGits && !write.IsGits && !write.IsConfig
	if isEdit && write.Exists() && !bytes.HasPrefix(write.Data, earlier.Data) {
		write.Reason += "; it replaces an earlier held edit, which programs could not read"
	}
	// The command has not seen the settings that are held already, so this version lacks them.
	if earlier != nil && earlier.IsConfig && write.IsConfig {
		both, err := gitconfig.Apply(write.Config, earlier.Config, earlier.Data)
		if err == nil {
			both, err = gitconfig.Apply(both, write.Config, write.Data)
		}
		if err == nil {
			write.Data = both
		}
	}
	if err := r.held.Put(write); err != nil {
		return err
	}
	if !write.Exists() && write.Checkout.GitDir != "" {
		_ = r.held.Exclude(write.Checkout.GitDir) // Settle tries again, and tells of an error
	}
	return nil
}

// rebaseHeldConfig keeps a config's held settings waiting, and notes that the file's change was none of the user's.
func (r *Rules) rebaseHeldConfig(d *Decision, file held.File) error {
	waiting := r.held.Get(d.Path)
	if waiting == nil || waiting.Base != (held.File{Mode: file.Mode, Data: d.Old}).Digest() {
		return nil
	}
	// Nothing is left to review once a command has removed the remote whose stop was held.
	applied, err := gitconfig.Apply(file.Data, waiting.Config, waiting.Data)
	if err == nil && waiting.IsConfig && slices.Equal(gitconfig.Parse(applied), gitconfig.Parse(file.Data)) {
		return r.held.Drop(d.Path)
	}
	waiting.Base = file.Digest()
	return r.held.Put(waiting)
}

// Landed notes a file that Install has put at a protected path, or the Part of one. It returns an error if a held
// write that it replaces could not be dropped.
func (r *Rules) Landed(d *Decision, file held.File) error {
	r.Installed(d.Path, d.Class, d.Old, file.Data)
	if file.IsLink() {
		r.Inspect(d.Path, unix.S_IFLNK)
	}
	if d.Class == Config {
		return r.rebaseHeldConfig(d, file)
	}
	return r.held.Drop(d.Path)
}
