package layout

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// restriction hides a path or makes it read-only.
type restriction struct {
	mode   fs.FileMode
	origin string
	// hint says how to allow the path. grant is the path to pass to --read, if that allows it.
	hint, grant string
	source      string // the host's path, where a map makes that differ
	// disguise is the sandbox's file to show in place of a hidden one, or "" for an empty file.
	disguise string
	// mayMove means that the folders above need no pins.
	mayMove bool
	// reopened holds the exceptions: the places beneath that stay open.
	reopened map[string]bool
}

func (r restriction) howToAllow() string {
	if r.hint != "" {
		return r.hint
	}
	return r.origin + "; no grant opens it"
}

func (p *planner) restrict() error {
	if err := p.restrictPrivate(); err != nil {
		return err
	}
	p.hideOwnFiles()
	p.hideSystemSecrets()
	p.denyListed(policy.DenyRead, p.hidden)
	p.restrictSetup()
	if err := p.hideCredentials(); err != nil {
		return err
	}
	p.addRules()
	if !p.plan.Guarded {
		p.shieldProtected()
	}
	if by, hidden := covering(p.hidden, p.plan.Dir); hidden {
		const format = "%s is hidden (%s), so nothing can run there; narrow that denial, or work elsewhere"
		return fmt.Errorf(format, p.plan.Dir, by.origin)
	}
	return nil
}

func (p *planner) denyListed(key policy.Key, into map[string]restriction) {
	entries := p.Policy.Entries(key)
	// Denials from one file share a list of exceptions, which is expanded only once.
	reopened := map[*policy.Path]map[string]bool{}
	for i, names := range p.expand(entries, forDenial) {
		r := restriction{origin: entries[i].Origin, hint: printable.Denial(entries[i].Text, entries[i].Origin)}
		if exceptions := entries[i].Path().Exceptions(); len(exceptions) > 0 {
			if reopened[&exceptions[0]] == nil {
				reopened[&exceptions[0]] = p.reopen(exceptions)
			}
			r.reopened = reopened[&exceptions[0]]
		}
		twins := p.expandPatterns(p.mappedTwins(entries[i].Path()), forDenial)
		for _, name := range slices.Concat(append(twins, names)...) {
			p.deny(into, name, r)
		}
	}
}

// isReadDenied reports whether a denial in the policy covers a real path. It does not wait for restrict.
func (p *planner) isReadDenied(name string) bool {
	return slices.ContainsFunc(p.Policy.Entries(policy.DenyRead), func(entry policy.Entry) bool {
		denied := entry.Path()
		denied.Root = p.fs.Resolve(denied.Root).Path
		return denied.Covers(name)
	})
}

func (p *planner) reopen(exceptions []policy.Path) map[string]bool {
	places := map[string]bool{}
	for _, name := range slices.Concat(p.expandPatterns(exceptions, forGrant)...) {
		if place := p.fs.Resolve(name); p.plantedLink(place, nil) == "" {
			places[place.Path] = true
			p.reopened = append(p.reopened, place.Path)
		}
	}
	return places
}

// deny restricts wherever name leads, and pins each step of the way there: if
// a folder or a link could be moved aside, the name could be made anew.
func (p *planner) deny(into map[string]restriction, name string, r restriction) {
	place := p.fs.Resolve(name)
	for _, link := range place.Links {
		p.pin(link.Path)
	}
	if place.Barrier != "" {
		place = hostfs.Place{Path: place.Barrier, Exists: true, Mode: fs.ModeDir}
	}
	if !place.Exists {
		return
	}
	// An exception holds only if every denial of the path has it.
	if existing, ok := into[place.Path]; !ok || (existing.reopened != nil && r.reopened == nil) {
		r.mode = place.Mode
		into[place.Path] = r
	}
	if !r.mayMove {
		p.pin(path.Dir(place.Path))
	}
}

func (p *planner) pin(name string) {
	for top := p.writableTop(name); top != "" && name != top; name = path.Dir(name) {
		p.pins[name] = true
	}
}

// covering returns the restriction that holds at a real path.
func covering(restrictions map[string]restriction, name string) (restriction, bool) {
	for from := name; ; {
		at, r, found := nearest(restrictions, from)
		if !found {
			return r, false
		}
		if exception, _, ok := nearest(r.reopened, name); !ok || len(exception) <= len(at) {
			return r, true
		}
		if at == "/" {
			return r, false
		}
		from = path.Dir(at)
	}
}

// hideOwnFiles keeps the command from reading Cordon's config and state, and
// from changing what the next run will trust.
func (p *planner) hideOwnFiles() {
	for _, dir := range []string{p.Host.AdminDir, p.Host.ConfigDir(), p.Host.StateDir()} {
		p.reserve(p.hidden, dir, "Cordon's config and state")
	}
	p.reserve(p.frozen, p.Host.ToolsDir(), "tools directory")
	for _, file := range p.Files {
		into := p.hidden
		if paths.Within(p.fs.Resolve(file).Path, p.Workspace) {
			into = p.frozen // a mask would show in git as a change
		}
		p.deny(into, file, restriction{origin: "Cordon's config"})
	}
	if self, err := os.Executable(); err == nil && p.isWritable(self) {
		p.deny(p.frozen, self, restriction{origin: "the running program"})
	}
}

// reserve restricts a folder. If the folder is missing and the command could make it, the plan makes it first.
func (p *planner) reserve(into map[string]restriction, dir, origin string) {
	if dir == "" {
		return
	}
	p.deny(into, dir, restriction{origin: origin})
	place := p.fs.Resolve(dir)
	aboutToExist := slices.ContainsFunc(p.plan.Folders, func(f Folder) bool {
		return paths.Within(f.Path, place.Path)
	})
	if place.Exists || place.Barrier != "" {
		return
	}
	if !aboutToExist {
		if !p.isWritable(place.Path) || !p.mayCreate(place.Path) {
			return
		}
		p.plan.Folders = append(p.plan.Folders, Folder{place.Path, 0o700})
	}
	into[place.Path] = restriction{mode: fs.ModeDir, origin: origin}
	p.pin(path.Dir(place.Path))
}

// mayCreate reports whether this user could make a missing path, if need be
// after a chmod.
func (p *planner) mayCreate(name string) bool {
	for !p.fs.Exists(name) {
		name = path.Dir(name)
	}
	owner, _ := hostfs.Owner(name)
	return int(owner) == os.Geteuid() || unix.Access(name, unix.W_OK) == nil
}

// groupSecrets are readable through groups such as shadow and ssl-cert.
var groupSecrets = []string{
	"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private", "/etc/pki/tls/private",
}

// hideSystemSecrets hides what only a privileged user could read. Root needs no capability to read its own files, so
// for root they have to be searched for.
func (p *planner) hideSystemSecrets() {
	secret := restriction{origin: "not readable by everyone"}
	if os.Geteuid() != 0 {
		for _, name := range groupSecrets {
			if unix.Access(name, unix.R_OK) == nil || unix.Access(name, unix.X_OK) == nil {
				p.deny(p.hidden, name, secret)
			}
		}
		return
	}
	for _, dir := range []string{"/etc", "/usr/local/etc"} {
		for _, name := range hostfs.NotPublic(dir) {
			if !p.isHostile(name) && !paths.Within(p.Workspace, name) {
				p.deny(p.hidden, name, secret)
			}
		}
	}
}
