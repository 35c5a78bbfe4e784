package layout

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/home"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// addToolSettings gives the private home a copy of the settings of the tools in use. It follows the masks.
func (p *planner) addToolSettings() error {
	for _, t := range p.tools.wanted {
		for glob := range strings.FieldsSeq(t.settings) {
			base, rest, _ := strings.Cut(glob, "/")
			dir := p.onHostFor(base)
			for _, name := range matches(dir, rest) {
				p.copySetting(dir+"/"+name, usualName(base+"/"+name))
			}
		}
		if t.name == direnv.name {
			p.copyDirenvApprovals()
		}
	}
	p.namePnpmStore()
	return nil
}

// readUsersFile reads a file that no command can have written, and that the policy does not deny.
func (p *planner) readUsersFile(name string) (data []byte, isRead bool) {
	place := p.fs.Resolve(name)
	if name == "" || !p.isUsersOwn(place) {
		return nil, false
	}
	data, err := hostfs.ReadFile(place.Path, home.LargestCopy)
	return data, err == nil
}

func (p *planner) copySetting(from, name string) {
	data, isRead := p.readUsersFile(from)
	if !isRead || p.secrets.Disguiser == nil {
		return
	}
	format := settingsFormat(name)
	shown, _ := p.secrets.Disguiser.Disguise(format, data, p.secrets.standIn)
	var text strings.Builder
	for line := range strings.Lines(p.secrets.Hide(string(shown))) {
		if !isUseless(format, line) {
			text.WriteString(line)
		}
	}
	p.home.add(home.Item{Kind: home.Setting, Name: name, Content: text.String()})
}

func settingsFormat(name string) paths.Format {
	switch {
	case name == usualName(pnpmSettings):
		return paths.NpmrcFormat
	case path.Ext(name) == ".toml":
		return paths.TOMLFormat
	case path.Ext(name) == ".yaml":
		return paths.YAMLFormat
	}
	return cmp.Or(paths.CredentialFormat("/"+name), paths.ShellFormat)
}

// isUseless reports whether a line of settings could only make its tool fail in the sandbox.
func isUseless(format paths.Format, line string) bool {
	key := strings.ToLower(strings.TrimLeft(line, " \t\"'"))
	isForRegistry := strings.HasPrefix(key, "//")
	key = key[:max(strings.IndexAny(key, "=: \t\"'"), 0)]
	switch {
	case format == paths.ShellFormat:
		return false
	case strings.HasSuffix(key, "proxy"):
		return true // the host's is out of reach, and the gateway goes through it anyway
	case format == paths.NpmrcFormat || format == paths.YarnrcFormat:
		// A registry would refuse a placeholder, and Yarn and pnpm refuse a variable that is not set.
		return isForRegistry || strings.HasPrefix(key, "_") || key == "cafile" || namesVariable(line)
	}
	return format == paths.YAMLFormat && namesVariable(line)
}

func namesVariable(line string) bool {
	return strings.Contains(strings.ReplaceAll(line, "${HOME}", ""), "${")
}

// copyIndexes takes the real path of a tool's folder.
func (p *planner) copyIndexes(f toolFolder, root string) {
	dir, isInHome := p.home.nameOf(root)
	if !isInHome || !p.home.isAtHost() {
		dir = usualName(f.usual)
	}
	for name := range strings.FieldsSeq(f.indexes) {
		// An index may name a repository by a URL with a token in it.
		if data, isRead := p.readUsersFile(root + "/" + name); isRead {
			p.home.add(home.Item{Kind: home.Index, Name: dir + "/" + name, Content: string(hideLogins(data))})
		}
	}
}

// copyDirenvApprovals has direnv allow the workspace's files that it allows on the host. An approval is a file that
// holds a path, and is named after a digest of that path and the content.
func (p *planner) copyDirenvApprovals() {
	const usual, mostApprovals = "$DATA/direnv/allow", 5000
	dir := p.onHostFor(usual)
	approvals, _, _ := hostfs.List(dir, mostApprovals)
	for _, approval := range approvals {
		text, _ := p.readUsersFile(dir + "/" + approval.Name())
		file := string(bytes.TrimSuffix(text, []byte("\n")))
		place := p.fs.Resolve(file)
		if !path.IsAbs(file) || !paths.Within(place.Path, p.Workspace) {
			continue
		}
		name := approval.Name()
		// A command sees a file with secrets as a copy, which has another digest.
		if masked := p.findings.byPath[place.Path]; masked != nil {
			content, _ := readReal(place.Path, paths.MaxCredentialFile)
			if name != direnvDigest(file, content) {
				continue
			}
			// The real file's digest would let a command test guesses at the secrets.
			name = direnvDigest(file, masked.shown)
		}
		p.home.add(home.Item{Kind: home.Setting, Name: usualName(usual) + "/" + name, Content: string(text)})
	}
}

func direnvDigest(file string, content []byte) string {
	return fmt.Sprintf("%x", sha256.Sum256(slices.Concat([]byte(file+"\n"), content)))
}
