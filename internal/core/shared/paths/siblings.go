package paths

import (
	"path"
	"slices"
	"strings"
)

// temporaryMarks are parts of the names that programs give a lock, or a new version before they rename it.
var temporaryMarks = []string{".lock", ".lck", "tmp", ".temp", ".swp", ".goutputstream-"}

// inPlacePatterns match the temporary files of `sed -i` and `perl -i`.
var inPlacePatterns = []string{"sed??????", "XX??????"}

// databaseSuffixes name SQLite's logs. If the host's programs could not see them, the database could be damaged.
var databaseSuffixes = []string{"-journal", "-wal", "-shm"}

// IsSibling reports whether a name looks like that of a lock or a temporary file for the file of another name.
func IsSibling(name, file string) bool {
	if name == file || slices.Contains(databaseSuffixes, strings.TrimPrefix(name, file)) {
		return false
	}
	const hiding = ".#~_"
	own := strings.TrimLeft(file, hiding)
	if own != "" && strings.HasPrefix(strings.TrimLeft(name, hiding), own) {
		return true
	}
	for _, pattern := range inPlacePatterns {
		if isMatch, _ := path.Match(pattern, name); isMatch {
			return true
		}
	}
	return slices.ContainsFunc(temporaryMarks, func(mark string) bool { return strings.Contains(name, mark) })
}
