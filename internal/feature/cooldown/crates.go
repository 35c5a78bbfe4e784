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
	switch isListing := isCrate(name) && rest == strings.ToLower(cratePrefix(name)+"/"+name); {
	case rest == "config.json" || (isListing && x.isExempt(name)):
		return x.forward("")
	case isListing:
		return x.filtered(x.listCrate, name)
	case strings.HasSuffix(rest, "api/v1/crates") && !kindOf(x.Kind).isFile(x.request.URL): // a search
		return x.forward(x.request.URL.RawQuery)
	}
	return x.crateFile()
}

type crateConfig struct{ download, api string }

// crateConfig is kept in the cache as two releases, whose URLs are its own.
func (x *exchange) crateConfig(r registry) (crateConfig, error) {
	key := cacheKey(r, "config.json")
	kept := x.known.get(key)
	if kept == nil {
		kept = releases{}
		if err := x.scan(x.address(r, "config.json"), func(s *scanner, key string) error {
			var value string
			if key != "dl" && key != "api" {
				return s.ignore()
			} else if err := s.decode(&value); err != nil {
				return err
			}
			return kept.add(key, release{url: value})
		}); err != nil {
			return crateConfig{}, err
		}
		x.known.put(key, kept)
	}
	return crateConfig{kept["dl"].url, strings.TrimSuffix(kept["api"].url, "/")}, nil
}

// matchCrate reads a path by a template of config.json's.
func matchCrate(template, path string) (pairs [][2]string) {
	if !strings.Contains(template, "{") {
		template = strings.TrimSuffix(template, "/") + "/{crate}/{version}/download"
	}
	if _, rest, hasHost := strings.Cut(template, "://"); hasHost {
		template = rest[strings.IndexByte(rest+"/", '/'):]
	}
	// A name and a version can both have dashes, so each reading of the path's parts is tried.
	var names, versions []string
	for part := range strings.SplitSeq(path, "/") {
		part = strings.TrimSuffix(strings.TrimSuffix(part, ".crate"), ".tar.gz")
		for _, pair := range append(splits(part), [2]string{part, part}) {
			names, versions = append(names, pair[0]), append(versions, pair[1])
		}
	}
	const mostParts = 32
	names = slices.DeleteFunc(names[max(0, len(names)-mostParts):], func(name string) bool { return !isCrate(name) })
	versions = slices.DeleteFunc(versions[max(0, len(versions)-mostParts):], func(version string) bool { return !semver.IsValid("v"+version) || strings.Count(version, ".") < 2 })
	if strings.Contains(template, "{sha256-checksum}") {
		path = regexp.MustCompile("[0-9a-f]{64}").ReplaceAllString(path, "{sha256-checksum}")
	}
	for _, name := range names {
		for _, version := range versions {
			filled := strings.NewReplacer("{crate}", name, "{version}", version, "{prefix}", cratePrefix(name), "{lowerprefix}", strings.ToLower(cratePrefix(name))).Replace(template)
			if pair := [2]string{name, version}; filled == path && strings.Contains(template, "{crate}") && strings.Contains(template, "{version}") && !slices.Contains(pairs, pair) {
				pairs = append(pairs, pair)
			}
		}
	}
	return pairs
}

func (x *exchange) crateFile() (*http.Response, error) {
	if x.files != nil && strings.HasSuffix(x.path, "/downloads") && strings.HasPrefix(x.path, "/api/v1/") {
		return x.forward("") // a count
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
				return x.download(x.listCrate, r, pairs[0][0], pairs[0][1])
			}
		}
	}
	return nil, x.unknownPath()
}

type crateLine struct {
	Version   string `json:"vers"`
	Published string `json:"pubtime"`
}

// eachCrateLine leaves out what cargo would: a line that it cannot read.
func eachCrateLine(source *document, visit func(crateLine, []byte) error) error {
	return source.eachPiece(bufio.ScanLines, func(line []byte) error {
		var entry crateLine
		if json.Unmarshal(bytes.TrimSpace(line), &entry) == nil && entry.Version != "" {
			return visit(entry, line)
		}
		return nil
	})
}

func (x *exchange) listCrate(r registry, name string) (*listing, error) {
	return x.list(x.address(r, strings.ToLower(cratePrefix(name)+"/"+name)), "text/plain", func(l *listing) error {
		l.write = func(out *output, stays func(string) bool) error {
			return eachCrateLine(l.source, func(entry crateLine, line []byte) error {
				if stays(entry.Version) {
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
		return s.within('[', func() error {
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
