package cooldown

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// simpleFile is a file in the JSON form of the simple API. Fields that are not used here are passed on unchanged.
type simpleFile map[string]json.RawMessage

func (f simpleFile) text(key string) (value string) {
	_ = json.Unmarshal(f[key], &value)
	return value
}

func (f simpleFile) isYanked() bool { return f.text("yanked") != "" || string(f["yanked"]) == "true" }

// eachSimpleFile passes the document's other members to other.
func eachSimpleFile(source *document, visit func(simpleFile) error, other func(s *scanner, key string) error) error {
	s := newScanner(source)
	return s.document(func(key string) error {
		if key != "files" {
			return other(s, key)
		}
		return s.each('[', func() error {
			var file simpleFile
			if err := s.decode(&file); err != nil {
				return err
			}
			return visit(file)
		})
	})
}

// parseSimpleJSON reads a listing in JSON. It is written as HTML unless accept, the client's header, names JSON.
func parseSimpleJSON(l *listing, accept string) error {
	var others []member
	var versions []string
	err := eachSimpleFile(l.source, func(f simpleFile) error {
		var hashes struct{ SHA256 string }
		_ = json.Unmarshal(f["hashes"], &hashes)
		published := f.text("upload-time")
		return l.addFile(l.source.url, f.text("filename"), f.text("url"), published, hashes.SHA256, f.isYanked())
	}, func(s *scanner, key string) error {
		if key == "versions" {
			return s.decode(&versions)
		}
		return s.keep(&others, key)
	})
	eachKept := func(keeps func(string) bool, visit func(simpleFile, *url.URL)) error {
		return eachSimpleFile(l.source, func(f simpleFile) error {
			if whole, err := l.source.url.Parse(f.text("url")); err == nil && keeps(f.text("filename")) {
				visit(f, whole)
			}
			return nil
		}, func(s *scanner, _ string) error { return s.ignore() })
	}
	l.write = func(out *output, keeps func(string) bool) error {
		out.header.Set("Vary", "Accept")
		if !strings.Contains(accept, "json") {
			out.header.Set("Content-Type", "text/html")
			out.text("<!DOCTYPE html>\n<html><body>\n")
			defer out.text("</body></html>\n")
			return eachKept(keeps, func(f simpleFile, whole *url.URL) { f.anchor(whole).write(out) })
		}
		out.text("{")
		if out.members(l.source, others, nil) {
			out.text(",")
		}
		if versions != nil {
			out.text(`"versions":`)
			out.json(l.keptVersions(versions, keeps))
			out.text(",")
		}
		out.text(`"files":[`)
		defer out.text("]}")
		separator := ""
		return eachKept(keeps, func(f simpleFile, whole *url.URL) {
			f["url"], _ = json.Marshal(withoutUsualPort(whole))
			out.text(separator)
			out.json(f)
			separator = ","
		})
	}
	return err
}

func (l *listing) keptVersions(versions []string, keeps func(string) bool) []string {
	hasFile := map[string]bool{}
	for file := range l.releases {
		for _, project := range projectsOf(file) {
			hasFile[project.version] = hasFile[project.version] || keeps(file)
		}
	}
	return slices.DeleteFunc(versions, func(version string) bool {
		isKept, isKnown := hasFile[version]
		return isKnown && !isKept
	})
}

func (f simpleFile) anchor(whole *url.URL) anchor {
	a := anchor{file: f.text("filename"), url: whole}
	attribute := func(name, value string) { a.data = append(a.data, [2]string{name, value}) }
	digest := func(key string) string {
		var hashes map[string]string
		_ = json.Unmarshal(f[key], &hashes)
		if hashes["sha256"] != "" {
			return "sha256=" + hashes["sha256"]
		}
		for _, name := range slices.Sorted(maps.Keys(hashes)) {
			return name + "=" + hashes[name]
		}
		return ""
	}
	if sum := digest("hashes"); sum != "" {
		whole.Fragment = sum
	}
	for _, key := range []string{"requires-python", "upload-time", "provenance"} {
		if value := f.text(key); value != "" {
			attribute("data-"+key, value)
		}
	}
	if f.isYanked() {
		attribute("data-yanked", f.text("yanked"))
	}
	if sum := digest("core-metadata"); sum != "" {
		attribute("data-core-metadata", sum)
	}
	return a
}

// withoutUsualPort keeps ":443" out of lock files.
func withoutUsualPort(address *url.URL) string {
	plain := *address
	plain.Host = strings.TrimSuffix(plain.Host, usualPort(address))
	return plain.String()
}
