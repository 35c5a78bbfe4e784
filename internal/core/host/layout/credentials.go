package layout

import (
	"bytes"
	"path"
	"slices"
	"strconv"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// hideDotenv hides the .env files at the top of a work tree, unless git has the same content.
func (p *planner) hideDotenv(top, gitDir string) {
	names := p.untrackedDotenv(top, gitDir)
	if gitDir != "" {
		names = append(names, gitDir+"/config")
	}
	for _, name := range names {
		shown, isSecret := p.plan.Disguise(name)
		if !isSecret {
			continue
		}
		disguise := p.addDisguise(p.fs.Resolve(name).Path, shown)
		p.deny(p.hidden, name, restriction{origin: "it holds credentials", grant: name, disguise: disguise})
	}
}

// Disguise returns what a command is to see of the credential file at a path, as that is now. isSecret is false if the
// file itself may be seen. It is safe for concurrent use.
func (plan *Plan) Disguise(name string) (shown []byte, isSecret bool) {
	p := plan.planner
	if p.isAskedFor(name) || p.secrets.Disguiser == nil {
		return nil, !p.isAskedFor(name)
	}
	real := readDotenv(hostfs.Resolve(name).Path)
	shown, hidden := p.secrets.Disguiser.Disguise(paths.CredentialFormat(name), []byte(real), p.secrets.standIn)
	return []byte(p.secrets.Hide(string(shown))), len(hidden) > 0
}

func (p *planner) untrackedDotenv(top, gitDir string) (names []string) {
	for _, base := range p.dotenvNames(top) {
		name := path.Join(top, base)
		place := p.fs.Resolve(name)
		if top == p.Workspace {
			p.dotenvs[base] = fileState(place)
		}
		if place.Barrier != "" || (place.Exists && place.Mode.IsRegular() && !isCommitted(gitDir, top, place.Path)) {
			names = append(names, name)
		}
	}
	return names
}

// A workspace must not be able to slow each start with a heap of large files.
const (
	largestDotenv = 256 << 10
	mostDisguises = 32
)

// readDotenv follows no link, as another sandbox may be swapping one in.
func readDotenv(name string) (text string) {
	_ = hostfs.With(name, false, func(entry hostfs.Entry) error {
		data, err := entry.Read(largestDotenv)
		if err == nil {
			text = string(data)
		}
		return err
	})
	return text
}

// addDisguise makes the placeholder copy of the file at a real path, and returns its path in the sandbox, or "".
// The real path may be a link's target that is hidden or absent for other reasons, and must then stay so.
func (p *planner) addDisguise(name string, shown []byte) string {
	if _, hidden := covering(p.hidden, name); hidden || !p.isVisible(name) || p.disguises == mostDisguises {
		return ""
	}
	p.disguises++
	file := link.OwnDir + "/disguise-" + strconv.Itoa(p.disguises)
	p.addOwn(link.Mount{Op: link.File, Path: file, Source: string(shown)})
	return file
}

// HiddenDotenvs returns the text of each .env file of the workspace that a command does not see. It follows no link.
func HiddenDotenvs(c *config.Config) (texts []string) {
	p := newPlanner(c)
	p.findRepository()
	names := p.untrackedDotenv(c.Workspace, p.gitDir)
	for _, name := range names[:min(len(names), mostDisguises)] {
		texts = append(texts, readDotenv(name))
	}
	return texts
}

// dotenvNames is complete, even if a command has locked the folder or filled it.
func (p *planner) dotenvNames(dir string) []string {
	list := func() (names []string) {
		_ = hostfs.With(dir, false, func(folder hostfs.Entry) error {
			return folder.Each(0, func(child hostfs.Entry, _ uint32) error {
				if paths.IsDotenv(child.Name) {
					names = append(names, child.Name)
				}
				return nil
			})
		})
		return names
	}
	if hostfs.IsLarge(dir) && p.Host.StateDir() != "" {
		return journal.CachedListing(journal.RecordsDir(p.Host.StateDir(), p.Origin), dir, list)
	}
	return list()
}

// isAskedFor reports whether a read grant or filesystem.unprotect names this very file. A grant of its folder is no
// choice to show the secrets in it.
func (p *planner) isAskedFor(name string) bool {
	entries := slices.Concat(p.Policy.Entries(policy.Read), p.Policy.Entries(policy.Unprotect))
	return slices.ContainsFunc(entries, func(entry policy.Entry) bool {
		return entry.Path().Covers(name) && !entry.Path().Covers(path.Dir(name))
	})
}

// isCommitted reports whether git's index has a file with its present content. A command can put any name in the
// index, but not the digest of a file that it cannot read.
func isCommitted(gitDir, top, name string) (found bool) {
	if gitDir == "" || name == top || !paths.Within(name, top) {
		return false
	}
	repo, rel := gitrepo.Open(gitrepo.CommonDir(gitDir)), []byte(name[len(top)+1:])
	repo.Index(gitDir, func(entry gitrepo.IndexEntry) bool {
		order := bytes.Compare(entry.Path, rel)
		if order == 0 {
			data, err := hostfs.ReadFile(name, maxGitFile)
			found = err == nil && repo.IsBlob(string(entry.ID), data)
		}
		return order < 0
	})
	return found
}
