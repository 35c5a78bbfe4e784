// Package registries is a server of each kind of package registry, for tests and benchmarks.
package registries

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// Release is one version of a package, in every kind of registry.
type Release struct {
	Name, Version string
	// Published is zero for one that has no time.
	Published time.Time
	// Manifest adds to its package.json, and Files to its npm package and its wheel.
	Manifest map[string]any
	Files    map[string]string
	// Tag is that of its wheel, if not py3-none-any.
	Tag      string
	IsYanked bool
}

// Server has them under /npm/, /pypi/simple/, /go/example.test/, /crates/index/ and /gems/, and also answers to the
// public ones' names.
type Server struct {
	Releases []Release
	// Dated is as a registry from before its listings had times: they are in its web API alone, and PyPI's index is
	// HTML.
	Dated bool

	mu       sync.Mutex
	requests []string
	built    sync.Map
}

// DaysAgo is for Published.
func DaysAgo(days int) time.Time {
	return time.Now().Add(-time.Duration(days)*24*time.Hour - time.Minute)
}

// TakeRequests returns a line for each since the last call.
func (s *Server) TakeRequests() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	lines := strings.Join(s.requests, "\n")
	s.requests = nil
	return lines
}

type object = map[string]any

type exchange struct {
	*Server
	// base is the URL of the kind's top, and rest the path below that.
	base, rest string
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, r.Method+" "+r.URL.Path)
	s.mu.Unlock()
	// As lenient as a server can be.
	clean, _, _ := strings.Cut(path.Clean(r.URL.Path), ";")
	top := map[string]string{
		"registry.yarnpkg.com": "/npm", "pypi.org": "/pypi", "files.pythonhosted.org": "/pypi",
		"index.crates.io": "/crates/index", "static.crates.io": "/crates",
		"rubygems.org": "/gems", "index.rubygems.org": "/gems",
	}[r.Host]
	kind, rest, _ := strings.Cut((top + clean)[1:], "/")
	x := exchange{s, map[bool]string{true: "http://", false: "https://"}[r.TLS == nil] + r.Host, rest}
	if top == "" {
		x.base += "/" + kind
	}
	serve := map[string]func() any{
		"npm": x.npm, "pypi": x.pypi, "go": x.golang, "crates": x.crates, "gems": x.gems,
	}[kind]
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		serve = func() any { return object{} }
	} else if serve == nil {
		serve = func() any { return nil }
	}
	body, isPlain := []byte(nil), true
	switch answer := serve().(type) {
	case nil:
		http.NotFound(w, r)
		return
	case string:
		body = []byte(answer)
	case []byte:
		body, isPlain = answer, false
	default:
		body, _ = json.Marshal(answer)
		w.Header().Set("Content-Type", map[bool]string{true: "application/vnd.pypi.simple.v1+json",
			false: "application/json"}[strings.HasPrefix(rest, "simple/")])
	}
	w.Header().Set("Etag", fmt.Sprintf(`"%x"`, md5.Sum(body)))
	if isPlain && kind == "npm" && strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		body = x.once(w.Header().Get("Etag"), func() []byte { return gzipped(body) })
	}
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
}

func (s *Server) once(key string, build func() []byte) []byte {
	data, isBuilt := s.built.Load(key)
	if !isBuilt {
		data, _ = s.built.LoadOrStore(key, build())
	}
	return data.([]byte)
}

func (s *Server) named(name string) []Release {
	return slices.DeleteFunc(slices.Clone(s.Releases), func(r Release) bool { return r.Name != name })
}

// withTime adds the release's, if it has one.
func (r Release) withTime(fields object, key string) object {
	if !r.Published.IsZero() {
		fields[key] = r.Published.UTC().Format(time.RFC3339)
	}
	return fields
}

func (r Release) manifest() object {
	fields := object{"name": r.Name, "version": r.Version}
	for key, value := range r.Manifest {
		fields[key] = value
	}
	return fields
}

func (r Release) with(own files, prefix string) files {
	for name, text := range r.Files {
		own[prefix+name] = text
	}
	return own
}

func (x exchange) npm() any {
	name, file, _ := strings.Cut(x.rest, "/-/")
	versions, times, tags := object{}, object{"created": "2020-01-01T00:00:00Z"}, object{}
	for _, r := range x.named(name) {
		archive, own := x.once("npm "+name+" "+r.Version, func() []byte {
			manifest, _ := json.Marshal(r.manifest())
			return gzipped(r.with(files{"package/package.json": string(manifest)}, "package/").tar())
		}), path.Base(name)+"-"+r.Version+".tgz"
		if strings.EqualFold(file, own) {
			return archive
		}
		sum, version := sha512.Sum512(archive), r.manifest()
		version["dist"] = object{
			"tarball": x.base + "/" + name + "/-/" + own, "integrity": "sha512-" +
				base64.StdEncoding.EncodeToString(sum[:]), "shasum": fmt.Sprintf("%x", sha1.Sum(archive)),
		}
		versions[r.Version], times, tags[map[bool]string{true: "next", false: "latest"}[strings.Contains(r.Version,
			"-")]] = version, r.withTime(times, r.Version), r.Version
	}
	if len(versions) == 0 || file != "" {
		return nil
	}
	return object{"_id": name, "name": name, "dist-tags": tags, "versions": versions, "time": times}
}

func (x exchange) pypi() any {
	listed, old, versions, page := []object{}, object{}, []string{}, "<!DOCTYPE html><html><body>"
	for _, r := range x.Releases {
		tag := cmp.Or(r.Tag, "py3-none-any")
		stem := strings.ReplaceAll(r.Name, "-", "_") + "-" + r.Version
		file, metadata := stem+"-"+tag+".whl", "Metadata-Version: 2.1\nName: "+r.Name+"\nVersion: "+r.Version+"\n"
		if !strings.Contains(x.rest, r.Name) && !strings.Contains(x.rest, stem) {
			continue
		}
		wheel := r.with(files{stem + ".dist-info/METADATA": metadata, stem + ".dist-info/RECORD": "",
			stem + ".dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: " + tag + "\n"}, "").zip()
		sum := fmt.Sprintf("%x", sha256.Sum256(wheel))
		place := "packages/" + sum[:8] + "/" + file
		address := strings.Replace(x.base, "//pypi.org", "//files.pythonhosted.org", 1) + "/" + place
		switch {
		case x.rest == place+".metadata":
			return metadata
		case strings.HasPrefix(x.rest, path.Dir(place)): // by the hash alone
			return wheel
		case x.rest == "simple/"+r.Name || x.rest == "pypi/"+r.Name+"/json":
			listed = append(listed, r.withTime(object{"filename": file, "url": address, "hashes": object{"sha256": sum},
				"size": len(wheel), "requires-python": ">=3", "yanked": r.IsYanked,
				"core-metadata": object{"sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(metadata)))}}, "upload-time"))
			old[r.Version], versions = []object{r.withTime(object{"filename": file}, "upload_time_iso_8601")},
				append(versions, r.Version)
			page += fmt.Sprintf("<a href=\"../../%s#sha256=%s\" data-requires-python=\"&gt;=3\">%s</a><br/>\n", place,
				sum, file)
		}
	}
	switch {
	case len(listed) == 0:
		return nil
	case strings.HasPrefix(x.rest, "pypi/"):
		return object{"releases": old}
	case x.Dated:
		return page
	}
	return object{
		"meta": object{"api-version": "1.1"}, "name": path.Base(x.rest), "files": listed, "versions": versions,
	}
}

// GoModule returns a release's go.mod and its files.
func GoModule(name, version string) (mod string, all map[string]string) {
	mod = "module " + name + "\n"
	return mod, files{name + "@" + version + "/go.mod": mod, name + "@" + version + "/it.go": "package it\n"}
}

func (x exchange) golang() any {
	module, asked, _ := strings.Cut(x.rest, "/@")
	releases, list := x.named(strings.TrimPrefix(module, "example.test/")), ""
	for i, r := range releases {
		mod, all := GoModule(module, "v"+r.Version)
		switch extension, _ := strings.CutPrefix(asked, "v/v"+r.Version); {
		case extension == ".info" || (i == len(releases)-1 && (asked == "latest" || asked == "v/main.info")):
			return r.withTime(object{"Version": "v" + r.Version}, "Time")
		case extension == ".mod":
			return mod
		case extension == ".zip":
			return files(all).zip()
		}
		list += "v" + r.Version + "\n"
	}
	if asked != "v/list" || list == "" {
		return nil
	}
	return list
}

func (x exchange) crates() any {
	if x.rest == "index/config.json" && strings.HasSuffix(x.base, "index.crates.io") {
		return object{"dl": "https://static.crates.io/crates"}
	} else if x.rest == "index/config.json" {
		return object{"dl": x.base + "/files/{lowerprefix}/{crate}-{version}.crate", "api": x.base}
	}
	lines, versions := "", []object{}
	for _, r := range x.Releases {
		stem := r.Name + "-" + r.Version
		archive := func() []byte {
			return gzipped(files{stem + "/Cargo.toml": fmt.Sprintf("[package]\nname = %q\nversion = %q\n", r.Name,
				r.Version), stem + "/src/lib.rs": ""}.tar())
		}
		if strings.HasSuffix(x.rest, "/"+stem+".crate") ||
			strings.HasSuffix(x.rest, "/"+r.Name+"/"+r.Version+"/download") {
			return archive()
		} else if path.Base(x.rest) != r.Name {
			continue
		}
		entry := object{
			"name": r.Name, "vers": r.Version, "deps": []any{}, "features": object{}, "cksum": fmt.Sprintf("%x",
				sha256.Sum256(archive())), "yanked": false,
		}
		if !x.Dated {
			r.withTime(entry, "pubtime")
		}
		line, _ := json.Marshal(entry)
		lines, versions = lines+string(line)+"\n", append(versions, r.withTime(object{"num": r.Version}, "created_at"))
	}
	if lines == "" {
		return nil
	} else if strings.HasPrefix(x.rest, "api/") {
		return object{"crate": object{}, "versions": versions}
	}
	return lines
}

func (x exchange) gemInfo(name string) (info string, versions []object) {
	for _, r := range x.named(name) {
		info += fmt.Sprintf("%s |checksum:%x", r.Version, sha256.Sum256(gemArchive(name, r.Version)))
		if !x.Dated && !r.Published.IsZero() {
			info += ",created_at:" + r.Published.UTC().Format(time.RFC3339)
		}
		info, versions = info+"\n", append(versions, r.withTime(object{"number": r.Version, "platform": "ruby",
			"built_at": "2020-01-01T00:00:00Z"}, "created_at"))
	}
	return "---\n" + info, versions
}

func (x exchange) gems() any {
	all := "created_at: 2020-01-01T00:00:00Z\n---\n"
	for _, r := range x.Releases {
		info, versions := x.gemInfo(r.Name)
		switch stem := r.Name + "-" + r.Version; x.rest {
		case "info/" + r.Name:
			return info
		case "api/v1/versions/" + r.Name + ".json":
			return versions
		case "gems/" + stem + ".gem":
			return gemArchive(r.Name, r.Version)
		case "quick/Marshal.4.8/" + stem + ".gemspec.rz":
			return gemSpec(r.Name, r.Version)
		}
		all += fmt.Sprintf("%s %s %x\n", r.Name, r.Version, md5.Sum([]byte(info)))
	}
	if x.rest != "" && x.rest != "versions" {
		return nil
	}
	return all
}
