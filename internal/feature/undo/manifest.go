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

// manifest has the state of each path. A file's slot is the digest of its content. A derived folder has the slot
// derivedMark, and what it holds is not listed.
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

// linkContents links the cached contents that the log needs into the run's own folder, so that the cache can go.
//
//nolint:forbidigo // in the state directory
func (c *changeLog) linkContents() error {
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

// closeCheckpoint removes a run's manifest, which marks its checkpoint as finished.
func closeCheckpoint(run journal.Run) error { return hostfs.Own(manifestFile(run)).Remove() }

// sealAbandoned seals the checkpoints of killed runs. Otherwise the next run's changes would be taken for theirs.
func sealAbandoned(recordsDir string) {
	entries, _, _ := hostfs.List(manifestsDir(recordsDir), 0)
	for _, entry := range entries {
		run := journal.Run{RecordsDir: recordsDir, ID: entry.Name()}
		record, err := run.Record()
		age := time.Since(time.Unix(0, hostfs.Lstat(manifestFile(run)).Modified))
		if hostfs.IsAbsent(err) && age > time.Hour {
			_ = closeCheckpoint(run) // the run has been deleted
		} else if err == nil {
			_, _ = run.IfOver(func() error {
				c, err := load(run, record.Workspace, runOver)
				if err == nil && (c == nil || c.sealed) {
					err = closeCheckpoint(run)
				}
				return err
			})
		}
	}
}

// dropUnusedContents deletes the cached contents that no unfinished checkpoint lists. It does nothing while another
// checkpoint is being taken.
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
		_ = os.Remove(contentsDir(recordsDir) + "/" + slot) //nolint:forbidigo // in the state directory
	}
}

// HasUnfinished reports whether a run with an unsealed checkpoint still needs the workspace's cache.
func HasUnfinished(recordsDir string) bool {
	entries, _, _ := hostfs.List(manifestsDir(recordsDir), 0)
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return HasLog(journal.Run{RecordsDir: recordsDir, ID: entry.Name()})
	})
}
