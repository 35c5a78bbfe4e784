package journal

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// What a sandbox has written to a credential file is no secret from later runs. Each note holds for one file only.
// Otherwise a command could write guesses elsewhere, and see which of them uncovers the user's file.

// The kinds of fact about a credential file.
const (
	// WrittenKind is followed by a place, and the digest of a version that a sandbox has written there.
	WrittenKind = "written "
	// DoubtedKind is followed by the place of a hidden file whose entry in git's index a sandbox may have chosen.
	DoubtedKind = "doubted "
)

// keptVersions lets an undo go back some way, and bounds the guesses at a value that the user has yet to fill in.
const keptVersions = 16

// placeOf names a file, or one key in it, in a way that outlasts a move of its folder.
func placeOf(name, key string) string {
	return shortDigest(fmt.Appendf(nil, "%s %q %q", hostfs.Identity(path.Dir(name)), path.Base(name), key))
}

func shortDigest(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:16])
}

// NoteWritten notes that a sandbox has written all of the file at a real path.
func (m *Memory) NoteWritten(name string, content []byte) error {
	return m.Add(WrittenKind + placeOf(name, "") + " " + shortDigest(content))
}

// IsWritten reports whether content is among the latest versions that NoteWritten was given for a file.
func (m *Memory) IsWritten(name string, content []byte) bool {
	return m.hasVersion(placeOf(name, ""), shortDigest(content))
}

// NoteSetting is NoteWritten for one value in a file of the user's.
func (m *Memory) NoteSetting(name, key, value string) error {
	return m.Add(WrittenKind + placeOf(name, key+"=") + " " + shortDigest([]byte(value)))
}

// HasSetting is IsWritten for NoteSetting.
func (m *Memory) HasSetting(name, key, value string) bool {
	return m.hasVersion(placeOf(name, key+"="), shortDigest([]byte(value)))
}

// Doubt notes that git's index can no longer show that the file at a real path is tracked.
func (m *Memory) Doubt(name string) error { return m.Add(DoubtedKind + placeOf(name, "")) }

// IsDoubted reports whether Doubt was given a file.
func (m *Memory) IsDoubted(name string) bool { return m.Has(DoubtedKind + placeOf(name, "")) }

func (m *Memory) hasVersion(place, digest string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refresh()
	return slices.Contains(m.versions[place], digest)
}

// takeVersion takes the text of a fact of the WrittenKind.
func (m *Memory) takeVersion(text string) {
	place, digest, _ := strings.Cut(text, " ")
	others := slices.DeleteFunc(m.versions[place], func(known string) bool { return known == digest })
	m.versions[place] = append(others[max(len(others)+1-keptVersions, 0):], digest)
}
