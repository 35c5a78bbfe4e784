package wrap

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// An agent's file tools run on the host, and its calls have a /tmp of their own. The two share no folder, as a
// command could put links in it. Instead Cordon keeps a copy of each file that a tool has written there. It sends the
// copies in before each call, and takes their content back afterwards. Only bytes cross, under names that a tool gave.
// What comes back stays in the copy, as the user may run the host's file in the belief that it is what the tool wrote.

const (
	maxTmpFile  = 16 << 20
	maxTmpFiles = 64
	// tmpKept is how long a file is carried after a tool last wrote it.
	tmpKept = 24 * time.Hour
)

// tmpFiles are the files that one project's tools and calls share. Only withTmp makes one.
type tmpFiles struct {
	in      *Install
	project Project
	dir     string
	tmpIndex
}

// tmpIndex is a cache. Without it, files are no longer carried.
type tmpIndex struct {
	// Files goes by the path in the sandbox.
	Files map[string]*tmpFile
	// Warnings wait for the next call, as a hook has nobody to tell.
	Warnings []string
}

type tmpFile struct {
	Written time.Time
	// Host is the host's file at that path as a tool left it. It is zero if the tools work on the copy.
	Host hostfs.Info
	// IsAhead says that a call has changed the file since a tool last wrote all of it.
	IsAhead bool
	// Sent is the copy as it was when the sandbox last had the same.
	Sent hostfs.Info
	// Mode is the file's in the sandbox.
	Mode int64
}

func (in *Install) tmpDir(p Project) string { return path.Join(in.dir, "tmp", in.sandboxName(p)) }

func (in *Install) hasTmpFiles(p Project) bool { return hostfs.Lstat(in.tmpDir(p)+"/index").Mode != 0 }

// withTmp calls use with the project's files, and then stores them.
func (in *Install) withTmp(p Project, use func(*tmpFiles) error) error {
	t := &tmpFiles{in: in, project: p, dir: in.tmpDir(p)}
	unlock, err := hostfs.LockWithin(t.dir, 2*tmpPatience)
	if err != nil {
		return err
	}
	defer unlock()
	before, _ := hostfs.ReadFile(t.dir+"/index", maxSettings)
	if json.Unmarshal(before, &t.tmpIndex) != nil || t.Files == nil {
		t.Files = map[string]*tmpFile{}
	}
	t.prune()
	err = use(t)
	after, _ := json.Marshal(t.tmpIndex)
	switch {
	case len(t.Files)+len(t.Warnings) == 0:
		return errors.Join(err, hostfs.RemoveAll(t.dir+"/index"))
	case !bytes.Equal(before, after):
		return errors.Join(err, writeCopy(t.dir+"/index", after))
	}
	return err
}

// prune forgets old files, and removes the copies that nothing needs.
func (t *tmpFiles) prune() {
	newestFirst := slices.SortedFunc(maps.Keys(t.Files), func(a, b string) int {
		return t.Files[b].Written.Compare(t.Files[a].Written)
	})
	inUse := map[string]bool{"index": true}
	for i, name := range newestFirst {
		if i >= maxTmpFiles || time.Since(t.Files[name].Written) > tmpKept {
			delete(t.Files, name)
		} else {
			inUse[path.Base(path.Dir(t.copyOf(name)))] = true
		}
	}
	entries, _, _ := hostfs.List(t.dir, 0)
	for _, entry := range entries {
		name := path.Join(t.dir, entry.Name())
		if !inUse[entry.Name()] && time.Since(time.Unix(0, hostfs.Lstat(name).Modified)) > time.Hour {
			_ = hostfs.RemoveAll(name)
		}
	}
}

// copyOf returns where the copy of a file is. Each has a folder to itself, so that none is taken for another's config.
func (t *tmpFiles) copyOf(name string) string {
	return fmt.Sprintf("%s/%.8x/%s", t.dir, sha256.Sum256([]byte(name)), path.Base(name))
}

func writeCopy(name string, data []byte) error {
	output, err := hostfs.OpenState(name)
	if err != nil {
		return err
	}
	defer output.Close()
	return output.Replace(data)
}

// inTmp returns the path in the sandbox's own /tmp that a tool's path stands for, or "".
func inTmp(c *config.Config, name string) string {
	if slices.Contains(strings.Split(name, "/"), "..") {
		return "" // after a link, the tool has reached another file than the one that the text names
	}
	name = path.Clean(name)
	if !paths.Within(path.Dir(name), "/tmp") || !c.Policy.Walled() {
		return ""
	}
	// What the policy says of a place goes first, wherever that lies.
	others := []string{c.Workspace, c.Host.Home, c.Host.StateDir(), gitrepo.CommonDir(gitrepo.GitDir(c.Workspace))}
	for _, key := range []policy.Key{policy.Read, policy.Write, policy.DenyRead, policy.DenyWrite} {
		for _, entry := range c.Policy.Entries(key) {
			if root := entry.Path().Root; paths.Within(root, "/tmp") {
				others = append(others, root)
			}
		}
	}
	if slices.ContainsFunc(others, func(dir string) bool { return dir != "" && paths.Within(name, dir) }) {
		return ""
	}
	return name
}

// noteWritten takes a file that a tool has just written on the host. An edit counts only if the tool wrote the whole
// file before, or else a small one would show the sandbox any other program's file.
func (t *tmpFiles) noteWritten(name string, isWhole bool) error {
	switch file := t.Files[name]; {
	case isWhole:
	case hostfs.Lstat(name).Mode == 0:
		return t.noteDeleted(name)
	case file == nil:
		return fmt.Errorf("calls do not see %s, unless you write the whole file", name)
	case file.IsAhead:
		file.Host = hostfs.Lstat(name)
		return fmt.Errorf("calls do not see this edit, as one has changed their %s; "+
			"make it with a command, or write the whole file", name)
	}
	var data []byte
	var info hostfs.Info
	err := hostfs.At(name, func(entry hostfs.Entry) (err error) {
		if info, err = entry.Stat(); err == nil {
			data, err = entry.Read(maxTmpFile)
		}
		return err
	})
	if hostfs.IsAbsent(err) {
		return t.noteDeleted(name)
	}
	if owner, _ := hostfs.Owner(name); err != nil || int(owner) != os.Geteuid() {
		delete(t.Files, name)
		return fmt.Errorf("calls do not see %s, which must be a plain file of yours, of up to 16 MiB", name)
	}
	file := t.carry(name)
	file.Host, file.IsAhead = info, false
	return writeCopy(t.copyOf(name), data)
}

// noteDeleted has the sandbox's file go before the next call.
func (t *tmpFiles) noteDeleted(name string) error { return hostfs.RemoveAll(t.copyOf(name)) }

// carry has a file's copy go in before the next call, if that has changed by then.
func (t *tmpFiles) carry(name string) *tmpFile {
	file := cmp.Or(t.Files[name], &tmpFile{Mode: 0o644, Sent: hostfs.Lstat(t.copyOf(name))})
	file.Written = time.Now()
	t.Files[name] = file
	return file
}

func (t *tmpFiles) isSent(name string) bool {
	file := t.Files[name]
	return file == nil || file.Sent == hostfs.Lstat(t.copyOf(name))
}

// takeBack has a copy follow the sandbox's file, which is nil if a command has deleted it.
func (t *tmpFiles) takeBack(name string, inside *content) error {
	file := t.Files[name]
	if inside == nil {
		delete(t.Files, name)
		return hostfs.RemoveAll(t.copyOf(name))
	}
	file.Mode = inside.mode
	if old, _ := hostfs.ReadFile(t.copyOf(name), maxTmpFile); inside.isLost || bytes.Equal(old, inside.data) {
		return nil
	}
	if err := writeCopy(t.copyOf(name), inside.data); err != nil {
		return err
	}
	file.Sent, file.IsAhead = hostfs.Lstat(t.copyOf(name)), true
	return nil
}

// current brings a file's copy up to date, and returns where that is. It reports whether the sandbox has such a file.
func (t *tmpFiles) current(name string) (copied string, exists bool, err error) {
	copied = t.copyOf(name)
	if t.Files[name] != nil {
		err = t.pull()
	}
	if t.Files[name] != nil {
		return copied, hostfs.Lstat(copied).Mode != 0, err
	}
	found, err := t.fetch([]string{name})
	switch inside := found[name]; {
	case inside == nil:
		return copied, false, errors.Join(err, hostfs.RemoveAll(copied))
	case inside.isLost:
		return copied, false, fmt.Errorf("%s in the sandbox is over 16 MiB; read it with a command", name)
	default:
		return copied, true, writeCopy(copied, inside.data)
	}
}
