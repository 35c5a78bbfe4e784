package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/home"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/disguise"
)

// carryListed takes the folders first, so that what the files name is known to be there already.
func (g *gatherer) carryListed(listed []spot) error {
	var folders, files []spot
	for _, s := range listed {
		switch place := g.fs.Resolve(s.onHost); {
		case place.Mode.IsDir() && g.openIn(s) != "":
			if g.carryChildren(s) {
				folders = append(folders, s)
			}
		case place.Mode.IsDir() && place.Barrier == "":
			if g.carryFolder(s) {
				folders = append(folders, s)
			}
		case place.Exists, place.Barrier != "":
			files = append(files, s)
		case len(place.Links) > 0 && hostfs.Lstat(s.onHost).Mode != 0:
			g.leaveOut(g.short(s.onHost), "its link leads nowhere")
		}
	}
	for _, s := range folders {
		g.searchFolder(s)
	}
	for _, s := range files { // settings may refer to the variables of a .env file
		if !isSettings(s.name) {
			g.carryFile(s)
		}
	}
	for _, s := range slices.DeleteFunc(files, func(s spot) bool { return !isSettings(s.name) }) {
		if err := g.carrySettings(s); err != nil {
			return err
		}
	}
	return nil
}

// admits reports whether a spot may be shown, and else says why not.
func (g *gatherer) admits(s spot, place hostfs.Place) bool {
	why := g.refusal(place)
	if why == "" && g.isCovered(place.Path) {
		why = "the agent's home has another folder at " + g.short(path.Dir(place.Path))
	}
	if why != "" {
		g.leaveOut(g.short(s.onHost), why)
	}
	return why == ""
}

// place gives a spot its name in the home, if it needs one. It reports whether the spot has got one.
func (g *gatherer) place(s spot, source, text string) bool {
	_, isTaken := g.places[s.name]
	// A file of the project's that the set-up only refers to stays the project's.
	isProjects := paths.Within(g.home+"/"+s.name, g.Config.Workspace) && !slices.Contains(g.profile.Paths, "~/"+s.name)
	if s.name == "" || isTaken || isProjects || g.isBeneathShown(s.name) {
		return false
	}
	g.places[s.name] = config.SetupPlace{Name: s.name, Source: source, Text: text}
	return true
}

// show grants a place as it is. A path that has no name in the home is granted with the links on its way.
func (g *gatherer) show(s spot, place hostfs.Place) {
	name := place.Path
	if !g.place(s, place.Path, "") && len(place.Links) > 0 {
		name = s.onHost
	}
	if (!g.isShown(place.Path) || name != place.Path) && !slices.Contains(g.Reads, name) {
		g.Reads = append(g.Reads, name)
	}
}

func (g *gatherer) carryFolder(s spot) bool {
	place := g.fs.Resolve(s.onHost)
	if !g.admits(s, place) {
		return false
	}
	g.show(s, place)
	g.folders[place.Path] = true
	return true
}

// openIn returns the name in a folder that is the agent's own, or "".
func (g *gatherer) openIn(dir spot) string {
	for _, name := range g.profile.Open {
		if path.Dir(name) == "~/"+dir.name {
			return path.Base(name)
		}
	}
	return ""
}

// carryChildren carries what is in a folder one by one, so that the agent can put its own beside that.
func (g *gatherer) carryChildren(dir spot) bool {
	if !g.admits(dir, g.fs.Resolve(dir.onHost)) {
		return false
	}
	entries, _, _ := hostfs.List(dir.onHost, mostEntries)
	for _, entry := range entries {
		s := spot{dir.name + "/" + entry.Name(), dir.onHost + "/" + entry.Name()}
		switch place := g.fs.Resolve(s.onHost); {
		case entry.Name() == g.openIn(dir), entry.Name() == ".git", entry.Name() == ".DS_Store", !place.Exists:
		case place.Mode.IsDir():
			g.carryFolder(s)
		default:
			g.carryNamed(s, s)
		}
	}
	return true
}

// showText shows a file with other content. isChanged means that the file itself must not be seen.
func (g *gatherer) showText(s spot, place hostfs.Place, text string, isChanged bool) {
	isPlaced := g.place(s, place.Path, text)
	switch {
	case !isChanged && !isPlaced:
		g.show(s, place)
	case !isChanged, isPlaced && !g.isShown(place.Path), g.Config.IsWritable(place.Path):
	default:
		g.Masks[place.Path] = text
		if !isPlaced {
			g.show(s, place)
		}
	}
}

// read follows no link, as another sandbox may be swapping one in.
func read(place hostfs.Place, limit int64) (data []byte, err error) {
	if place.Barrier != "" {
		return nil, fs.ErrPermission
	}
	err = hostfs.At(place.Path, func(file hostfs.Entry) error {
		data, err = file.Read(limit)
		return err
	})
	return data, err
}

const largestText = 1 << 20

// carryFile carries instructions, a script, a program or a .env file.
func (g *gatherer) carryFile(s spot) {
	place := g.fs.Resolve(s.onHost)
	if !g.admits(s, place) {
		return
	}
	data, err := read(place, largestText)
	switch isText := err == nil && !slices.Contains(data, 0); {
	case paths.CredentialFormat(s.onHost) == paths.DotenvFormat && isText:
		text := g.disguiseDotenv(s, data)
		g.showText(s, place, text, text != string(data))
	case paths.CredentialFormat(s.onHost) != paths.NoFormat, paths.CredentialFormat(place.Path) != paths.NoFormat:
		g.leaveOut(g.short(s.onHost), "it may hold credentials")
	case isText:
		g.carryText(s, place, string(data))
	case place.IsProgram():
		g.show(s, place)
	default:
		g.leaveOut(g.short(s.onHost), "it cannot be read as text of at most 1 MiB")
	}
}

func (g *gatherer) carryText(s spot, place hostfs.Place, text string) {
	known := g.Shown(text)
	shown, canShow := []byte(withoutTokens(known)), true
	if path.Ext(s.onHost) != ".md" { // instructions are full of examples
		shown, canShow = disguise.Files{}.Scrub(shown)
	}
	switch {
	case !canShow:
		g.leaveOut(g.short(s.onHost), "it is a key or a token")
		return
	case string(shown) != known:
		g.leaveOut("a token in "+g.short(s.onHost), onlyInSettings)
	}
	if string(shown) == text {
		g.show(s, place)
	} else {
		g.showText(s, place, string(shown), true)
	}
	if path.Ext(s.onHost) == ".md" {
		g.carryImports(s, place, text)
	}
}

var (
	// code finds Markdown's code blocks and spans, in which an @ imports nothing.
	code = lazily("(?s)```.*?```|`[^`\n]*`")
	// imports finds the likes of @docs/style.md.
	imports = lazily(`(?:^|\s)@((?:\\ |[^\s\\#])+)`)
)

// lazily keeps a pattern from slowing the starts that do not use it.
func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

func (g *gatherer) carryImports(by spot, place hostfs.Place, text string) {
	if g.seen[place.Path] || !strings.Contains(text, "@") {
		return
	}
	g.seen[place.Path] = true
	for _, match := range imports().FindAllStringSubmatch(code().ReplaceAllString(text, ""), -1) {
		s := g.named(by, strings.ReplaceAll(match[1], `\ `, " "))
		if target := g.fs.Resolve(s.onHost); target.Exists && !target.Mode.IsDir() && g.mayName(by, s) {
			g.carryFile(s)
		}
	}
}

// errHostile is why a file that a command may have written gets nothing that it asks for.
var errHostile = errors.New("a sandboxed command can change it")

// mayName reports whether a file has the authority to have another shown.
func (g *gatherer) mayName(by, other spot) bool {
	if !g.isHostile(g.fs.Resolve(by.onHost)) || g.Config.IsWritable(g.fs.Resolve(other.onHost).Path) {
		return true
	}
	g.leaveOut("what "+g.short(by.onHost)+" refers to", errHostile.Error())
	return false
}

// carryNamed carries a file or a folder that a setting names.
func (g *gatherer) carryNamed(by, s spot) {
	switch place := g.fs.Resolve(s.onHost); {
	case !place.Exists, g.folders[place.Path] && g.isBeneathShown(s.name), !g.mayName(by, s):
	case place.Mode.IsDir():
		if !g.isShown(place.Path) || len(place.Links) > 0 || s.onHost != g.home+"/"+s.name {
			g.carryFolder(s)
		}
	case !isSettings(s.onHost):
		g.carryFile(s)
	default:
		if err := g.carryNamedSettings(s); err != nil {
			g.leaveOut(g.short(s.onHost), errors.Unwrap(err).Error())
		}
	}
}

// readSettings returns nil for a file that the user has chosen to hide.
func (g *gatherer) readSettings(s spot, limit int64) ([]byte, error) {
	place := g.fs.Resolve(s.onHost)
	entry, isDenied := g.denial(g.Config.Policy, place)
	switch {
	case isDenied && IsHiddenByUser(g.Config, place.Path):
		g.leaveOut(g.short(s.onHost), "hidden by "+entry.Origin)
		return nil, nil
	case isDenied: // or a repository could switch the user's rules off
		return nil, errors.New("it is hidden by " + entry.Origin)
	case g.isHostile(place) && !g.Config.IsWritable(place.Path):
		return nil, errors.New("a sandboxed command may have put it there")
	}
	return read(place, limit)
}

// unreadable is the error for a settings file that cannot be carried.
func (g *gatherer) unreadable(s spot, cause error) error {
	const format = "%s: %w, so the agent would lack your rules; " +
		"mend that, or start without the file with --deny-read %[1]s"
	return fmt.Errorf(format, g.short(s.onHost), cause)
}

// carryNamedSettings also shows the copy at the file's own path, as the home may stand elsewhere.
func (g *gatherer) carryNamedSettings(s spot) error {
	_, wasCarried := g.places[s.name]
	err := g.carrySettings(s)
	if placed := g.places[s.name]; !wasCarried && placed.Text != "" && !g.Config.IsWritable(placed.Source) {
		g.Masks[placed.Source] = placed.Text
		g.show(spot{onHost: s.onHost}, g.fs.Resolve(s.onHost))
	}
	return err
}

func (g *gatherer) carrySettings(s spot) error {
	place := g.fs.Resolve(s.onHost)
	if _, isCarried := g.places[s.name]; isCarried || g.seen[s.onHost] {
		return nil
	}
	g.seen[s.onHost] = true
	data, err := g.readSettings(s, home.LargestCopy/4) // indenting makes it grow
	if err == nil && data != nil && g.isSensitive(place) {
		err = errors.New("it leads to a file that may hold logins or histories")
	}
	if err != nil {
		return g.unreadable(s, err)
	}
	if data == nil {
		return nil
	}
	root, err := parse(s.onHost, data)
	if err != nil {
		return g.unreadable(s, err)
	}
	g.visitSettings(s, root)
	g.showText(s, place, root.encode(s.onHost), true)
	return nil
}
