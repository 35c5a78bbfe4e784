package hostfs

import (
	"io/fs"
	"path"
	"runtime"
	"slices"
	"sync"
)

// Visit judges one entry of a walk, by its path from the walk's start. It is
// called from several goroutines.
type Visit func(rel string, entry fs.DirEntry) (match, descend bool)

// Walk searches dir in parallel, and follows no links. It returns the matches,
// and the folders that it could not list, each sorted.
func Walk(dir string, visit Visit) (matches, unlisted []string) {
	w := walker{dir: dir, visit: visit, spare: make(chan struct{}, runtime.GOMAXPROCS(0))}
	w.folder("")
	w.running.Wait()
	slices.Sort(w.matches)
	slices.Sort(w.unlisted)
	return w.matches, w.unlisted
}

type walker struct {
	dir     string
	visit   Visit
	spare   chan struct{}
	running sync.WaitGroup

	mu                sync.Mutex
	matches, unlisted []string
}

func (w *walker) folder(rel string) {
	entries, _, err := List(path.Join(w.dir, rel), 0)
	if err != nil && !IsAbsent(err) {
		w.record(&w.unlisted, rel)
	}
	if rel != "" {
		rel += "/"
	}
	for _, entry := range entries {
		child := rel + entry.Name()
		match, descend := w.visit(child, entry)
		if match {
			w.record(&w.matches, child)
		}
		if !descend || !entry.IsDir() {
			continue
		}
		select {
		case w.spare <- struct{}{}:
			w.running.Go(func() {
				w.folder(child)
				<-w.spare
			})
		default:
			w.folder(child)
		}
	}
}

func (w *walker) record(list *[]string, rel string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*list = append(*list, path.Join(w.dir, rel))
}
