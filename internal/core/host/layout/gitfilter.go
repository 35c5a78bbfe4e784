package layout

import (
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// filterHidden returns the settings by which git in the sandbox reads each hidden file as the index has it. So
// `git commit -a` leaves a tracked one as it is, and `git add -f` fails for any other.
func (p *planner) filterHidden() []gitconfig.Setting {
	var attributes strings.Builder
	for _, name := range parentsFirst(p.hidden) {
		rel, isInside := strings.CutPrefix(name, p.Workspace+"/")
		if isInside && p.hidden[name].mode.IsRegular() && !paths.Within(name, p.gitDir) {
			pattern := strconv.Quote(paths.Spell("/"+rel, "/"))
			attributes.WriteString(pattern + " filter=cordon-hidden\n")
		}
	}
	if attributes.Len() == 0 || p.gitDir == "" {
		return nil
	}
	const attributesFile, configFile = link.OwnDir + "/gitattributes", link.OwnDir + "/gitconfig-hidden"
	const explain = `{ echo "cordon:" %f "is hidden, so git cannot stage it" >&2; exit 1; }`
	own := p.activeGitText("core.attributesfile", "git/attributes") + "\n" // git reads only one such file
	settings := []gitconfig.Setting{
		{Key: "core.attributesfile", Value: attributesFile},
		{Key: "filter.cordon-hidden.clean", Value: "git cat-file blob :0:%f 2>/dev/null || " + explain},
		{Key: "filter.cordon-hidden.smudge", Value: "cat"},
		{Key: "filter.cordon-hidden.required", Value: "true"},
	}
	p.addOwn(link.Mount{Op: link.File, Path: attributesFile, Source: own + attributes.String()})
	p.addOwn(link.Mount{Op: link.File, Path: configFile, Source: string(gitconfig.Format(settings))})
	// The patterns would match in any other repository too.
	return []gitconfig.Setting{{Key: "includeif.gitdir:" + paths.Spell(p.gitDir, "/") + ".path", Value: configFile}}
}
