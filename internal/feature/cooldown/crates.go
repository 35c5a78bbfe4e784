package cooldown

import (
	"bufio"
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/semver"
)

// cratePrefix is the folder of a crate's listing in a sparse index.
func cratePrefix(name string) string {
	switch len(name) {
	case 1:
		return "1"
	case 2:
		return "2"
	case 3:
		return "3/" + name[:1]
	}
	return name[:2] + "/" + name[2:4]
}

func isCrate(name string) bool { return isName(name, "-_") }

func (x *exchange) crates(rest string) (*http.Response, error) {
	name := path.Base(rest)
	isListing := isCrate(name) && rest == strings.ToLower(cratePrefix(name)+"/"+name)
	switch {
	case rest == "config.json" || (isListing && x.isExempt(name)):
		return x.forward("")
	case isListing:
		return x.filtered(x.listCrate, name)
	case strings.HasSuffix(rest, "api/v1/crates") && !protocolOf(x.Kind).isFile(x.request.URL): // a search
		return x.forward(x.request.URL.RawQuery)
	}
	return x.crateFile()
}

type crateConfig struct{ download, api string }

// crateConfig reads an index's config.json. Its two URLs are cached as if they were releases named dl and api.
func (x *exchange) crateConfig(r registry) (crateConfig, error) {
	key := cacheKey(r, "config.json")
	kept := x.cache.get(key)
	if kept == nil {
		kept = releases{}
		err := x.scan(x.address(r, "config.json"), func(s *scanner, key string) error {
			if key != "dl" && key != "api" {
				return s.ignore()
			}
			var value string
			if err := s.decode(&value); err != nil {
				return err
			}
			return kept.add(key, release{url: value})
		})
		if err != nil {
			return crateConfig{}, err
		}
		x.cache.put(key, kept)
	}
	return crateConfig{kept["dl"].url, strings.TrimSuffix(kept["api"].url, "/")}, nil
}

// matchCrate returns each name and version for which the download template of a config.json gives path.
func matchCrate(template, path string) (pairs []nameVersion) {
	if !strings.Contains(template, "{") {
		template = strings.TrimSuffix(template, "/") + "/{crate}/{version}/download"
	}
	if _, rest, hasHost := strings.Cut(template, "://"); hasHost {
		template = rest[strings.IndexByte(rest+"/", '/'):]
	}
	if !strings.Contains(template, "{crate}") || !strings.Contains(template, "{version}") {
		return nil
	}
	// A name and a version can both have dashes, so each reading of the path's parts is tried.
	var names, versions []string
	for part := range strings.SplitSeq(path, "/") {
		part = strings.TrimSuffix(strings.TrimSuffix(part, ".crate"), ".tar.gz")
		for _, pair := range append(readings(part), nameVersion{part, part}) {
			names = append(names, pair.name)
			versions = append(versions, pair.version)
		}
	}
	const maxParts = 32
	names = slices.DeleteFunc(names[max(0, len(names)-maxParts):], func(name string) bool { return !isCrate(name) })
	versions = slices.DeleteFunc(versions[max(0, len(versions)-maxParts):], func(version string) bool {
		return !semver.IsValid("v"+version) || strings.Count(version, ".") < 2
	})
	if strings.Contains(template, "{sha256-checksum}") {
		path = regexp.MustCompile("[0-9a-f]{64}").ReplaceAllString(path, "{sha256-checksum}")
	}
	for _, name := range names {
		for _, version := range versions {
			filled := strings.NewReplacer(
				"{crate}", name, "{version}", version,
				"{prefix}", cratePrefix(name), "{lowerprefix}", strings.ToLower(cratePrefix(name)),
			).Replace(template)
			pair := nameVersion{name, version}
			if filled == path && !slices.Contains(pairs, pair) {
				pairs = append(pairs, pair)
			}
		}
	}
	return pairs
}

func (x *exchange) crateFile() (*http.Response, error) {
	if x.files != nil && strings.HasSuffix(x.path, "/downloads") && strings.HasPrefix(x.path, "/api/v1/") {
		return x.forward("") // the count of downloads
	}
	for _, r := range x.indexes() {
		templates := []string{"/api/v1/crates", "/crates", "/crates/{crate}/{crate}-{version}.crate"}
		if x.files == nil {
			config, err := x.crateConfig(r)
			if err != nil {
				continue
			}
			templates = []string{config.download}
		}
		for _, template := range templates {
			if pairs := matchCrate(template, x.path); len(pairs) == 1 {
				return x.download(x.listCrate, r, pairs[0].name, pairs[0].version)
			}
		}
	}
	return nil, x.unknownPath()
}

type crateLine struct {
	Version   string `json:"vers"`
	Published string `json:"pubtime"`
}

// eachCrateLine skips a line that it cannot read, as cargo does.
func eachCrateLine(source *document, visit func(crateLine, []byte) error) error {
	return source.eachToken(bufio.ScanLines, func(line []byte) error {
		var entry crateLine
		if json.Unmarshal(bytes.TrimSpace(line), &entry) == nil && entry.Version != "" {
			return visit(entry, line)
		}
		return nil
	})
}

func (x *exchange) listCrate(r registry, name string) (*listing, error) {
	return x.list(x.address(r, strings.ToLower(cratePrefix(name)+"/"+name)), "text/plain", func(l *listing) error {
		l.write = func(out *output, keeps func(string) bool) error {
			return eachCrateLine(l.source, func(entry crateLine, line []byte) error {
				if keeps(entry.Version) {
					out.text(string(line), "\n")
				}
				return nil
			})
		}
		if err := eachCrateLine(l.source, func(entry crateLine, _ []byte) error {
			return l.add(entry.Version, release{published: parseTime(entry.Published)})
		}); err != nil {
			return err
		}
		return l.addTimes(func(found func(version, published string)) error { return x.askCrateAPI(r, name, found) })
	})
}

func (x *exchange) askCrateAPI(r registry, name string, found func(version, published string)) error {
	config, err := x.crateConfig(r)
	address, parseErr := url.Parse(config.api + "/api/v1/crates/" + name)
	if err != nil || parseErr != nil || config.api == "" {
		return err
	}
	return x.scan(address, func(s *scanner, key string) error {
		if key != "versions" {
			return s.ignore()
		}
		return s.each('[', func() error {
			var version struct {
				Num     string
				Created string `json:"created_at"`
			}
			err := s.decode(&version)
			found(version.Num, version.Created)
			return err
		})
	})
}
