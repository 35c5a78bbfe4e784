package cooldown

import (
	"bufio"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

func isGem(text string) bool { return isName(text, "-_.") }

func (x *exchange) gems(rest string) (*http.Response, error) {
	if name, found := strings.CutPrefix(rest, "info/"); found && isGem(name) {
		if x.isExempt(name) {
			return x.forward("")
		}
		return x.filtered(x.listGem, name)
	}
	forms := []struct{ prefix, suffix string }{
		{"gems/", ".gem"}, {"downloads/", ".gem"}, {"quick/Marshal.4.8/", ".gemspec.rz"},
	}
	for _, form := range forms {
		file, hasPrefix := strings.CutPrefix(rest, form.prefix)
		if file, hasSuffix := strings.CutSuffix(file, form.suffix); hasPrefix && hasSuffix && isGem(file) {
			return x.gemFile(file)
		}
	}
	if protocolOf(x.Kind).isFile(x.request.URL) {
		return nil, x.unknownPath()
	}
	// The indexes of all gems have no times. They can pass, as resolvers choose by info/, and use these indexes only to
	// learn what has changed.
	return x.forward(x.request.URL.RawQuery)
}

// gemFile tries each reading of NAME-VERSION-PLATFORM, since all three can have dashes and digits.
func (x *exchange) gemFile(file string) (*http.Response, error) {
	pairs := readings(file)
	if len(pairs) == 0 {
		return nil, x.unknownPath()
	}
	if !slices.ContainsFunc(pairs, func(pair nameVersion) bool { return !x.isExempt(pair.name) }) {
		return x.forward("")
	}
	var isListed bool
	for _, pair := range pairs {
		found, isThisOne, err := x.find(x.listGem, x.registry, pair.name, pair.version)
		if err != nil {
			return x.refuseUnlisted(pair.name, pair.version, err)
		}
		if !isThisOne {
			continue
		}
		if err := x.judge(pair.name, pair.version, found); err != nil {
			return nil, err
		}
		x.noteDownload(pair.name)
		isListed = true
	}
	if !isListed {
		last := pairs[len(pairs)-1]
		return x.refuseUnlisted(last.name, last.version, nil)
	}
	return x.forward("")
}

// eachGemLine reads "VERSION DEPENDENCIES|KEY:VALUE,…", which follows a line of dashes.
func eachGemLine(source *document, visit func(version, published, line string) error) error {
	hasBegun := false
	err := source.eachToken(bufio.ScanLines, func(data []byte) error {
		line := string(data)
		if !hasBegun || line == "" {
			hasBegun = hasBegun || line == "---"
			return nil
		}
		version, _, _ := strings.Cut(line, " ")
		_, facts, _ := strings.Cut(line, "|")
		var published string
		for fact := range strings.SplitSeq(facts, ",") {
			if value, found := strings.CutPrefix(fact, "created_at:"); found {
				published = value // the last, which is the registry's own
			}
		}
		return visit(version, published, line)
	})
	if err == nil && !hasBegun {
		return errMalformed
	}
	return err
}

func (x *exchange) listGem(r registry, name string) (*listing, error) {
	return x.list(x.address(r, "info/"+name), "*/*", func(l *listing) error {
		l.write = func(out *output, keeps func(string) bool) error { return writeGemInfo(out, l.source, keeps) }
		if err := eachGemLine(l.source, func(version, published, _ string) error {
			return l.add(version, release{published: parseTime(published)})
		}); err != nil {
			return err
		}
		return l.addTimes(func(found func(version, published string)) error { return x.askGemAPI(r, name, found) })
	})
}

// writeGemInfo writes a listing, with the digests that Bundler checks: an MD5 as the ETag before 2.5, and a SHA-256
// since.
func writeGemInfo(out *output, source *document, keeps func(string) bool) error {
	md5Sum, sha256Sum := md5.New(), sha256.New()
	all := io.MultiWriter(out, md5Sum, sha256Sum)
	_, _ = io.WriteString(all, "---\n")
	err := eachGemLine(source, func(version, _, line string) (err error) {
		if keeps(version) {
			_, err = io.WriteString(all, line+"\n")
		}
		return err
	})
	out.header.Set("Etag", fmt.Sprintf(`"%x"`, md5Sum.Sum(nil)))
	out.header.Set("Repr-Digest", "sha-256=:"+base64.StdEncoding.EncodeToString(sha256Sum.Sum(nil))+":")
	return err
}

func (x *exchange) askGemAPI(r registry, name string, found func(version, published string)) error {
	source, err := x.fetch(x.address(r, "api/v1/versions/"+name+".json"), "application/json")
	if err != nil {
		return err
	}
	defer source.Close()
	s := newScanner(source)
	return s.each('[', func() error {
		var version struct {
			Number, Platform string
			// built_at is not used, as the gem's author sets it.
			Created string `json:"created_at"`
		}
		err := s.decode(&version)
		if version.Platform != "ruby" && version.Platform != "" {
			version.Number += "-" + version.Platform
		}
		found(version.Number, version.Created)
		return err
	})
}
