package resume

import (
	"bytes"
	"cmp"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Worktree is a folder other than the workspace in which the agent has run.
type Worktree struct {
	Dir string
	// Used is when its last run ended, in nanoseconds.
	Used int64
}

const (
	maxSessionFile = 512 << 20
	// mostSearched is how many session files are searched by content, newest first.
	mostSearched = 200
)

// named returns the words that a session's ID or title may follow.
func (r Spec) named() []string {
	for i, word := range r.Args {
		if flag, isJoined := strings.CutSuffix(word, "="+sessionName); isJoined {
			return append([]string{flag}, r.Named...)
		}
		if word == sessionName && i > 0 {
			return append([]string{r.Args[i-1]}, r.Named...)
		}
	}
	return r.Named
}

// latest returns the words that ask for the latest session.
func (r Spec) latest() []string {
	if len(r.Args) == 1 && !strings.Contains(r.Args[0], sessionName) {
		return slices.Concat(r.Args, r.Latest)
	}
	return r.Latest
}

// IsKnown reports whether the profile tells how any session is asked for.
func (r Spec) IsKnown() bool { return len(r.named())+len(r.latest()) > 0 }

// IsAskedBy reports whether the user's arguments ask for an earlier session.
func (r Spec) IsAskedBy(args []string) bool { return r.wishIn(args).isResume }

// WorktreeOf returns the folder of the worktree, among those listed newest first, in which that session ran. It returns
// "" if it ran in none. home is the agent's.
func (r Spec) WorktreeOf(args []string, home, workspace string, worktrees []Worktree, wantsWorktree bool) string {
	if len(worktrees) == 0 {
		return ""
	}
	finder := sessionFinder{home, workspace, worktrees, sessionFiles(home, r.Sessions)}
	return finder.worktreeOf(r.wishIn(args), wantsWorktree)
}

// wish is what the arguments ask to resume.
type wish struct {
	isResume, isLatest bool
	// name follows a word that resumes at once, and ids are the arguments from there on that may be IDs.
	name string
	ids  []string
}

func (r Spec) wishIn(args []string) (w wish) {
	const shortestID = 8
	named := r.named()
	for i, arg := range args {
		if arg == "--" {
			break
		}
		flag, value, hasValue := strings.Cut(arg, "=")
		switch {
		case slices.Contains(r.latest(), arg):
			return wish{isResume: true, isLatest: true}
		case slices.Contains(named, flag):
			if !hasValue && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
				value = args[i+1]
			}
			w = wish{isResume: true, name: value}
			arg = value
		}
		if w.isResume && len(arg) >= shortestID && strings.ContainsAny(arg, "0123456789") {
			w.ids = append(w.ids, arg)
		}
	}
	w.isLatest = w.name == "latest"
	return w
}

// sessionFinder searches an agent's home. A command can write anything there, so it only chooses among the worktrees.
type sessionFinder struct {
	home, workspace string
	// worktrees and files have the newest first.
	worktrees []Worktree
	files     []sessionFile
}

type sessionFile struct {
	// name starts at the home.
	name     string
	modified int64
}

func (f sessionFile) isDatabase() bool { return !strings.HasPrefix(path.Ext(f.name), ".json") }

// worktreeOf returns the folder of the worktree whose session a wish asks for, or "". wantsWorktree says that the user
// has asked for one, and so means the latest if the wish leaves it open.
func (s sessionFinder) worktreeOf(w wish, wantsWorktree bool) string {
	if dir := s.folderOfNamed(w); dir != "" {
		return s.unlessWorkspace(dir)
	}
	if !wantsWorktree && !w.isLatest {
		return ""
	}
	newest := s.worktrees[0]
	for _, file := range s.files[:min(len(s.files), mostSearched)] {
		if file.isDatabase() && (wantsWorktree || file.modified <= newest.Used) {
			return newest.Dir
		}
		if dir := s.unlessWorkspace(s.folderOf(file)); dir != "" || !wantsWorktree {
			return dir
		}
	}
	if wantsWorktree {
		return newest.Dir
	}
	return ""
}

func (s sessionFinder) unlessWorkspace(dir string) string {
	if dir == s.workspace {
		return ""
	}
	return dir
}

// folderOfNamed returns where a session with the wish's ID or title ran, or "" if it finds none.
func (s sessionFinder) folderOfNamed(w wish) string {
	if w.isLatest {
		return ""
	}
	for _, file := range s.files {
		if slices.ContainsFunc(w.ids, func(id string) bool { return strings.Contains(file.name, id) }) {
			return s.folderOf(file)
		}
	}
	if w.name == "" {
		return ""
	}
	found := ""
	for _, file := range s.files[:min(len(s.files), mostSearched)] {
		data := s.read(file)
		switch {
		case !file.isDatabase() && bytes.Contains(data, []byte(`"`+w.name+`"`)):
			return s.folderOf(file)
		case file.isDatabase() && bytes.Contains(data, []byte(w.name)):
			if dir := s.worktreeAfter(w.name, data); dir != "" {
				return dir
			}
			found = s.workspace // unless the database's log says otherwise
		}
	}
	return found
}

func (s sessionFinder) read(file sessionFile) []byte {
	data, _ := hostfs.ReadBeneath(s.home, file.name, maxSessionFile)
	return data
}

// folderOf returns the worktree that a session's path names, or else the last one that it ran in, or the workspace.
func (s sessionFinder) folderOf(file sessionFile) string {
	if dir := s.worktreeIn([]byte(file.name)); dir != "" || file.isDatabase() {
		return cmp.Or(dir, s.workspace)
	}
	for _, cwd := range slices.Backward(regexp.MustCompile(`"cwd": ?"[^"]*`).FindAll(s.read(file), -1)) {
		if dir := s.worktreeIn(cwd); dir != "" {
			return dir
		}
	}
	return s.workspace
}

// worktreeAfter finds a session's row in a database, in which the folder closely follows the ID.
func (s sessionFinder) worktreeAfter(id string, data []byte) string {
	const otherColumns = 160
	for {
		_, rest, isFound := bytes.Cut(data, []byte(id))
		if !isFound {
			return ""
		}
		data = rest
		if dir := s.worktreeIn(data[:min(len(data), otherColumns+len(s.worktrees[0].Dir))]); dir != "" {
			return dir
		}
	}
}

// worktreeIn goes by a worktree's own name, which survives the ways in which agents encode a path.
func (s sessionFinder) worktreeIn(text []byte) string {
	for _, worktree := range s.worktrees {
		if bytes.Contains(text, []byte(path.Base(worktree.Dir))) {
			return worktree.Dir
		}
	}
	return ""
}

// sessionFiles expands globs in a home, newest first. It follows no link.
func sessionFiles(home string, globs []string) (files []sessionFile) {
	for _, glob := range globs {
		glob = strings.TrimPrefix(glob, "~/")
		elements := strings.Split(glob, "/")
		names, _ := hostfs.Walk(home, func(rel string, entry fs.DirEntry) (match, descend bool) {
			depth := strings.Count(rel, "/") + 1
			fits, _ := path.Match(elements[depth-1], entry.Name())
			return fits && depth == len(elements) && entry.Type().IsRegular(), fits && depth < len(elements)
		})
		for _, name := range names {
			files = append(files, sessionFile{strings.TrimPrefix(name, home+"/"), hostfs.Lstat(name).Modified})
		}
	}
	slices.SortFunc(files, func(a, b sessionFile) int { return cmp.Compare(b.modified, a.modified) })
	return files
}
