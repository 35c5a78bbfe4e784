package layout

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/cordon/cordon/internal/core/host/home"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// addToolSettings gives the private home a copy of the settings of the tools in use. It follows the masks.
func (p *planner) addToolSettings() error {
	for _, t := range p.tools.wanted {
		for glob := range strings.FieldsSeq(t.settings) {
			p.copySettings(t, glob)
		}
		switch t.name {
		case direnv.name:
			p.copyDirenvApprovals()
		case jj.name:
			p.copyJJConfigs()
		}
	}
	p.namePnpmStore()
	return nil
}

// copySettings copies the files that a glob of the table stands for, to where the tool looks for them inside.
func (p *planner) copySettings(t *tool, glob string) {
	base, _, _ := strings.Cut(glob, "/")
	from, to := p.onHostFor(base), usualName(base)
	for pair := range strings.FieldsSeq(t.movedBy) {
		variable, usual, _ := strings.Cut(pair, "=")
		named := p.variablePath(variable)
		if named == "" || !paths.Within(glob, usual) {
			continue
		}
		base, from, to = usual, named, usualName(usual)
		if name, isInHome := p.home.nameOf(p.plan.Env[variable]); isInHome && p.home.isAtHost() {
			to = name
		}
	}
	if base == glob {
		p.copySetting(from, to, settingsFormat(to))
		return
	}
	for _, name := range matches(from, glob[len(base)+1:]) {
		p.copySetting(from+"/"+name, path.Join(to, name), settingsFormat(usualName(base+"/"+name)))
	}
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

func (p *planner) copySetting(from, name string, format paths.Format) {
	data, isRead := p.readUsersFile(from)
	if !isRead || p.secrets.Disguiser == nil {
		return
	}
	shown, _ := p.secrets.Disguiser.Disguise(format, data, p.secrets.standIn)
	var text strings.Builder
	for line := range strings.Lines(p.secrets.Hide(string(shown))) {
		if key := yarnLogin.FindStringSubmatch(line); key != nil && format == paths.YAMLFormat {
			text.WriteString(key[1] + " null\n")
		} else if !isUseless(format, line) {
			text.WriteString(line)
		}
	}
	p.home.add(home.Item{Kind: home.Setting, Name: name, Content: text.String()})
}

// yarnLogin finds the keys whose placeholder a registry would refuse. Without its last key, a map would be no map.
var yarnLogin = regexp.MustCompile(`^(\s*npmAuth(?:Token|Ident):)[ \t]+[^\s>|]`)

func settingsFormat(name string) paths.Format {
	switch {
	case name == usualName(pnpmSettings):
		return paths.NpmrcFormat
	case path.Ext(name) == ".toml", name == ".cargo/config":
		return paths.TOMLFormat
	case path.Ext(name) == ".yaml":
		return paths.YAMLFormat
	}
	return cmp.Or(paths.CredentialFormat("/"+name), paths.ShellFormat)
}

// isUseless reports whether a line of settings could only make its tool fail in the sandbox.
func isUseless(format paths.Format, line string) bool {
	key := strings.ToLower(strings.TrimLeft(line, "\ufeff \t\"'"))
	isForRegistry := strings.HasPrefix(key, "//")
	key = key[:max(strings.IndexAny(key, "=: \t\"'"), 0)]
	switch {
	case format == paths.ShellFormat:
		return false
	case strings.HasSuffix(key, "proxy") && key != "goproxy" && strings.Count(line, "[") == strings.Count(line, "]"):
		return true // the host's is out of reach, and the gateway goes through it anyway
	case format == paths.NpmrcFormat || format == paths.YarnrcFormat:
		// A registry would refuse a placeholder, and Yarn and pnpm refuse a variable that is not set.
		return isForRegistry || strings.HasPrefix(key, "_") || key == "cafile" || namesVariable(line)
	}
	return format == paths.YAMLFormat && (namesVariable(line) || key == "npmalwaysauth")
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
