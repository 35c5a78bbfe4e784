package layout

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Package managers record where each package came from, with the login if its URL had one.

const (
	// mostLogins bounds the masks in one cache. A registry's URL with a login in it gives each entry one.
	mostLogins = 100
	// ScansDir is in the state directory. Its last name is the format's version.
	ScansDir = "scans/v1"
	// worthRemembering is how many files take longer to read than a scan takes to store.
	worthRemembering = 200
	// writingTime is how long after a change to its stamps a tool may still be writing an entry.
	writingTime = time.Minute
)

var (
	urlLogin = regexp.MustCompile(`://[^/\s"]+@`)
	// loginInName is a URL with a login, as Bun and pnpm spell it in a file's name.
	loginInName = regexp.MustCompile(`https?:/[^/@]+@|https?\+\+\+[^@+]+(\+[^@+]+)?@([a-zA-Z][\w-]*[.+]|(\d+\.){3})`)
)

// withoutLogins is hideLogins for JSON too. It spares the examples in the copy that Yarn keeps of a README.
func withoutLogins(text []byte) (shown []byte) {
	if bytes.IndexByte(text, '@') < 0 {
		return text
	}
	for line := range bytes.Lines(text) {
		if !bytes.HasPrefix(bytes.TrimSpace(line), []byte(`"readme":`)) {
			line = urlLogin.ReplaceAllFunc(line, hideLogins)
		}
		shown = append(shown, line...)
	}
	return shown
}

// canMaskLogins reports whether masks can keep a cache's logins from a command, and warns if not. No mask hides a name,
// and a tool cannot work with a masked database.
func (p *planner) canMaskLogins(part toolPart, withLogins []string) bool {
	isInName := slices.ContainsFunc(matches(part.path, part.urlNames), loginInName.MatchString)
	if len(withLogins) <= mostLogins && !isInName && !p.hasLoginInDatabase(part) {
		return true
	}
	const format = "%s is left out, as %s has recorded URLs with a password there; " +
		"empty it and keep logins out of URLs, or silence this with --deny-read"
	if _, _, isKnown := nearest(p.tools.leftOut, part.path); !isKnown {
		p.warn(format, part.path, part.tool.name)
	}
	p.tools.leftOut[part.path] = true
	return false
}

func (p *planner) maskLogins(part toolPart, withLogins []string) {
	for _, name := range withLogins {
		file := p.fs.Resolve(part.path + "/" + name).Path
		r := restriction{origin: "a URL in it holds a login"}
		if content, err := readReal(file, paths.MaxCredentialFile); err == nil {
			r.disguise = p.addDisguise(withoutLogins(content))
		}
		p.deny(p.hidden, file, r)
	}
}

func (p *planner) hasLoginInDatabase(part toolPart) bool {
	if len(matches(part.path, part.urlDatabases)) == 0 {
		return false
	}
	scan := func() (watched, found []string) { return scanDatabases(part.path, part.urlDatabases) }
	return len(remembered(part.path, p.scanFile(part, part.urlDatabases), time.Now(), scan)) > 0
}

// findLogins returns the names of a part's files in which a URL has a login.
func (p *planner) findLogins(part toolPart) []string {
	switch {
	case part.urlRecords != "":
		scan := func() (watched, found []string) { return scanTree(part.path, part.urlRecords) }
		return remembered(part.path, p.scanFile(part, part.urlRecords), time.Now(), scan)
	case part.urlFiles == "":
		return nil
	case part.stamps == "":
		return scanForLogins(part, "", time.Now())
	}
	return scanForLogins(part, p.scanFile(part, part.urlFiles), time.Now())
}

// scanFile returns where a part's scan for the globs is remembered, or "".
func (p *planner) scanFile(part toolPart, globs string) string {
	state := p.Host.StateDir()
	if !p.fs.Exists(state) {
		return ""
	}
	key := fmt.Sprint(part.path, globs, hostfs.Lstat(part.path).Inode)
	return fmt.Sprintf("%s/%s/%.16x", p.fs.Resolve(state).Path, ScansDir, sha256.Sum256([]byte(key)))
}

// loginScan is what is remembered of a large cache. Without it, a start only takes longer.
type loginScan struct {
	// Changed is the last change to the part's stamps before the scan. Files from well before that have been read.
	Changed int64 `json:"changed"`
	// IsSettled means that the tool had finished writing.
	IsSettled bool     `json:"settled"`
	Found     []string `json:"found"`
}

// scanForLogins reads only what is new since the scan that a file remembers. That file may be "".
func scanForLogins(part toolPart, file string, now time.Time) []string {
	var last, scan loginScan
	if data, _ := hostfs.ReadFile(file, 16<<20); json.Unmarshal(data, &last) != nil {
		last = loginScan{}
	}
	for _, name := range append(matches(part.path, part.stamps), ".") {
		scan.Changed = max(scan.Changed, hostfs.Lstat(part.path+"/"+name).Changed)
	}
	if last.IsSettled && last.Changed == scan.Changed {
		return last.Found
	}
	scan.IsSettled = now.UnixNano() > scan.Changed+int64(cmp.Or(part.stampLag, writingTime))
	var count atomic.Int64
	scan.Found = filterMatches(part.path, part.urlFiles, func(name string) bool {
		count.Add(1)
		info := hostfs.Lstat(part.path + "/" + name)
		if info.Changed < last.Changed-int64(writingTime) && !slices.Contains(last.Found, name) {
			return false
		}
		content, _ := hostfs.ReadFile(part.path+"/"+name, 16<<20)
		return !bytes.Equal(content, withoutLogins(content))
	})
	if data, err := json.Marshal(scan); err == nil && file != "" && count.Load() >= worthRemembering {
		_ = hostfs.WriteState(file, data)
	}
	return scan.Found
}

// filterMatches returns, in order, those of matches that pass a test. It shares the folders out among all processors.
func filterMatches(dir, globs string, passes func(name string) bool) (names []string) {
	for glob := range strings.FieldsSeq(globs) {
		elements := strings.SplitN(glob, "/", 3)
		last := len(elements) - 1
		folders := []string{"."}
		if last > 0 {
			folders = matches(dir, path.Join(elements[:last]...))
		}
		found := make([][]string, min(len(folders), runtime.GOMAXPROCS(0)))
		var workers sync.WaitGroup
		for worker := range found {
			workers.Go(func() {
				for i := worker; i < len(folders); i += len(found) {
					for _, name := range matches(path.Join(dir, folders[i]), elements[last]) {
						if name = path.Join(folders[i], name); passes(name) {
							found[worker] = append(found[worker], name)
						}
					}
				}
			})
		}
		workers.Wait()
		names = append(names, slices.Concat(found...)...)
	}
	slices.Sort(names)
	return names
}
