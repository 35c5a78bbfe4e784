package cooldown

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/mod/semver"
)

func (x *exchange) isAudit() bool {
	rest, _ := strings.CutPrefix(x.path, x.URL.Path)
	api, isSecurity := strings.CutPrefix(rest, "-/npm/v1/security/")
	isAudit := isSecurity && slices.Contains([]string{"advisories/bulk", "audits", "audits/quick"}, api)
	return isAudit && x.request.Method == http.MethodPost
}

// cutPackage takes NAME or @SCOPE/NAME off the start of a path.
func cutPackage(text string) (name, rest string, ok bool) {
	const others = "-._~!*'()"
	name, rest, _ = strings.Cut(text, "/")
	if scope, isScoped := strings.CutPrefix(name, "@"); isScoped {
		name, rest, _ = strings.Cut(rest, "/")
		return "@" + scope + "/" + name, rest, isName(scope, others) && isName(name, others)
	}
	return name, rest, isName(name, others) && name != "-"
}

func (x *exchange) npm(path string) (*http.Response, error) {
	if api, isAPI := strings.CutPrefix(path, "-/"); isAPI {
		return x.npmAPI(api)
	}
	if inner, found := strings.CutPrefix(path, "download/@"); found { // as GitHub Packages has it
		name, rest, ok := cutPackage("@" + inner)
		if version, hash, _ := strings.Cut(rest, "/"); ok && isName(hash, "") {
			return x.download(x.listNPM, x.registry, name, version)
		}
	}
	name, rest, ok := cutPackage(strings.TrimSuffix(path, "/"))
	// Some mirrors have the scope in a file's name too.
	file, isFile := strings.CutPrefix(rest, "-/")
	scope := name[:strings.IndexByte(name, '/')+1]
	version, isOwn := strings.CutPrefix(strings.TrimPrefix(file, scope), name[len(scope):]+"-")
	version, isArchive := strings.CutSuffix(version, ".tgz")
	switch {
	case ok && isFile && isOwn && isArchive && isName(version, "-.+") && version[0] <= '9' && version[0] >= '0':
		return x.download(x.listNPM, x.registry, name, version)
	case !ok || (rest != "" && !isName(rest, "-.+_")) || strings.Contains(strings.ToLower(rest), ".tgz"):
		return nil, x.unknownPath()
	case x.isExempt(name):
		return x.passListing(npmPath(name) + strings.TrimSuffix("/"+rest, "/"))
	case rest == "":
		return x.filtered(x.listNPM, name)
	}
	return x.npmManifest(name, rest)
}

func (x *exchange) npmAPI(path string) (*http.Response, error) {
	inner, isOfPackage := strings.CutPrefix(path, "package/")
	if name, rest, ok := cutPackage(inner); isOfPackage && ok && rest == "dist-tags" {
		var p packument
		return x.fromListing(p.lister(x), name, func(l *listing, out *output) error {
			keeps := func(version string) bool { return x.judge(name, version, l.releases[version]) == nil }
			out.json(p.movedTags(keeps))
			return nil
		})
	}
	isHarmless := slices.Contains([]string{"ping", "whoami", "v1/search", "npm/v1/keys"}, path) ||
		strings.HasPrefix(path, "npm/v1/attestations/")
	if !isHarmless || protocolOf(x.Kind).isFile(x.request.URL) {
		return nil, x.unknownPath()
	}
	if release, found := strings.CutPrefix(path, "npm/v1/attestations/"); found {
		return x.passListing("-/npm/v1/attestations/" + npmPath(release))
	}
	return x.forward(x.request.URL.RawQuery)
}

// npmManifest answers for one version or tag.
func (x *exchange) npmManifest(name, wanted string) (*http.Response, error) {
	var p packument
	return x.fromListing(p.lister(x), name, func(l *listing, out *output) error {
		isOld := func(version string) bool { return x.isOld(l.releases[version]) }
		version := cmp.Or(p.movedTags(isOld)[wanted], p.tags[wanted], wanted)
		i := slices.IndexFunc(p.versions, func(m member) bool { return m.key == version })
		if i < 0 {
			return &statusError{&http.Response{StatusCode: http.StatusNotFound}, []byte(`"version not found"`)}
		}
		out.copy(l.source, p.versions[i].span)
		return x.judge(name, version, l.releases[version])
	})
}

func npmPath(name string) string { return strings.Replace(escape(name), "/", "%2f", 1) }

// packument is npm's listing.
type packument struct {
	versions, others []member
	tags             map[string]string
	// times has "created" and "modified" too.
	times map[string]any
}

func (x *exchange) listNPM(r registry, name string) (*listing, error) {
	return new(packument).lister(x)(r, name)
}

// lister asks for the full form, as the abbreviated form has no times. Clients accept either.
func (p *packument) lister(x *exchange) lister {
	return func(r registry, name string) (*listing, error) {
		return x.list(x.address(r, npmPath(name)), "application/json", p.parse)
	}
}

func (p *packument) parse(l *listing) error {
	s := newScanner(l.source)
	err := s.document(func(key string) error {
		switch key {
		case "versions":
			return s.members(func(version string) error { return s.keep(&p.versions, version) })
		case "time":
			return s.decode(&p.times)
		case "dist-tags":
			return s.decode(&p.tags)
		}
		return s.keep(&p.others, key)
	})
	for _, m := range p.versions {
		published, _ := p.times[m.key].(string)
		err = cmp.Or(err, l.add(m.key, release{published: parseTime(published)}))
	}
	l.source.contentType = "application/json"
	l.write = func(out *output, keeps func(string) bool) error {
		maps.DeleteFunc(p.times, func(key string, _ any) bool { return key != "" && key[0] <= '9' && !keeps(key) })
		out.text("{")
		if out.members(l.source, p.others, nil) {
			out.text(",")
		}
		if p.times != nil {
			out.text(`"time":`)
			out.json(p.times)
			out.text(",")
		}
		out.text(`"dist-tags":`)
		out.json(p.movedTags(keeps))
		out.text(`,"versions":{`)
		out.members(l.source, p.versions, keeps)
		out.text("}}")
		return nil
	}
	return err
}

// channel is "" for a stable version, "beta" for 1.0.0-beta.2, and "linux-x64" for 1.0.0-linux-x64.
func channel(version string) string {
	prerelease := semver.Prerelease("v" + version)
	first, _, _ := strings.Cut(prerelease, ".")
	lastPart := first[strings.LastIndexByte(first, '-')+1:]
	if strings.Count(first, "-") > 1 && !strings.ContainsAny(lastPart, "ghijklmnopqrstuvwxyz") {
		first, _, _ = strings.Cut(first[1:], "-") // the rest is a commit or a date
		return "-" + first
	}
	return strings.TrimRight(first, "0123456789")
}

// movedTags moves each tag of a hidden version to the highest kept version before it in the same channel. Only "latest"
// may leave its channel, as clients need it.
func (p *packument) movedTags(keeps func(string) bool) map[string]string {
	highest := func(fits func(string) bool) (best string) {
		for _, m := range p.versions {
			if keeps(m.key) && fits(m.key) && (best == "" || semver.Compare("v"+m.key, "v"+best) > 0) {
				best = m.key
			}
		}
		return best
	}
	const maxMoved = 1000
	moved := map[string]string{}
	count := 0
	for tag, tagged := range p.tags {
		version := tagged
		if !keeps(tagged) {
			count++
			if count > maxMoved && tag != "latest" {
				continue
			}
			isBefore := func(v string) bool { return semver.Compare("v"+v, "v"+tagged) < 0 }
			version = highest(func(v string) bool { return isBefore(v) && channel(v) == channel(tagged) })
			if version == "" && tag == "latest" {
				version = cmp.Or(highest(isBefore), highest(func(string) bool { return true }))
			}
		}
		if version != "" {
			moved[tag] = version
		}
	}
	return moved
}
