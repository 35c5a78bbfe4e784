package wasm

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/tetratelabs/wazero"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// cache is the folder of compiled modules, or "" if there is none. It holds machine code that this process runs, so it
// lies in the state directory, which no sandbox sees.
type cache string

const maxCache = 1 << 30

func cacheOf(host config.Host) cache {
	if host.StateDir() == "" {
		return ""
	}
	return cache(hostfs.Resolve(path.Join(host.StateDir(), config.WASMCache)).Path)
}

func (c cache) open() wazero.CompilationCache {
	if c != "" {
		if opened, err := wazero.NewCompilationCacheWithDir(string(c)); err == nil {
			return opened
		}
	}
	return wazero.NewCompilationCache()
}

func (c cache) clear() {
	if c != "" {
		_ = hostfs.RemoveAll(string(c))
	}
}

// prune drops the oldest entries past the limit.
func (c cache) prune() {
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
		if size += e.Size(); size > maxCache {
			_ = os.Remove(e.name) //nolint:forbidigo // in the state directory
		}
	}
}
