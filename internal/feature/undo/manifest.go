package undo

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

func contentsDir(recordsDir string) string  { return journal.CacheDir(recordsDir) + "/contents" }
func latestFile(recordsDir string) string   { return journal.CacheDir(recordsDir) + "/manifest" }
func manifestsDir(recordsDir string) string { return journal.CacheDir(recordsDir) + "/unfinished" }

func manifestFile(run journal.Run) string { return manifestsDir(run.RecordsDir) + "/" + run.ID }

// manifest has the state of each path, whose slot is the digest of its content.
// A derived folder has the slot derivedMark, and what it holds is not listed.
type manifest map[string]state

const derivedMark = "0"

func readManifest(name string) (manifest, error) {
	m := manifest{}
	err := journal.ReadLines(name, func(head, name string) {
		if s, slot, ok := parseState(strings.TrimPrefix(head, "file ")); ok {
			s.slot = strings.Clone(slot)
			m[strings.Clone(name)] = s
			noteSize(len(m))
		}
	})
	return m, err
}

func (m manifest) store(name string) error {
	return replaceLines(name, func(emit func(line)) {
		for name, s := range m {
			emit(line{s.format("file", s.slot), name})
		}
	})
}

// adoptContents gives the run its own links to the stored contents that it needs.
func (c *changes) adoptContents() error {
	for slot := range c.usedSlots() {
		own := savedDir(c.run) + "/" + slot
		if stored := c.savedFile(slot); stored != own && os.Link(stored, own) != nil {
			if err := copyFile(stored, hostfs.Own(own)); err != nil && !hostfs.IsAbsent(err) {
				_ = os.Remove(own)
				return err
			}
		}
	}
	return nil
}

func closeCheckpoint(run journal.Run) error { return hostfs.Own(manifestFile(run)).Remove() }

// sealAbandoned finishes the checkpoints of killed runs, before more is changed that is not theirs.
func sealAbandoned(recordsDir string) {
	entries, _, _ := hostfs.List(manifestsDir(recordsDir), 0)
	for _, entry := range entries {
		run := journal.Run{RecordsDir: recordsDir, ID: entry.Name()}
		record, err := run.Record()
		if hostfs.IsAbsent(err) && time.Since(time.Unix(0, hostfs.Lstat(manifestFile(run)).Modified)) > time.Hour {
			_ = closeCheckpoint(run)
		} else if err == nil {
			_, _ = run.IfOver(func() error {
				c, err := load(run, record.Workspace, true)
				if err == nil && (c == nil || c.sealed) {
					err = closeCheckpoint(run)
				}
				return err
			})
		}
	}
}

// dropUnusedContents does nothing while another checkpoint is being taken.
func dropUnusedContents(recordsDir string) {
	unlock, err := hostfs.LockWithin(contentsDir(recordsDir), time.Nanosecond)
	if err != nil {
		return
	}
	defer unlock()
	unused := storedContents(recordsDir)
	entries, _, _ := hostfs.List(manifestsDir(recordsDir), 0)
	for _, entry := range entries {
		listed, err := readManifest(manifestsDir(recordsDir) + "/" + entry.Name())
		if err != nil && !hostfs.IsAbsent(err) {
			return
		}
		for _, s := range listed {
			delete(unused, s.slot)
		}
	}
	for slot := range unused {
		_ = os.Remove(contentsDir(recordsDir) + "/" + slot)
	}
}

// HasUnfinished reports whether a run that is on record still needs the workspace's cache for its checkpoint.
func HasUnfinished(recordsDir string) bool {
	entries, _, _ := hostfs.List(manifestsDir(recordsDir), 0)
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return HasLog(journal.Run{RecordsDir: recordsDir, ID: entry.Name()})
	})
}
