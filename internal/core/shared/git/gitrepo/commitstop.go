package gitrepo

import (
	"encoding/binary"
	"slices"
)

// Git makes no tree, and so no commit, from an index that has one path both as a file and as a folder. Its error quotes
// the two entries. They outlast `git add`, need nothing in the work tree, and go with an abort or a reset.

// CommitStop is the first of those entries.
const CommitStop = "cordon holds a conflict"

var commitStops = []string{CommitStop, CommitStop + "/run cordon review"}

// StopCommits returns the index data with those entries, which then name a blob of the repository's. If blob is "", it
// returns the data without them.
func (r *Repo) StopCommits(gitDir string, data []byte, blob string) ([]byte, error) {
	index, err := r.parseIndex(gitDir, data, nil)
	if err != nil {
		return nil, err
	}
	var kept []IndexEntry
	entries := index.entries()
	for entry := entries.next(); entry != nil; entry = entries.next() {
		if !slices.Contains(commitStops, string(entry.Path)) {
			own := *entry
			own.Path, own.ID, own.Stat = slices.Clone(entry.Path), slices.Clone(entry.ID), slices.Clone(entry.Stat)
			kept = append(kept, own)
		}
	}
	if entries.err != nil {
		return nil, entries.err
	}
	if blob != "" {
		for _, name := range commitStops {
			stop := IndexEntry{Path: []byte(name), ID: []byte(blob), Mode: ModeFile, Flags: uint32(BothMarks)}
			kept = append(kept, stop)
		}
	}
	slices.SortFunc(kept, func(a, b IndexEntry) int { return compareEntries(&a, &b) })
	out := encodeEntries(kept)
	// The other extensions are caches, or go by the entries' positions.
	for _, name := range []string{resolveUndoExtension, sparseExtension} {
		if ext := index.extension(name); ext != nil {
			out = append(binary.BigEndian.AppendUint32(append(out, name...), uint32(len(ext))), ext...)
		}
	}
	out = r.appendChecksum(out)
	// What now ends the file must not pass for an offset.
	if _, err := parseIndexFile(out, r.IDSize()); err != nil {
		return nil, err
	}
	return out, nil
}
