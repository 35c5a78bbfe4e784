package setup

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

const (
	// sensitiveNames are never shown, wherever they lie, and neither is anything in them.
	sensitiveNames = `.ssh .gnupg .aws .azure .kube .docker .password-store .secrets .vault-token .netrc .pgpass
		.git-credentials .bash_history .zsh_history history.jsonl auth.json .credentials.json oauth_creds.json`
	// sensitiveInHome are never shown, and neither is a folder that holds one.
	sensitiveInHome = `.ssh .config/gcloud .config/gh .config/op .config/sops .config/rclone .config/google-chrome
		.config/chromium .mozilla .thunderbird .pki .local/share/keyrings .local/share/opencode .local/share/fish
		Library/Keychains Library/Cookies Library/Mail Library/Messages .claude.json .claude/projects
		.claude/file-history .claude/shell-snapshots .claude/backups .codex/sessions .codex/archived_sessions
		.gemini/tmp .qwen/projects .copilot/session-state .pi/agent/sessions`
	// wideInHome hold all sorts of things. A folder in one may be shown.
	wideInHome = ".cache .local/state Desktop Documents Downloads"
	// systemFolders are in every sandbox, and neverShown in none.
	systemFolders = "/usr /bin /sbin /lib /lib64 /etc /opt /nix/store /System"
	neverShown    = "/proc /sys /dev /run"
)

// expand returns what a path of the profile stands for. One with no glob stands for itself, even if it is absent.
func (g *gatherer) expand(pattern string) (found []spot) {
	at := strings.IndexAny(pattern, "*?[")
	if at < 0 {
		return []spot{{strings.TrimPrefix(pattern, "~/"), g.OnHost(pattern)}}
	}
	dir := path.Dir(pattern[:at+1])
	found = []spot{{strings.TrimPrefix(dir, "~/"), g.OnHost(dir)}}
	if dir == "~" {
		found[0].onHost = g.Config.Host.Home
	}
	for element := range strings.SplitSeq(pattern[len(dir)+1:], "/") {
		var deeper []spot
		for _, parent := range found {
			for _, name := range g.matching(parent.onHost, element) {
				inHome := strings.TrimPrefix(parent.name+"/"+name, "~/")
				deeper = append(deeper, spot{inHome, parent.onHost + "/" + name})
			}
		}
		found = deeper
	}
	return found
}

// matching returns the names in a folder that fit a glob. Hundreds of plugins ask of the same few folders.
func (g *gatherer) matching(dir, glob string) (names []string) {
	if !strings.ContainsAny(glob, "*?[") {
		if hostfs.Lstat(dir+"/"+glob).Mode == 0 {
			return nil
		}
		return []string{glob}
	}
	entries, isListed := g.listings[dir]
	if !isListed {
		entries, _, _ = hostfs.List(dir, mostEntries)
		g.listings[dir] = entries
	}
	for _, entry := range entries {
		if fits(glob, entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	slices.Sort(names)
	return names
}

// spotAt returns the spot for an absolute path on the host.
func (g *gatherer) spotAt(onHost string) spot {
	for _, home := range []string{g.Config.Host.Home, g.home} {
		if name, isInHome := strings.CutPrefix(onHost, home+"/"); isInHome {
			return spot{name, onHost}
		}
	}
	return spot{onHost: onHost}
}

// named returns the spot that a file means by a path.
func (g *gatherer) named(by spot, text string) spot {
	if rest, isInHome := strings.CutPrefix(text, "~/"); isInHome {
		text = g.Config.Host.Home + "/" + rest
	}
	if path.IsAbs(text) {
		return g.spotAt(path.Clean(text))
	}
	// If the file is a link, agents differ on the folder that the path starts from.
	s := spot{onHost: path.Join(path.Dir(by.onHost), text)}
	if name := path.Join(path.Dir(by.name), text); by.name != "" && filepath.IsLocal(name) {
		s.name = name
	}
	if !g.fs.Exists(s.onHost) {
		s.onHost = path.Join(path.Dir(g.fs.Resolve(by.onHost).Path), text)
	}
	return s
}

func isWithinAny(name, folders string) bool {
	return slices.ContainsFunc(strings.Fields(folders), func(dir string) bool { return paths.Within(name, dir) })
}

// isChangeable reports whether a sandboxed command may have chosen what is at a real path. What the user's dotfiles
// link to does not count, as every run holds the writes to it for review.
func (g *gatherer) isChangeable(name string) bool {
	c := g.Config
	if !c.IsWritable(name) && !c.WasWritable(name) {
		return false
	}
	if g.dotfiles == nil {
		g.dotfiles = append([]string{}, layout.LinkedDotfiles(c)...)
	}
	isLifted := slices.ContainsFunc(c.Policy.Entries(policy.Unprotect), func(e policy.Entry) bool {
		return e.Path().Covers(name)
	})
	return isLifted || !slices.ContainsFunc(g.dotfiles, func(dir string) bool { return paths.Within(name, dir) })
}

// isHostile reports whether a command may have chosen a place's content, or the way to it.
func (g *gatherer) isHostile(place hostfs.Place) bool {
	isPlanted := func(l hostfs.Link) bool { return g.isChangeable(l.Path) }
	return g.isChangeable(place.Path) || slices.ContainsFunc(place.Links, isPlanted)
}

// denial returns the entry of a policy that hides a place.
func (g *gatherer) denial(p *policy.Policy, place hostfs.Place) (policy.Entry, bool) {
	for _, entry := range p.Entries(policy.DenyRead) {
		denied := entry.Path()
		denied.Root = g.fs.Resolve(denied.Root).Path
		if denied.Covers(place.Path) {
			return entry, true
		}
	}
	return policy.Entry{}, false
}

// IsHiddenByUser reports whether a flag or the user's own config denies a file. A repository's config does not count.
func IsHiddenByUser(c *config.Config, name string) bool {
	g := new(gatherer)
	place := g.fs.Resolve(name)
	entry, isDenied := g.denial(c.Policy, place)
	_, isOwnDenial := g.denial(c.OwnPolicy(), place)
	return isOwnDenial || isDenied && strings.HasPrefix(entry.Origin, "-")
}

// refusal says why a place that exists must not be shown, or returns "".
func (g *gatherer) refusal(place hostfs.Place) string {
	if entry, isDenied := g.denial(g.Config.Policy, place); isDenied {
		return "hidden by " + entry.Origin
	}
	switch {
	case g.isHostile(place) && !g.Config.IsWritable(place.Path):
		return "a sandboxed command may have put it there"
	case !place.Mode.IsDir() && !place.Mode.IsRegular():
		return "it is no file or folder"
	case g.isWide(place.Path):
		return "it leads to all of " + g.short(place.Path)
	case g.isSensitive(place):
		return "it may hold logins or histories"
	}
	return ""
}

func (g *gatherer) isWide(dir string) bool {
	if dir == g.Config.Workspace {
		return false
	}
	return path.Dir(dir) == "/" || paths.Within(g.home, dir) || paths.Within(g.Config.Workspace, dir) ||
		wordlist.Has(wideInHome, strings.TrimPrefix(dir, g.home+"/"))
}

func (g *gatherer) isSensitive(place hostfs.Place) bool {
	if g.sensitive == nil {
		host := g.Config.Host
		names := append(strings.Fields(neverShown), host.StateDir(), host.ConfigDir())
		for name := range strings.FieldsSeq(sensitiveInHome) {
			names = append(names, g.home+"/"+name, g.OnHost("~/"+name))
		}
		for _, name := range slices.Compact(names) {
			g.sensitive = append(g.sensitive, g.fs.Resolve(name).Path)
		}
	}
	for element := range strings.SplitSeq(place.Path[1:], "/") {
		if wordlist.Has(sensitiveNames, element) {
			return true
		}
	}
	return slices.ContainsFunc(g.sensitive, func(name string) bool {
		return paths.Within(place.Path, name) || paths.Within(name, place.Path)
	})
}

// isShown reports whether a real path lies in a folder that the sandbox has.
func (g *gatherer) isShown(name string) bool {
	for dir := name; dir != "/"; dir = path.Dir(dir) {
		if g.folders[dir] {
			return true
		}
	}
	return isWithinAny(name, systemFolders) || g.Config.IsWritable(name) ||
		slices.ContainsFunc(g.Config.Policy.Entries(policy.Read), func(e policy.Entry) bool {
			return e.Path().Covers(name)
		})
}

// isBeneathShown reports whether a name in the home lies in a folder that is carried.
func (g *gatherer) isBeneathShown(name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if g.places[dir].Source != "" {
			return true
		}
	}
	return false
}

// isCovered reports whether the home shows another of the user's folders at a real path, or above it. That happens
// where a variable has moved the set-up, and a part of it still lies in the usual place.
func (g *gatherer) isCovered(name string) bool {
	for dir := g.spotAt(name).name; dir != "." && dir != ""; dir = path.Dir(dir) {
		if source := g.places[dir].Source; source != "" && source != g.home+"/"+dir {
			return true
		}
	}
	return false
}

// isCarried reports whether the agent will find a file.
func (g *gatherer) isCarried(s spot, place hostfs.Place) bool {
	return g.places[s.name].Source != "" || g.isShown(place.Path) || slices.Contains(g.Reads, place.Path) ||
		slices.Contains(g.Reads, s.onHost)
}
