package policy

import (
	"io/fs"
	"strings"
)

// ProfileKeys are the keys of an [agents.NAME] section that describe the agent itself, and are no policy.
var ProfileKeys = []string{
	"title", "command", "flags", "flags_after", "no_flags_for", "package", "folders", "state", "variables", "files",
	"seed", "project", "provider", "login", "setup", "session", "resume",
}

// Profile is what one file has of those keys. feature/agent reads them.
type Profile struct {
	Reader
	Members []*Node
	// ProjectNames has the project files of every agent in the file, as each is protected in every run.
	ProjectNames []string
}

// noteProject takes a member of any agent's section.
func (p *Profile) noteProject(member *Node) error {
	if member.Name != "project" {
		return nil
	}
	for _, item := range member.Children {
		name := strings.TrimSuffix(item.Text, "/")
		isPlain := !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' || r == '*' })
		if !fs.ValidPath(name) || name == "." || name[0] == '~' || !isPlain {
			return p.Errorf(item.Line, "project: %q is not a path in a project; "+
				"write it in ASCII and with no *, as in \".myagent/hooks\"", item.Text)
		}
		p.ProjectNames = append(p.ProjectNames, name)
	}
	return nil
}
