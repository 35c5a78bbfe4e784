package layout

import (
	"path"
	"slices"
	"strconv"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// Past these bounds, a credential file is shown empty.
const (
	mostDisguises  = 500
	mostShownBytes = 4 << 20
)

// hideCredentials masks all that a survey finds.
func (p *planner) hideCredentials() error {
	p.chooseScope()
	found, err := p.survey()
	p.scope.cache.Save()
	if err != nil {
		return err
	}
	p.findings = found
	for _, dir := range found.cut {
		p.warn("only the top %d folders of %s were searched for credential files; grant less of it, "+
			"or hide its secrets with --deny-read", mostGrantFolders, dir)
	}
	for _, name := range parentsFirst(found.closed) {
		if !p.isAskedFor(name) {
			p.deny(p.hidden, name, restriction{origin: found.closed[name], grant: name})
		}
	}
	for _, file := range found.secrets {
		p.mask(file)
	}
	return nil
}

const credentialsOrigin = "it holds credentials"

func (p *planner) mask(file *secretFile) {
	r := restriction{origin: credentialsOrigin, grant: file.path}
	if barrier := p.fs.Resolve(file.path).Barrier; barrier != "" {
		r = restriction{origin: "it is locked, and holds credentials"}
		r.hint = r.origin + "; unlock it with chmod u+x " + printable.ShellWord(barrier)
	} else if _, isHidden := covering(p.hidden, file.path); !isHidden {
		r.disguise = p.addDisguise(file.shown)
		p.warnOfGitFile(file)
	}
	// The guard judges the move of a folder with a disguised file in it. With no mounts, the mask would stay behind.
	r.mayMove = r.disguise != "" && p.shape.Guarded && !p.shape.Unmounted
	for _, name := range append([]string{file.path}, file.links...) {
		p.deny(p.hidden, name, r)
	}
}

// warnOfGitFile explains why git is about to fail, where only the guard could have kept it working.
func (p *planner) warnOfGitFile(file *secretFile) {
	grant := "--read " + printable.ShellWord(paths.Spell(file.path, p.Workspace))
	switch {
	case p.shape.Guarded || p.shape.Copied || !p.isWritable(file.path):
	case p.isReflog(file.path):
		p.warn("git cannot commit, as %s holds a token and is hidden; delete the token there, or show it with %s",
			file.path, grant)
	case file.format == paths.GitConfigFormat && p.shape.Unmounted:
		p.warn("git will not work, as %s holds a token and this backend can show no copy without it; "+
			"move the token to a credential helper, or show it with %s", file.path, grant)
	}
}

// addDisguise adds a placeholder copy, and returns its path in the sandbox, or "".
func (p *planner) addDisguise(shown []byte) string {
	if shown == nil || p.disguises == mostDisguises || p.shownBytes+len(shown) > mostShownBytes {
		return ""
	}
	p.disguises++
	p.shownBytes += len(shown)
	file := link.OwnDir + "/disguise-" + strconv.Itoa(p.disguises)
	p.addOwn(link.Mount{Op: link.File, Path: file, Source: string(shown)})
	return file
}

// Disguise returns what a command is to see of the credential file at a path, as that is now. isSecret is false if the
// file itself may be seen. shown is nil if no copy can be made. It is safe for concurrent use.
func (plan *Plan) Disguise(name string) (shown []byte, isSecret bool) {
	file := plan.planner.newInspector(nil).inspect(name, plan.Format(name))
	if file == nil {
		return nil, false
	}
	if known := plan.planner.findings.byPath[file.path]; known != nil && known.format != file.format {
		return nil, true // see findings.add
	}
	return file.shown, true
}

// IsWritten reports whether a sandbox has written all of the file at a real path.
func (plan *Plan) IsWritten(name string) bool {
	content, err := readReal(name, paths.MaxCredentialFile)
	return err == nil && len(content) > 0 && plan.planner.memory().IsWritten(name, content)
}

// Format is paths.CredentialFormat, but also knows git's folders, and the files that are masked for the sake of a link.
func (plan *Plan) Format(name string) paths.Format {
	if file := plan.planner.findings.byPath[name]; file != nil {
		return file.format
	}
	return plan.planner.formatOf(name)
}

// SearchedFolders returns the real paths of the folders that were searched in the workspace and its repository.
func (plan *Plan) SearchedFolders() (names []string) {
	for _, folder := range slices.Concat(plan.planner.findings.folders...) {
		names = append(names, folder.Path)
	}
	return names
}

// HiddenFile is a credential file that a command does not see.
type HiddenFile struct {
	Format  paths.Format
	Content []byte
}

// HiddenFiles returns the first few hundred credential files in the workspace and its repository.
func HiddenFiles(c *config.Config, disguiser Disguiser) (files []HiddenFile) {
	p := newPlanner(c)
	p.secrets.Disguiser = disguiser
	p.grantWritable()
	p.hideOwnFiles()
	p.chooseScope()
	p.scope.outside = nil
	found, _ := p.survey() // where that fails, no command runs
	for _, file := range found.secrets[:min(len(found.secrets), mostDisguises)] {
		// A command that could add any file's values by a link could test guesses at them, by what is redacted.
		content, err := readReal(file.path, paths.MaxCredentialFile)
		if err == nil && p.mayHoldCredentials(file.path) {
			files = append(files, HiddenFile{file.format, content})
		}
	}
	return files
}

// isAskedFor reports whether a read grant names this very file. A grant of its folder is no choice to show the secrets
// in it.
func (p *planner) isAskedFor(name string) bool {
	return slices.ContainsFunc(p.Policy.Entries(policy.Read), func(entry policy.Entry) bool {
		return entry.Path().Covers(name) && !entry.Path().Covers(path.Dir(name))
	})
}
