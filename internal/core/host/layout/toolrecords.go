package layout

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Two kinds of records that toollogins.go's scan cannot serve: those that lie at any depth, and databases.

// recordScan is what is remembered of them. It holds while none of the paths has changed.
type recordScan struct {
	// Paths has a line for each path whose change could bring a login.
	Paths string `json:"paths"`
	// Since is a time well before the scan.
	Since int64    `json:"since"`
	Found []string `json:"found"`
}

// holds looks at the paths on each processor, as Maven's repository has tens of thousands.
func (s recordScan) holds(dir string) bool {
	names := strings.Split(s.Paths, "\n")
	isChanged := func(name string) bool {
		info := hostfs.Lstat(dir + "/" + name)
		return info.Mode == 0 || info.Changed >= s.Since
	}
	var hasChanged atomic.Bool
	var group sync.WaitGroup
	for part := range slices.Chunk(names, len(names)/runtime.GOMAXPROCS(0)+1) {
		group.Go(func() {
			if slices.ContainsFunc(part, isChanged) {
				hasChanged.Store(true)
			}
		})
	}
	group.Wait()
	return !hasChanged.Load()
}

// remembered returns what scan finds in a folder, from a file if that still holds. The file may be "".
func remembered(dir, file string, now time.Time, scan func() (watched, found []string)) []string {
	const coarsestClock = 2 * time.Second
	var last recordScan
	if data, _ := hostfs.ReadFile(file, 64<<20); json.Unmarshal(data, &last) == nil && last.holds(dir) {
		return last.Found
	}
	watched, found := scan()
	data, err := json.Marshal(recordScan{strings.Join(watched, "\n"), now.Add(-coarsestClock).UnixNano(), found})
	if err == nil && file != "" {
		_ = hostfs.WriteState(file, data)
	}
	return found
}

// scanTree finds the files with a login among those that have one of the names, at any depth.
func scanTree(dir, globs string) (watched, found []string) {
	patterns := strings.Fields(globs)
	isRecord := func(name string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool {
			fits, _ := path.Match(pattern, name)
			return fits
		})
	}
	names, _ := hostfs.Walk(dir, func(_ string, entry fs.DirEntry) (match, descend bool) {
		return entry.IsDir() || isRecord(entry.Name()), true
	})
	watched = []string{"."}
	for _, name := range names {
		rel := strings.TrimPrefix(name, dir+"/")
		watched = append(watched, rel)
		if !isRecord(path.Base(rel)) {
			continue
		}
		if content, _ := hostfs.ReadFile(name, 16<<20); !bytes.Equal(content, withoutLogins(content)) {
			found = append(found, rel)
		}
	}
	return watched, found
}

// scanDatabases finds the databases that hold a login.
func scanDatabases(dir, globs string) (watched, found []string) {
	watched = []string{"."}
	for glob := range strings.FieldsSeq(globs) {
		for ; glob != "."; glob = path.Dir(glob) {
			watched = append(watched, matches(dir, glob)...)
		}
	}
	for _, name := range matches(dir, globs) {
		file, err := hostfs.OpenRegular(dir + "/" + name)
		if err != nil {
			continue // nor could a command read it
		}
		if holdsLogin(file) {
			found = append(found, name)
		}
		_ = file.Close()
	}
	return watched, found
}

// binaryLogin is urlLogin for binary data, in which other bytes may follow a host's name at once.
var binaryLogin = regexp.MustCompile(`://[!#-.0-~]+@`)

// longestLogin is how far the pieces of a database overlap.
const longestLogin = 8 << 10

// holdsLogin reads a file of any size in pieces. One that cannot be read to its end counts as holding a login.
func holdsLogin(file io.Reader) bool {
	piece := make([]byte, 32*longestLogin)
	for kept := 0; ; kept = copy(piece, piece[len(piece)-longestLogin:]) {
		count, err := io.ReadFull(file, piece[kept:])
		for _, login := range binaryLogin.FindAll(piece[:kept+count], -1) {
			if !bytes.Equal(login, hideLogins(login)) {
				return true
			}
		}
		if err != nil {
			return !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF)
		}
	}
}
