package transfer

import (
	"bufio"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

// site is a host, and a far end with no walls at all, as one with a hostile kernel is.
type site struct {
	testing.TB
	root, ws, base string
	mounts         []link.Mount
	rules          []link.Rule
	run            journal.Run
	original       *Original
	copy           *Copy
	said           []string
	when           Moment
}

// newSite runs a script in the workspace.
func newSite(t testing.TB, before string) *site {
	testenv.Need(t, "git")
	root := testenv.Tree(t, map[string]string{
		"ws/file": "old", "ws/private/key": "secret", "ws/private/note": "note", "ws/vault/key": "secret",
		"ws/frozen/file": "old",
		"outside/file":   "old", "shown/file": "old", "home/": "",
	})
	t.Cleanup(func() { _ = hostfs.RemoveAll(root) })
	s := &site{TB: t, root: root, ws: root + "/ws"}
	s.mounts = []link.Mount{
		{Op: link.Bind, Flags: link.Writable, Path: link.OwnDir + "/home", Source: root + "/home"},
		{Op: link.Bind, Path: root + "/shown", Source: root + "/shown"},
		{Op: link.Bind, Flags: link.Writable, Path: s.ws, Source: s.ws},
		{Op: link.Pin, Path: s.ws + "/private"},
		{Op: link.Bind, Path: s.ws + "/frozen", Source: s.ws + "/frozen"},
		{Op: link.Copy, Flags: link.IsFile, Path: s.ws + "/private/key", Source: link.EmptyFile},
		{Op: link.Tmpfs, Path: s.ws + "/vault"},
	}
	s.rules = []link.Rule{
		{Kind: link.Workspace, Path: s.ws}, {Kind: link.Guarded, Path: s.ws},
		{Kind: link.Readable, Path: root + "/shown"},
		{Kind: link.Denied, Path: s.ws, Glob: "**/*.pem", Text: "remove that denial"},
	}
	s.onHost(before)
	return s
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) onHost(script string) string {
	return testenv.Shell(s, s.ws, "HOME=/nonexistent; "+script)
}

// send begins a run, and returns what travelled.
func (s *site) send() []byte {
	live, err := journal.Begin(s.root+"/records", journal.Record{}, journal.NewRedactor(nil, nil))
	s.check(err)
	s.check(live.End(journal.Record{}))
	s.run, s.base, s.said = live.Run, s.root+"/far-"+live.ID, nil
	s.original, err = Measure(s.mounts, s.rules)
	s.check(err)
	s.copy = NewCopy(PlacesOf(s.mounts), func(name string) string { return s.base + name })
	return s.sendAgain()
}

func (s *site) sendAgain() []byte {
	var stream bytes.Buffer
	s.check(s.original.Send(&stream, s.run.RecordsDir))
	s.check(s.copy.Receive(bytes.NewReader(stream.Bytes())))
	return stream.Bytes()
}

// change runs a script in the copy, and returns the changes. $WS is the workspace's own path.
func (s *site) change(script string) []byte {
	testenv.Shell(s, s.base+s.ws, "HOME=/nonexistent WS="+s.ws+"; "+script)
	var stream bytes.Buffer
	s.check(s.copy.SendChangesAt(&stream, s.when))
	return stream.Bytes()
}

func (s *site) hear(m *link.Message) {
	kind := map[link.Kind]string{link.Refused: "blocked", link.Notice: "notice", link.Changed: "changed"}[m.Kind]
	s.said = append(s.said, strings.NewReplacer(s.ws+"/", "", "\x00", " ").Replace(kind+" "+m.Text+" "+m.Hint))
}

func (s *site) bringBack(stream []byte) error {
	changes, err := s.original.Collect(bytes.NewReader(stream), s.run, s.hear)
	if err != nil {
		return err
	}
	return changes.Apply()
}

func (s *site) roundTrip(script string) {
	s.Helper()
	s.send()
	s.check(s.bringBack(s.change(script)))
}

func (s *site) heard(text string) bool { return strings.Contains(strings.Join(s.said, "\n"), text) }

func (s *site) holds(test string) bool {
	return s.onHost("if { "+test+"; } >/dev/null 2>&1; then echo yes; fi") != ""
}

// describe lists some trees, with each file's mode and content.
func describe(dirs ...string) string {
	var out strings.Builder
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(name string, _ fs.DirEntry, _ error) error {
			content, err := os.Readlink(name)
			if err != nil {
				data, _ := os.ReadFile(name)
				content = string(data)
			}
			fmt.Fprintf(&out, "%s %o %q\n", name[len(dir):], hostfs.Lstat(name).Mode, content)
			return nil
		})
	}
	return out.String()
}

func (s *site) everything() string {
	return describe(s.ws, s.root+"/outside", s.root+"/shown", s.root+"/home")
}

// forged is one record of a stream that no SendChangesAt would write.
type forged struct {
	record
	content string
}

func file(name, content string) forged {
	return forged{record{verb: put, mode: unix.S_IFREG | 0o755, size: int64(len(content)), path: name}, content}
}

func withMode(f forged, mode uint32) forged {
	f.mode = mode
	return f
}

func symlink(name, target string) forged { return withMode(file(name, target), unix.S_IFLNK) }
func folder(name string) forged          { return withMode(file(name, ""), unix.S_IFDIR|0o755) }
func removal(name string) forged         { return forged{record: record{verb: remove, path: name}} }

func forge(records ...forged) []byte {
	var stream bytes.Buffer
	out := bufio.NewWriter(&stream)
	for _, f := range append(records, forged{record: record{verb: end}}) {
		_ = f.write(out)
		_, _ = out.WriteString(f.content)
	}
	_ = out.Flush()
	return stream.Bytes()
}
