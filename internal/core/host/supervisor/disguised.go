package supervisor

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// writeDisguised takes what a command has written in place of a credential file's copy, which the guard has judged. It
// writes that to the real file with the real values put back, unless one would be lost. No secret leaves this process.
func (s *Sandbox) writeDisguised(name string, written []byte) error {
	switch {
	case !s.isGuardedPath(name):
		return errNotAllowed
	case s.plan.Format(name) == paths.NoFormat:
		return errors.New("a file is mounted there")
	case len(written) > paths.MaxCredentialFile:
		return fmt.Errorf("a file with secrets in it may have at most %d MiB", paths.MaxCredentialFile>>20)
	}
	err := hostfs.With(name, false, func(entry hostfs.Entry) error {
		file, err := entry.Open(os.O_RDWR)
		if err != nil {
			return err
		}
		return errors.Join(s.rewrite(name, file, written), file.Close())
	})
	if err != nil {
		return err
	}
	shown, isSecret := s.plan.Disguise(name)
	if !isSecret {
		shown = written
	}
	return s.showDisguise(name, shown)
}

// isGuardedPath reports whether the guard writes to the host's own file at a path.
func (s *Sandbox) isGuardedPath(name string) bool {
	isWritable := slices.ContainsFunc(s.plan.Rules, func(rule link.Rule) bool {
		return rule.Kind == link.Guarded && isWithin(name, []string{rule.Path})
	})
	return isWritable && s.plan.Guarded && !s.HasCopies()
}

// rewrite keeps the file's inode. Another file in its place would have no mask for a moment of the command's choosing.
func (s *Sandbox) rewrite(name string, file *os.File, written []byte) error {
	original, err := io.ReadAll(io.LimitReader(file, paths.MaxCredentialFile+1))
	if err != nil {
		return err
	}
	if len(original) > paths.MaxCredentialFile {
		return fmt.Errorf("it has over %d MiB, so the command cannot see it", paths.MaxCredentialFile>>20)
	}
	restored, lost := s.plan.Restore(name, original, written)
	if len(lost) > 0 {
		return errors.New("your value of " + printable.Short(strings.Join(lost, ", "), 200) + " would be lost")
	}
	if bytes.Equal(restored, original) {
		return nil
	}
	s.plan.NoteAdded(name, original, written)
	// The file grows first, so that a full disk leaves the old content whole.
	if len(restored) > len(original) {
		if _, err := file.WriteAt(restored[len(original):], int64(len(original))); err != nil {
			return errors.Join(err, file.Truncate(int64(len(original))))
		}
	}
	if _, err := file.WriteAt(restored, 0); err != nil {
		return err
	}
	return file.Truncate(int64(len(restored)))
}
