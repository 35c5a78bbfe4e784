// Package wasmcache keeps the machine code of compiled WASM modules between runs. Package wasm fills the cache, and
// `cordon clean` empties it.
package wasmcache

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/tetratelabs/wazero"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Cache is the folder of compiled modules, or "" if there is none. It holds machine code that Cordon runs, so it lies
// in the state directory, which no sandbox sees.
type Cache string

const (
	// dir is in the state directory. It ends in the format's version.
	dir     = "wasm/v1"
	maxSize = 1 << 30
)

// In returns the cache in a state directory, which may be "".
func In(stateDir string) Cache {
	if stateDir == "" {
		return ""
	}
	return Cache(hostfs.Resolve(path.Join(stateDir, dir)).Path)
}

// Open returns the cache for wazero. If the folder cannot be used, that cache is only in memory.
func (c Cache) Open() wazero.CompilationCache {
	if c != "" {
		if opened, err := wazero.NewCompilationCacheWithDir(string(c)); err == nil {
			return opened
		}
	}
	return wazero.NewCompilationCache()
}

// Clear drops every entry.
func (c Cache) Clear() error {
	if c == "" {
		return nil
	}
	return hostfs.RemoveAll(string(c))
}

// Prune drops the oldest entries past the size limit.
func (c Cache) Prune() {
	if c == "" {
		return
	}
	type entry struct {
		fs.FileInfo
		name string
	}
	var entries []entry
	_ = filepath.WalkDir(string(c), func(name string, found fs.DirEntry, err error) error {
		if err == nil && !found.IsDir() {
			if info, err := found.Info(); err == nil {
				entries = append(entries, entry{info, name})
			}
		}
		return nil
	})
	slices.SortFunc(entries, func(a, b entry) int { return b.ModTime().Compare(a.ModTime()) })
	var size int64
	for _, e := range entries {
		if size += e.Size(); size > maxSize {
			_ = os.Remove(e.name) //nolint:forbidigo // in the state directory
		}
	}
}
