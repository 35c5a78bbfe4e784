// Package approvals stores which versions of a workspace's files the user has approved with `cordon trust`.
//
// config asks Store.Vouch whether a cordon.toml may grant access. Finding the files to approve, and showing them,
// is the job of feature/trust.
package approvals

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

const (
	// storeDir is in the state directory. Its last name is the format's version.
	storeDir = "trust/v1"
	// listFile has a line for each approved version, oldest first.
	listFile = "approved"
	// lineFormat quotes paths as Go strings, as they need not be UTF-8.
	lineFormat  = "%q %t %q %q\n"
	maxListSize = 64 << 20
	// maxTextSize leaves room for the notes that stand in for hidden secrets.
	maxTextSize = 2 * policy.MaxFileSize
)

// Version identifies one state of a file. An approval holds for exactly that state.
type Version struct {
	// Path is relative to the workspace.
	Path string
	// SHA256 is in hex. It is "" for a link that leads to no file.
	SHA256 string
	// Links holds the target of each symbolic link on the way to the file, a line each.
	Links      string
	Executable bool
}

// Digest returns the SHA256 of a Version with that content.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Host says where the user's files are.
type Host interface {
	gitconfig.Folders
	StateDir() string
}

// Store holds one workspace's approvals.
type Store struct {
	stateDir, workspace string
	dir                 string // "" if there is no state directory
}

// Open returns the store of a workspace, and reads nothing yet. stateDir may be "".
func Open(stateDir, workspace string) Store {
	if stateDir == "" {
		return Store{}
	}
	return Store{stateDir, workspace, path.Join(stateDir, storeDir, journal.WorkspaceName(workspace))}
}

// Versions returns every approved version: those from the repository's other work trees, and then the workspace's own,
// oldest first.
func (s Store) Versions() ([]Version, error) {
	own, err := s.ownVersions()
	if err != nil {
		return nil, err
	}
	return append(s.sharedVersions(), own...), nil
}

func (s Store) ownVersions() (versions []Version, err error) {
	if s.dir == "" {
		return nil, nil
	}
	data, err := hostfs.ReadFile(s.dir+"/"+listFile, maxListSize)
	if hostfs.IsAbsent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, s.unreadable(err)
	}
	for line := range strings.Lines(string(data)) {
		var v Version
		if _, err := fmt.Sscanf(line, lineFormat, &v.SHA256, &v.Executable, &v.Path, &v.Links); err != nil {
			return nil, s.unreadable(fmt.Errorf("line %d is damaged", len(versions)+1))
		}
		versions = append(versions, v)
	}
	return versions, nil
}

func (s Store) unreadable(cause error) error {
	return fmt.Errorf("cannot read the approvals in %s (%w); start anew with `cordon trust --revoke`", s.dir, cause)
}

// Vouch reports whether a file can be trusted. data must be an approved content of the file, and then survey
// must find no other file that is new or changed since the approvals. doubt is survey's error, or the store's.
func (s Store) Vouch(name string, data []byte, survey func(approved []Version) error) (trusted bool, doubt error) {
	versions, err := s.Versions()
	if len(versions) == 0 {
		return false, err
	}
	sum := Digest(data)
	if !slices.ContainsFunc(versions, func(v Version) bool { return v.Path == name && v.SHA256 == sum }) {
		return false, nil
	}
	doubt = survey(versions)
	return doubt == nil, doubt
}

func (s Store) textFile(v Version) string { return s.dir + "/contents/" + v.SHA256 }

// Text returns the text that was kept when a version was approved. Its secrets are masked.
func (s Store) Text(v Version) ([]byte, error) {
	text, err := hostfs.ReadFile(s.textFile(v), maxTextSize)
	if err == nil {
		return text, nil
	}
	for _, other := range s.others() {
		if text, err := hostfs.ReadFile(other.textFile(v), maxTextSize); err == nil {
			return text, nil
		}
	}
	return nil, err
}

// Texts returns the Text of each version of a file that was ever approved.
func (s Store) Texts(name string) (texts [][]byte) {
	versions, _ := s.Versions()
	for _, version := range versions {
		if version.Path != name {
			continue
		}
		if text, err := s.Text(version); err == nil {
			texts = append(texts, text)
		}
	}
	return texts
}

// Approval is a version to approve.
type Approval struct {
	Version
	// Text returns what to keep for a later diff. It is nil if there is nothing to keep, or if it is kept already.
	Text func() string
}

// Approve adds approvals, as the latest for their paths.
func (s Store) Approve(approvals []Approval) error {
	if s.dir == "" {
		return errors.New("set HOME or XDG_STATE_HOME to say where approvals are kept")
	}
	unlock, err := hostfs.Lock(path.Dir(s.dir))
	if err != nil {
		return err
	}
	defer unlock()
	versions, err := s.ownVersions()
	if err != nil {
		return err
	}
	isRenewed := map[Version]bool{}
	for _, approval := range approvals {
		isRenewed[approval.Version] = true
		if err := s.keepText(approval); err != nil {
			return err
		}
	}
	versions = slices.DeleteFunc(versions, func(v Version) bool { return isRenewed[v] })
	for _, approval := range approvals {
		versions = append(versions, approval.Version)
	}
	var list strings.Builder
	for _, v := range versions {
		fmt.Fprintf(&list, lineFormat, v.SHA256, v.Executable, v.Path, v.Links)
	}
	if list.Len() > maxListSize {
		return fmt.Errorf("this workspace's approvals are over the limit of %d MiB; "+
			"start anew with `cordon trust --revoke`", maxListSize>>20)
	}
	if err := replaceFile(s.dir+"/"+listFile, list.String(), durable); err != nil {
		return err
	}
	for _, approval := range approvals {
		if paths.IsRuleFile(approval.Path) {
			s.forgetTouched(path.Join(s.workspace, approval.Path))
		}
	}
	return nil
}

func (s Store) keepText(approval Approval) error {
	switch {
	case approval.Text == nil:
		return nil
	case approval.Path == "cordon.toml":
		// config learns from this text which places were once writable, so it must survive a crash.
		return replaceFile(s.textFile(approval.Version), approval.Text(), durable)
	}
	return replaceFile(s.textFile(approval.Version), approval.Text(), mayBeLost)
}

// durability says whether a write is synced to the disk.
type durability uint8

const (
	mayBeLost durability = iota
	durable
)

func replaceFile(name, text string, wanted durability) error {
	output, err := hostfs.OpenState(name)
	if err != nil {
		return err
	}
	defer output.Close()
	output.Durable = wanted == durable
	return output.Replace([]byte(text))
}

// Revoke forgets every approval, in the repository's other work trees too.
func (s Store) Revoke() error {
	err := s.revokeOwn()
	for _, other := range s.others() {
		err = errors.Join(err, other.revokeOwn())
	}
	return err
}

func (s Store) revokeOwn() error {
	dir := hostfs.Resolve(s.dir)
	if s.dir == "" || !dir.Exists {
		return nil
	}
	unlock, err := hostfs.Lock(path.Dir(s.dir))
	if err != nil {
		return err
	}
	defer unlock()
	// The list goes first, so that no approval outlives its text.
	return errors.Join(hostfs.RemoveAll(dir.Path+"/"+listFile), hostfs.RemoveAll(dir.Path))
}
