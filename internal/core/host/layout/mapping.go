package layout

import (
	"fmt"
	"maps"
	"path"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// addMaps shows workspace folders in the place of others.
func (p *planner) addMaps() error {
	for _, entry := range p.Policy.Entries(policy.Map) {
		shown, stored := path.Join(p.Workspace, entry.Name), path.Join(p.Workspace, entry.Text)
		if paths.Within(shown, stored) || paths.Within(stored, shown) {
			return fmt.Errorf("%s: %s: one folder lies within the other", entry.Origin, policy.Map)
		}
		mount := link.Mount{Op: link.Bind, Flags: link.Writable, Path: shown, Source: stored}
		for _, name := range []string{shown, stored} {
			if err := p.prepareMapped(name); err != nil {
				return fmt.Errorf("%s: %s: %w", entry.Origin, policy.Map, err)
			}
			if _, frozen := covering(p.frozen, name); frozen || !p.isWritable(name) {
				mount.Flags = 0
			}
		}
		p.addOwn(mount)
		for _, restrictions := range []map[string]restriction{p.hidden, p.frozen} {
			mirror(restrictions, stored, shown)
		}
	}
	return nil
}

func (p *planner) prepareMapped(name string) error {
	place := p.fs.Resolve(name)
	if by, hidden := covering(p.hidden, name); hidden {
		return fmt.Errorf("%s is hidden (%s)", name, by.origin)
	}
	if len(place.Links) > 0 || (place.Exists && !place.Mode.IsDir()) {
		return fmt.Errorf("%s must be a folder, not a link or a file; remove it", name)
	}
	if !place.Exists {
		p.plan.Folders = append(p.plan.Folders, Folder{name, 0o777})
	}
	return nil
}

// mirror repeats the restrictions within a mapped folder at the path where it is shown. They replace the restrictions
// on the folder that it covers.
func mirror(restrictions map[string]restriction, stored, shown string) {
	maps.DeleteFunc(restrictions, func(name string, _ restriction) bool {
		return name != shown && paths.Within(name, shown)
	})
	for name, r := range maps.Clone(restrictions) {
		if name != stored && paths.Within(name, stored) {
			r.source = name
			r.reopened = nil
			restrictions[shown+name[len(stored):]] = r
		}
	}
}

// mappedTwins returns pattern as it is spelled under the stored name of each
// mapped folder that it lies in.
func (p *planner) mappedTwins(pattern policy.Path) []policy.Path {
	var twins []policy.Path
	for _, entry := range p.Policy.Entries(policy.Map) {
		if shown := path.Join(p.Workspace, entry.Name); paths.Within(pattern.Root, shown) {
			twin := pattern
			twin.Root = path.Join(p.Workspace, entry.Text, pattern.Root[len(shown):])
			twins = append(twins, twin)
		}
	}
	return twins
}
