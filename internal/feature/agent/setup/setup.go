// Package setup works out what a whole agent gets of the user's own set-up: instructions, skills, settings, hooks and
// MCP servers. It only reads. Start at Gather.
//
// files.go carries files and folders, and places.go says which are safe to show. settings.go goes through a settings
// file, with servers.go for MCP servers, commands.go for the scripts that they and hooks run, and tokens.go for their
// secrets. state.go is for a file in which an agent keeps settings among its state. search.go goes through all other
// files, and text.go finds the tokens in them. rules.go keeps rules on paths in force.
package setup

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Profile is the table "setup" of an agent's profile. A setting is named by its keys, with dots between them.
type Profile struct {
	// Paths are the files and folders that come along. Each starts with ~/, and may have a glob.
	Paths []string `toml:"paths"`
	// Unpacked has globs for the folders in which the agent keeps its own code. They come along, and are not searched.
	Unpacked []string `toml:"unpacked"`
	// Seal has paths that stay empty, as the agent would let a file there outrank the others.
	Seal []string `toml:"seal"`
	// Open has at most one path for each folder of Paths, right in it, where the agent installs files of its own.
	Open []string `toml:"open"`
	// Above has the names of the files that the agent also reads from the folders above the workspace.
	Above []string `toml:"above"`
	// Variables has those that name more of the set-up, or that hold settings as JSON.
	Variables []string `toml:"variables"`
	// Follow has the settings that name further files or folders.
	Follow []string `toml:"follow"`
	// Drop has the settings that stay behind.
	Drop []string `toml:"drop"`
	// Overridden has the settings that the rest of the profile outranks, each as SETTING=GLOB for the values that the
	// user is to hear of.
	Overridden []string `toml:"overridden"`
	// CheckoutRules has files of a project's main checkout, each with the file in Paths that gets its deny rules.
	CheckoutRules map[string]string `toml:"checkout_rules"`
	// Plugins has globs for the files within Paths that define servers and hooks. {plugin} and {market} stand for
	// the parts of each PLUGIN@MARKET that the settings enable.
	Plugins []string `toml:"plugins"`
	// PluginArgs are for the agent, if the settings enable a plugin.
	PluginArgs []string `toml:"plugin_args"`
	State      State    `toml:"state"`
}

// Check returns the first mistake in a profile.
func (p Profile) Check() error {
	state := []string{cmp.Or(p.State.File, "~/none")}
	for _, name := range slices.Concat(p.Paths, p.Unpacked, p.Seal, p.Open, p.Plugins, state) {
		inHome, isInHome := strings.CutPrefix(name, "~/")
		if !isInHome || !filepath.IsLocal(inHome) || path.Clean(inHome) != inHome || inHome == "." {
			return fmt.Errorf("%q must be a plain path that starts with ~/, with no / at its end", name)
		}
		if _, err := path.Match(inHome, ""); err != nil {
			return fmt.Errorf("%q is not a valid glob", name)
		}
	}
	for _, name := range p.Above {
		if !filepath.IsLocal(name) || path.Clean(name) != name {
			return fmt.Errorf("%q in above must be a plain relative path", name)
		}
	}
	return nil
}

// Host is what Gather needs of a launch.
type Host struct {
	// Config is the user's, without the agent's defaults.
	Config *config.Config
	// OnHost returns where the user has the file that the sandbox has at a path that starts with ~/.
	OnHost func(name string) string
	// Moves has the variables that OnHost follows.
	Moves []string
	// KeptHome is the agent's home on the host.
	KeptHome string
	// ScanFile is a cache of which files hold no token.
	ScanFile string
	// Getenv returns a variable as the agent would have it outside.
	Getenv func(name string) string
	// Shown puts in the placeholders of the keys that the launch has already.
	Shown func(text string) string
	// AddToken returns the placeholder for a token.
	AddToken func(Token) string
}

// Token is a secret in the user's settings that the gateway is to put in.
type Token struct {
	// Owner is the server or the file that has it.
	Owner, Value string
	Hosts        []string
	// Header names the header that carries it, if that is known.
	Header string
	// URL is the server's, if the token is a part of that.
	URL string
	// AllowsPlain means that the user's own URL starts with http://.
	AllowsPlain bool
}

// IsForCodeHost is true for a code host's kind of token in a local server's variable or argument.
func (t Token) IsForCodeHost() bool {
	return t.Header == "" && t.URL == "" && (isGitHubs(t.Value) || strings.HasPrefix(t.Value, "glpat-"))
}

// FitsURL is false if a request's URL has the token in another place than the user's. A server might keep it there.
func (t Token) FitsURL(asked *url.URL) bool {
	before, _, isThere := strings.Cut(asked.RequestURI(), t.Value)
	own, err := url.Parse(t.URL)
	if !isThere || err != nil {
		return !isThere
	}
	wanted, _, _ := strings.Cut(own.RequestURI(), t.Value)
	if at := strings.LastIndexAny(wanted, "?&"); at >= 0 { // it is in the query, whose parameters may move
		return strings.Contains(before, "?") && before[strings.LastIndexAny(before, "?&")+1:] == wanted[at+1:]
	}
	return before == wanted
}

// Result is what the sandbox needs.
type Result struct {
	config.Setup
	// Reads has real paths to grant, and Hosts the hosts to allow.
	Reads, Hosts []string
	// Env has the variables that the settings refer to.
	Env  map[string]string
	Args []string
	// HasStatusLine means that the user's settings define one.
	HasStatusLine bool
	// LeftOut says of each thing that the agent lacks what it is, and why.
	LeftOut []string
	// Servers has the MCP servers of the state file as one line of JSON, if there are any.
	Servers []string

	// state has the new value of each setting in the state file, or nil for one to remove.
	state []stateValue
}

// gatherer holds the work of one Gather.
type gatherer struct {
	Host
	Result
	profile Profile
	fs      hostfs.Resolver
	// home is the real path of the user's home.
	home string
	// places has Result.Places by name.
	places map[string]config.SetupPlace
	// folders has the real paths of the folders that are shown, and seen those of the files that have been read.
	folders, seen map[string]bool
	// enabled has each PLUGIN@MARKET that the settings switch on.
	enabled []string
	// disabled has the servers that a list of the user's switches off.
	disabled []string
	// placeholders has those that were made, by token and hosts.
	placeholders map[string]string
	listings     map[string][]fs.DirEntry
	// lacking has the things that are left out, by the reason.
	lacking map[string][]string
	// variables has those that the set-up itself sets.
	variables map[string]string
	// hostless has the value of each token whose hosts are not known where it stands, and swapped each that works.
	hostless map[string]string
	swapped  map[string]bool
	// dotfiles is nil until a writable file is met.
	dotfiles []string
	// sensitive is nil until it is needed.
	sensitive []string
}

// Gather reads the user's set-up. It fails if a settings file cannot be read, as that may hold rules that must not
// be lost. The names at which the user has nothing are sealed too, or a command could instruct all later sessions.
func Gather(profile Profile, host Host) (*Result, error) {
	g := &gatherer{
		Host: host, profile: profile, places: map[string]config.SetupPlace{},
		variables: map[string]string{}, hostless: map[string]string{}, swapped: map[string]bool{},
		lacking: map[string][]string{}, listings: map[string][]fs.DirEntry{},
		folders: map[string]bool{}, seen: map[string]bool{}, placeholders: map[string]string{},
	}
	g.Masks, g.Env = map[string]string{}, map[string]string{}
	if host.Config.Host.Home == "" {
		return &g.Result, nil
	}
	g.home = g.fs.Resolve(host.Config.Host.Home).Path
	listed := g.listPaths()
	if err := g.carryListed(listed); err != nil {
		return nil, err
	}
	g.carryUnpacked()
	if err := g.carryVariables(); err != nil {
		return nil, err
	}
	if err := g.readState(); err != nil {
		return nil, err
	}
	g.readPlugins()
	g.maskShownFiles()
	g.listPlaces(listed)
	if err := g.carryCheckoutRules(); err != nil {
		return nil, err
	}
	g.listLeftOut()
	if len(g.enabled) > 0 {
		g.Args = append(g.Args, profile.PluginArgs...)
	}
	return &g.Result, nil
}

// listPlaces adds the names at which the user has nothing to those that are carried.
func (g *gatherer) listPlaces(listed []spot) {
	for _, name := range g.profile.Seal {
		listed = append(listed, spot{name: strings.TrimPrefix(name, "~/")})
	}
	for _, p := range listed {
		if _, isCarried := g.places[p.name]; !isCarried && !g.isBeneathShown(p.name) {
			g.places[p.name] = config.SetupPlace{Name: p.name, Open: g.openIn(p)}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(g.places)) {
		g.Places = append(g.Places, g.places[name])
	}
}

// spot is a file or a folder that the agent may look for.
type spot struct {
	// name is relative to the home in the sandbox, or "" if the agent finds it by its path on the host.
	name string
	// onHost may lead through links.
	onHost string
}

// listPaths returns all that the profile names, whether or not it exists.
func (g *gatherer) listPaths() (listed []spot) {
	for _, pattern := range g.profile.Paths {
		listed = append(listed, g.expand(pattern)...)
	}
	for dir := path.Dir(g.Config.Origin); paths.Within(dir, g.home) && dir != "/"; dir = path.Dir(dir) {
		for _, name := range g.profile.Above {
			listed = append(listed, g.spotAt(dir+"/"+name))
		}
	}
	return listed
}

// leaveOut notes one thing that the agent lacks.
func (g *gatherer) leaveOut(what, why string) {
	if !slices.Contains(g.lacking[why], what) {
		g.lacking[why] = append(g.lacking[why], what)
	}
}

// listLeftOut gives each reason once, to keep the line short.
func (g *gatherer) listLeftOut() {
	const mostNamed = 6
	for what, value := range g.hostless {
		if !g.swapped[value] {
			g.leaveOut(what, "hosts unknown; add a [credentials.NAME] with hosts, and that variable as env")
		}
	}
	for _, why := range slices.Sorted(maps.Keys(g.lacking)) {
		things := slices.Sorted(slices.Values(g.lacking[why]))
		text := strings.Join(things[:min(len(things), mostNamed)], ", ")
		if len(things) > mostNamed {
			text += fmt.Sprintf(" and %d more", len(things)-mostNamed)
		}
		g.LeftOut = append(g.LeftOut, text+" ("+why+")")
	}
}

// short writes a path in the user's home with a ~.
func (g *gatherer) short(name string) string {
	if s := g.spotAt(name); s.name != "" {
		return "~/" + s.name
	}
	return name
}

// Lay puts one of Cordon's own files in the agent's home. If the user has settings there, it is merged over them.
func (r *Result) Lay(name, text string) error {
	i := slices.IndexFunc(r.Places, func(p config.SetupPlace) bool { return p.Name == name })
	if i < 0 {
		r.Places = append(r.Places, config.SetupPlace{Name: name, Text: text})
		return nil
	}
	if isSettings(name) {
		own, err := parse(name, []byte(r.Places[i].Text))
		if err != nil {
			return err
		}
		over, err := parse(name, []byte(text))
		if err != nil {
			return err
		}
		own.merge(over)
		text = own.encode(name)
	}
	r.Places[i].Text = text
	return nil
}
