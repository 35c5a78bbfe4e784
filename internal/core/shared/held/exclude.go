package held

import (
	"errors"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// When git deletes a file and the deletion is held, the file stays with no entry in the index. Git would take it for a
// new file, and `git add -A` would revert the deletion. So it is listed in the repository's info/exclude meanwhile.

const (
	// excludeNote precedes each such line. The work tree's top follows, as linked work trees share the file.
	excludeNote    = "# Its deletion waits for `cordon review` in "
	maxExcludeFile = 1 << 20
)

// Exclude brings a git directory's info/exclude in line with the deletions that are held in its work tree.
func (s *Store) Exclude(gitDir string) error {
	top, rels := s.checkouts(gitDir)
	if len(rels) == 0 || strings.ContainsAny(top, "\r\n") {
		return nil
	}
	var deleted []string
	for _, rel := range rels {
		if w := s.Get(top + "/" + rel); w != nil && !w.Exists() && !strings.ContainsAny(rel, "\r\n") {
			deleted = append(deleted, rel)
		}
	}
	info := gitrepo.CommonDir(gitDir) + "/info"
	if len(deleted) > 0 {
		_ = hostfs.MakeDir(info, 0o755) // the write meets the same error
	}
	err := hostfs.With(info+"/exclude", false, func(file hostfs.Entry) error {
		old, err := file.Read(maxExcludeFile)
		if err != nil && !hostfs.IsAbsent(err) {
			return err
		}
		if text := withExcluded(string(old), top, deleted); text != string(old) {
			return replace(file, text)
		}
		return nil
	})
	if len(deleted) == 0 && hostfs.IsCutOff(err) {
		return nil
	}
	return err
}

// withExcluded returns an exclude file whose lines for one work tree name just these paths.
func withExcluded(text, top string, rels []string) string {
	note := excludeNote + top + "\n"
	var kept strings.Builder
	followsNote := false
	for line := range strings.Lines(text) {
		if line != note && !followsNote {
			kept.WriteString(line)
		}
		followsNote = line == note
	}
	if len(rels) > 0 && kept.Len() > 0 && !strings.HasSuffix(kept.String(), "\n") {
		kept.WriteString("\n")
	}
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `)
	for _, rel := range rels {
		kept.WriteString(note + "/" + escape.Replace(rel) + "\n")
	}
	return kept.String()
}

func replace(file hostfs.Entry, text string) error {
	temp := file.Sibling(file.Name + ".cordon")
	_ = temp.Remove() // a crash may have left it
	out, err := temp.Create(0o644)
	if err != nil {
		return err
	}
	_, err = out.WriteString(text)
	if err = errors.Join(err, out.Close()); err != nil {
		return errors.Join(err, temp.Remove())
	}
	return temp.MoveTo(file)
}

// TrackedAgain returns the paths whose deletion is held, and that a new index lists although the old one did not.
func (s *Store) TrackedAgain(gitDir string, old, index []byte) (names []string) {
	top, rels := s.checkouts(gitDir)
	if len(rels) == 0 {
		return nil
	}
	repo := gitrepo.Open(gitrepo.CommonDir(gitDir))
	before, _ := repo.IndexEntries(gitDir, old, rels)
	after, _ := repo.IndexEntries(gitDir, index, rels)
	for _, entry := range after {
		w := s.Get(top + "/" + entry.Path)
		if w != nil && !w.Exists() && !lists(before, entry.Path) {
			names = append(names, w.Path)
		}
	}
	return names
}
