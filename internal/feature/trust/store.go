package trust

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

const (
	// storeDir is in the state directory. Its last name is the format's version.
	storeDir   = "trust/v1"
	recordFile = "approved"
	maxRecord  = 64 << 20
)

// Host says where the user's files are.
type Host interface {
	gitconfig.Folders
	StateDir() string
}

// Store holds one workspace's approvals.
type Store struct {
	host      Host
	workspace string
	dir       string // "" where there is no state directory
}

// Open reads nothing yet.
func Open(host Host, workspace string) *Store {
	s := &Store{host: host, workspace: workspace}
	if state := host.StateDir(); state != "" {
		s.dir = path.Join(state, storeDir, journal.WorkspaceName(workspace))
	}
	return s
}

// For returns the same approvals, for a copy of the workspace.
func (s *Store) For(duplicate string) *Store { return &Store{s.host, duplicate, s.dir} }

func (s *Store) contentFile(sum string) string { return s.dir + "/contents/" + sum }

// A record has a line for each approved version, oldest first. Paths are Go strings, as they need not be UTF-8.
const lineFormat = "%q %t %q %q\n"

func (s *Store) load() (versions []Version, err error) {
	if s.dir == "" {
		return nil, nil
	}
	data, err := hostfs.ReadFile(s.dir+"/"+recordFile, maxRecord)
	if hostfs.IsAbsent(err) {
		return nil, nil
	}
	for line := range strings.Lines(string(data)) {
		var v Version
		if _, failure := fmt.Sscanf(line, lineFormat, &v.SHA256, &v.Executable, &v.Path, &v.Links); failure != nil && err == nil {
			err = errors.New("line " + strconv.Itoa(len(versions)+1) + " is damaged")
		}
		versions = append(versions, v)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the approvals in %s (%w); start anew with `cordon trust --revoke`", s.dir, err)
	}
	return versions, nil
}

func compare(files []*File, versions []Version) {
	approved, latest := map[Version]bool{}, map[string]*Version{}
	for i, version := range versions {
		approved[version], latest[version.Path] = true, &versions[i]
	}
	for _, file := range files {
		// An agent's own worktree of this workspace has copies of the same files.
		original := file.Version
		if rest, isCopy := strings.CutPrefix(file.Path, ".claude/worktrees/"); isCopy {
			_, original.Path, _ = strings.Cut(rest, "/")
		}
		if file.Approved = approved[file.Version] || approved[original]; !file.Approved {
			file.Earlier = latest[file.Path]
		}
	}
}

func (s *Store) surveyAll() (*survey, []*File, error) {
	versions, err := s.load()
	if err != nil {
		return nil, nil, err
	}
	v := s.survey(nil)
	files := v.sorted()
	compare(files, versions)
	return v, files, v.err
}

// Files searches the whole workspace.
func (s *Store) Files() ([]*File, error) {
	_, files, err := s.surveyAll()
	return files, err
}

// Review is Files, and also reads the agents' instructions for hidden text.
func (s *Store) Review() ([]*File, []Hidden, error) {
	v, files, err := s.surveyAll()
	if v == nil {
		return nil, nil, err
	}
	return files, v.hidden(), err
}

// Vouch reports whether data is an approved content of a file, and nothing else has changed since. If
// only the latter fails, doubt says what has. It does not search a whole tree, as it is on the start path.
func (s *Store) Vouch(name string, data []byte) (trusted bool, doubt error) {
	versions, err := s.load()
	if len(versions) == 0 {
		return false, err
	}
	if sum := digest(data); !slices.ContainsFunc(versions, func(v Version) bool { return v.Path == name && v.SHA256 == sum }) {
		return false, nil
	}
	known := map[string]bool{}
	for _, version := range versions {
		for dir := path.Dir(path.Join(s.workspace, version.Path)); !known[dir]; dir = path.Dir(dir) {
			known[dir] = true
		}
	}
	v := s.survey(known)
	files := v.sorted()
	compare(files, versions)
	for _, file := range files {
		if !file.Approved && v.err == nil {
			return false, fmt.Errorf("%s is %s", file.Path, file.State())
		}
	}
	return v.err == nil, v.err
}

// Texts returns each content of a file that was ever approved, less its secrets.
func (s *Store) Texts(name string) (texts [][]byte) {
	versions, _ := s.load()
	for _, version := range versions {
		if version.Path != name {
			continue
		}
		if text, err := hostfs.ReadFile(s.contentFile(version.SHA256), 2*maxKept); err == nil {
			texts = append(texts, text)
		}
	}
	return texts
}

// State is "approved", "changed" or "new".
func (f *File) State() string {
	if f.Approved {
		return "approved"
	} else if f.Earlier != nil {
		return "changed"
	}
	return "new"
}

// Approve adds the files as they were when they were read, whatever they hold now.
func (s *Store) Approve(files []*File) error {
	if s.dir == "" {
		return errors.New("set HOME or XDG_STATE_HOME to say where approvals are kept")
	}
	unlock, err := hostfs.Lock(path.Dir(s.dir))
	if err != nil {
		return err
	}
	defer unlock()
	versions, err := s.load()
	current := map[Version]bool{}
	for _, file := range files {
		if current[file.Version] = true; err == nil && file.Content != nil && !file.Approved {
			err = write(s.contentFile(file.SHA256), file.keptText(), file.Path == "cordon.toml")
		}
	}
	if err != nil {
		return err
	}
	var record strings.Builder
	versions = slices.DeleteFunc(versions, func(v Version) bool { return current[v] })
	for _, file := range files {
		versions = append(versions, file.Version)
	}
	for _, v := range versions {
		fmt.Fprintf(&record, lineFormat, v.SHA256, v.Executable, v.Path, v.Links)
	}
	if record.Len() > maxRecord {
		return fmt.Errorf("this workspace's approvals are over the limit of %d MiB; start anew with `cordon trust --revoke`", maxRecord>>20)
	}
	return write(s.dir+"/"+recordFile, record.String(), true)
}

func write(name, text string, durable bool) error {
	output, err := hostfs.OpenState(name)
	if err != nil {
		return err
	}
	defer output.Close()
	output.Durable = durable
	return output.Replace([]byte(text))
}

// Revoke forgets every approval.
func (s *Store) Revoke() error {
	dir := hostfs.Resolve(s.dir)
	if s.dir == "" || !dir.Exists {
		return nil
	}
	unlock, err := hostfs.Lock(path.Dir(s.dir))
	if err != nil {
		return err
	}
	defer unlock()
	return errors.Join(hostfs.RemoveAll(dir.Path+"/"+recordFile), hostfs.RemoveAll(dir.Path))
}
