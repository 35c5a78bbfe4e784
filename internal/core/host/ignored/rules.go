package ignored

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitignore"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const (
	maxList = 256 << 10
	// unknown stands for a list that is too large to be read, and so may bring any file back.
	unknown = "!*"
	// note precedes each line that is added.
	note = "# Cordon keeps this file ignored, as it is hidden from sandboxes:\n"
)

// rules is all that decides whether one work tree ignores one file.
type rules struct {
	top, rel    string
	ignoresCase bool
	// lists start with the user's global one, and files has the path of each.
	lists []gitignore.List
	files []string
}

func (r rules) equal(other rules) bool {
	return r.top == other.top && r.rel == other.rel && r.ignoresCase == other.ignoresCase &&
		slices.Equal(r.lists, other.lists)
}

func (r rules) match() (isIgnored bool, by int) {
	return gitignore.Match(r.lists, r.rel, r.ignoresCase)
}

// needsAddedLine reports whether the file would not be ignored without the lines that were added for it.
func (r rules) needsAddedLine() bool {
	r.lists = slices.Clone(r.lists)
	for i, list := range r.lists {
		r.lists[i].Text = strings.ReplaceAll(list.Text, r.addition(i), "")
	}
	isIgnored, _ := r.match()
	return !isIgnored
}

func (r rules) addition(list int) string {
	return note + gitignore.Line(r.rel[len(r.lists[list].Base):]) + "\n"
}

// add appends the line for the file to one of the lists.
func (r rules) add(list int) error {
	name, text := r.files[list], r.addition(list)
	if old := r.lists[list].Text; old != "" && !strings.HasSuffix(old, "\n") {
		text = "\n" + text
	}
	if info := hostfs.Lstat(name); info.Mode != 0 && (info.Size > maxList || unix.Access(name, unix.R_OK) != nil) {
		return errors.New("it cannot be read")
	}
	if path.Base(name) == "exclude" {
		_ = hostfs.MakeDir(path.Dir(name), 0o755) // the write meets the same error
	}
	return hostfs.With(name, true, func(entry hostfs.Entry) error {
		file, err := entry.Open(os.O_WRONLY | os.O_APPEND)
		if hostfs.IsAbsent(err) {
			file, err = entry.Create(0o644)
		}
		if err != nil {
			return err
		}
		_, err = file.WriteString(text)
		return errors.Join(err, file.Close())
	})
}

// reader reads each file once, and so serves for one look at the workspace.
type reader struct {
	*Options
	texts map[string]string
	isTop map[string]bool
	trees map[string]rules
}

func newReader(options *Options) *reader {
	return &reader{options, map[string]string{}, map[string]bool{}, map[string]rules{}}
}

// topAbove returns the top of the innermost work tree around a path, or "".
func (in *reader) topAbove(name string) string {
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		if _, isKnown := in.isTop[dir]; !isKnown {
			in.isTop[dir] = hostfs.Lstat(dir+"/.git").Mode != 0
		}
		if in.isTop[dir] {
			return dir
		}
	}
	return ""
}

func (in *reader) rulesFor(name, top string) rules {
	r, isKnown := in.trees[top]
	if !isKnown {
		r = in.rulesOfTree(top)
		in.trees[top] = r
	}
	r.rel, r.lists, r.files = name[len(top)+1:], slices.Clone(r.lists), slices.Clone(r.files)
	for end := range len(r.rel) {
		if end == 0 || r.rel[end-1] == '/' {
			in.addList(&r, r.rel[:end], top+"/"+r.rel[:end]+".gitignore")
		}
	}
	return r
}

func (in *reader) rulesOfTree(top string) rules {
	r, gitDir := rules{top: top}, gitrepo.GitDir(top)
	config := gitconfig.Loader{Home: in.UserGit.Home, GitDir: gitDir, Settings: slices.Clone(in.UserGit.Settings)}
	if gitDir != "" {
		for _, file := range gitrepo.ConfigFiles(gitDir) {
			config.Load(file)
		}
	}
	global := in.GlobalList
	for _, value := range config.Values("core.excludesfile") {
		global = config.Path(value, top)
	}
	for _, value := range config.Values("core.ignorecase") {
		r.ignoresCase = !slices.Contains([]string{"false", "no", "off", "0"}, strings.ToLower(value))
	}
	in.addList(&r, "", global)
	if gitDir != "" {
		in.addList(&r, "", gitrepo.CommonDir(gitDir)+"/info/exclude")
	}
	return r
}

func (in *reader) addList(r *rules, base, file string) {
	text, isKnown := in.texts[file]
	if !isKnown {
		text = readList(file, len(r.lists) == 0)
		in.texts[file] = text
	}
	r.lists = append(r.lists, gitignore.List{Base: base, Text: text})
	r.files = append(r.files, file)
}

// readList follows a link only where git does.
func readList(file string, isGlobal bool) string {
	if !isGlobal && path.Base(file) == ".gitignore" && hostfs.Lstat(file).Kind() != unix.S_IFREG {
		return ""
	}
	data, err := hostfs.ReadFile(file, maxList)
	if err != nil && !hostfs.IsAbsent(err) && hostfs.Lstat(hostfs.Resolve(file).Path).Size > maxList {
		return unknown
	}
	return string(data)
}
