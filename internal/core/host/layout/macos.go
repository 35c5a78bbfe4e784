package layout

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// macPaths leave out /System/Volumes/Data, which is the whole disk again, and the keychains and settings
// in /Library.
var macPaths = []string{
	"/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/System/iOSSupport",
	"/Library/Apple", "/Library/Developer", "/Library/Frameworks",
	"/Library/Java", "/Library/Perl", "/Library/Python", "/Library/Ruby",
	"/Library/Preferences/com.apple.dt.Xcode.plist", // says that the licence is accepted
	"/var/db/dyld", "/var/db/timezone", "/var/select",
}

// brewData is where Homebrew's servers keep their databases and logs.
var brewData = []string{"/opt/homebrew/var", "/usr/local/var"}

// developerDirs are where the stand-ins in /usr/bin look for the real git, make and clang, in their order.
var developerDirs = []string{
	"/var/select/developer_dir", "/var/db/xcode_select_link",
	"/Applications/Xcode.app/Contents/Developer", "/Library/Developer/CommandLineTools",
}

// grantMacOS grants the system folders of macOS. root is "" but in tests.
func (p *planner) grantMacOS(root string) {
	for _, name := range macPaths {
		p.grantPath(root+name, "system")
	}
	for _, name := range brewData {
		name = root + name
		if !p.isAskedFor(name) && !p.isWritable(name) && !paths.Within(p.Workspace, name) {
			p.deny(p.hidden, name, restriction{origin: "the data of Homebrew's servers", grant: name})
		}
	}
	// With no roots named, clients ask the keychain.
	if roots := root + "/etc/ssl/cert.pem"; p.fs.Exists(roots) {
		p.plan.Env["SSL_CERT_FILE"] = roots
	}
	if chosen := p.Host.PathVariable("DEVELOPER_DIR", ""); p.grantDeveloperTools(chosen) {
		p.pass("DEVELOPER_DIR")
		return
	}
	for _, dir := range developerDirs {
		if p.grantDeveloperTools(root + dir) {
			return
		}
	}
}

func (p *planner) grantDeveloperTools(dir string) bool {
	const origin = "Apple's developer tools"
	place := p.fs.Resolve(dir)
	if dir == "" || !p.fs.Exists(dir+"/usr/bin") || p.isTooWide(place.Path) || p.isHostile(place.Path) {
		return false
	}
	if !p.grantPath(dir, origin) {
		return false
	}
	if app, isXcode := strings.CutSuffix(place.Path, ".app/Contents/Developer"); isXcode {
		p.grantPath(app+".app", origin)
	}
	// /usr/bin/git would search for the real git on each run, as it cannot read the host's cache of where tools are.
	search, git := strings.Split(p.plan.Env["PATH"], ":"), path.Join(place.Path, "usr/libexec/git-core")
	if i := slices.Index(search, "/usr/bin"); i >= 0 && p.fs.Exists(git+"/git") && !strings.Contains(git, ":") {
		p.plan.Env["PATH"] = strings.Join(slices.Insert(search, i, git), ":")
	}
	return true
}
