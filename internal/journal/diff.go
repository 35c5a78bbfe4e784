package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/hostfs"
	"github.com/cordon/cordon/internal/printable"
)

const maxDiffed = 8 << 20

// Diff writes the run's changes as git would, leaving out git's own files but for its settings.
// Control characters are escaped.
func (r Run) Diff(out io.Writer, workspace string) error {
	c, err := r.readChanges()
	if err != nil {
		return err
	}
	isRepository := func(gitDir string) bool { return c.has(gitDir+"/HEAD") || hostfs.Lstat(gitDir+"/HEAD").Mode != 0 }
	for _, changed := range c.list {
		gitDir, inside := splitGitDir(changed.path)
		isSetting := changed.before.Mode != 0 && (inside == "config/" || inside == "info/exclude/")
		if err == nil && (inside == "" || isSetting || inside == "info/attributes/" || !isRepository(gitDir)) {
			_, err = io.WriteString(out, printable.Lines(c.describe(changed, strings.TrimPrefix(changed.path, workspace+"/"))))
		}
	}
	return err
}

func (c *changes) describe(changed *change, name string) string {
	before, savedErr := c.original(changed)
	now, err := current(changed.path)
	after := now
	if changed.ended {
		after = changed.after
	}
	if err = errors.Join(err, savedErr); err == nil && (after.sameAs(before) || now.sameAs(before)) {
		return ""
	}
	oldName, newName := label("a", name), label("b", name)
	text := "diff --git " + oldName + " " + newName + "\n"
	switch {
	case before.Mode == 0:
		text, oldName = text+fmt.Sprintf("new file mode %06o\n", shownMode(after)), "/dev/null"
	case after.Mode == 0:
		text, newName = text+fmt.Sprintf("deleted file mode %06o\n", shownMode(before)), "/dev/null"
	case before.Mode != after.Mode:
		text += fmt.Sprintf("old mode %06o\nnew mode %06o\n", shownMode(before), shownMode(after))
	}
	switch {
	case err != nil:
		return text + "Cannot be read: " + err.Error() + "\n"
	case (before.Mode == 0 || after.Mode == 0) && (before.Kind()|after.Kind()) == unix.S_IFDIR:
		return "" // what it holds tells more
	case before.content == after.content:
		return text
	case after.content != "" && now.content != after.content:
		return text + "It has changed since the run, so the run's content is gone\n"
	}
	var old, data []byte
	if before.content != "" {
		old, savedErr = c.run.savedFile(changed.before.content).Read(maxDiffed)
	}
	if after.content != "" {
		data, err = readCurrent(changed.path, after)
	}
	if errors.Join(err, savedErr) != nil || bytes.IndexByte(old, 0) >= 0 || bytes.IndexByte(data, 0) >= 0 {
		return text + "Binary files " + oldName + " and " + newName + " differ\n"
	}
	_, hunks, _ := bytes.Cut(diff.Diff(oldName, old, newName, data), []byte("\n"))
	return text + string(hunks)
}

func shownMode(s state) uint32 {
	if s.Kind() == unix.S_IFLNK {
		return unix.S_IFLNK
	}
	return s.Mode
}

func label(side, name string) string {
	if name = side + "/" + strings.TrimPrefix(name, "/"); printable.Line(name) != name {
		return strconv.Quote(name)
	}
	return name
}

func readCurrent(name string, now state) (data []byte, err error) {
	err = hostfs.With(name, false, func(entry hostfs.Entry) (err error) {
		if now.Kind() != unix.S_IFLNK {
			data, err = entry.Read(maxDiffed)
			return err
		}
		target, err := entry.Readlink()
		data = []byte(target)
		return err
	})
	return data, err
}
