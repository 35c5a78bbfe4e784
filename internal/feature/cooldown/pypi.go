package cooldown

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
)

const (
	simpleJSON = "application/vnd.pypi.simple.v1+json"
	anySimple  = simpleJSON + ", application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
)

func (x *exchange) pypi(rest string) (*http.Response, error) {
	name, isFolder := strings.CutSuffix(rest, "/")
	isFile := protocolOf(x.Kind).isFile(x.request.URL)
	switch {
	case isFile && (!isFolder || !isName(name, "-_.")):
		return x.pypiFile()
	case !isName(name, "-_."):
		return nil, x.unknownPath()
	case x.isExempt(name):
		return x.forward(x.request.URL.RawQuery)
	}
	return x.filtered(x.listPyPI, canonicalName(x.Kind, name))
}

// projectsOf returns each NAME and VERSION that a file may belong to.
func projectsOf(file string) []nameVersion {
	parts := strings.Split(file, "-")
	if len(parts) > 2 && (strings.HasSuffix(file, ".whl") || strings.HasSuffix(file, ".egg")) {
		return []nameVersion{{parts[0], parts[1]}}
	}
	return readings(strings.TrimSuffix(strings.TrimSuffix(file, path.Ext(file)), ".tar"))
}

// pypiFile judges a file by its name. Since the rest of the path could select another file, it forwards only the URL in
// the listing, and redirects the client there from any other.
func (x *exchange) pypiFile() (*http.Response, error) {
	file, extra := path.Base(x.path), ""
	if strings.HasPrefix(x.path, x.Root()+"integrity/") && file == "provenance" {
		return x.forward("")
	}
	if extension := path.Ext(file); extension == ".metadata" || extension == ".asc" {
		file, extra = strings.TrimSuffix(file, extension), extension
	}
	projects := slices.DeleteFunc(projectsOf(file), func(pair nameVersion) bool { return !isName(pair.name, "-_.") })
	if len(projects) == 0 {
		return nil, x.unknownPath()
	}
	var failure error
	var elsewhere *url.URL
	for _, r := range x.indexes() {
		for _, project := range projects {
			name := canonicalName(x.Kind, project.name)
			found, isListed, err := x.find(x.listPyPI, r, name, file)
			listed, parseErr := url.Parse(found.url)
			failure = cmp.Or(failure, err)
			if !isListed || parseErr != nil {
				continue
			}
			if err := x.judge(name, file, found); err != nil {
				return nil, err
			}
			listed.RawPath = listed.EscapedPath() + extra
			listed.Path += extra
			target, _ := targetOf(listed)
			if listed.Path == x.path && (policy.Registry{Target: target}).Serves(x.target) {
				x.noteDownload(name)
				request := x.request.Clone(x.request.Context())
				request.URL.Path = listed.Path
				request.URL.RawPath = listed.RawPath
				request.URL.RawQuery = listed.RawQuery
				request.Header.Del("Upgrade")
				return x.send(request, x.target)
			}
			elsewhere = cmp.Or(elsewhere, listed)
		}
	}
	if elsewhere == nil {
		return x.refuseUnlisted(canonicalName(x.Kind, projects[0].name), file, failure)
	}
	response := newResponse(x.request, http.StatusFound, http.NoBody, 0)
	response.Header.Set("Location", elsewhere.String())
	return response, nil
}

func (x *exchange) listPyPI(r registry, name string) (*listing, error) {
	return x.list(x.address(r, name+"/"), anySimple, func(l *listing) (err error) {
		if strings.Contains(l.source.contentType, "json") {
			err = parseSimpleJSON(l, x.request.Header.Get("Accept"))
		} else {
			err = parseSimpleHTML(l)
		}
		if err != nil {
			return err
		}
		return l.addTimes(func(found func(file, published string)) error { return x.askPyPI(r, name, found) })
	})
}

// File is a file of a PyPI project.
type File struct {
	URL, SHA256 string
	// Uploaded is zero if the index does not say.
	Uploaded time.Time
	IsYanked bool
}

// Files returns all the files of a PyPI project, by name.
func Files(ctx context.Context, index policy.Registry, project string, send Send) (map[string]File, error) {
	request := &http.Request{URL: index.URL, Header: http.Header{}}
	request = request.WithContext(ctx)
	x := &exchange{registry: registry{Registry: index}, request: request, target: index.Target, send: send}
	l, err := x.listPyPI(x.registry, project)
	if err != nil {
		return nil, err
	}
	l.source.Close()
	files := map[string]File{}
	for name, r := range l.releases {
		files[name] = File{r.url, r.sha256, r.published, r.isYanked}
	}
	return files, nil
}

// askPyPI uses the older JSON API, which some mirrors have where their index has no times.
func (x *exchange) askPyPI(r registry, name string, found func(file, published string)) error {
	return x.scan(x.address(r, escape(r.Root())+"pypi/"+name+"/json"), func(s *scanner, key string) error {
		if key != "releases" {
			return s.ignore()
		}
		return s.members(func(string) error {
			var files []struct {
				Filename string
				Exact    string `json:"upload_time_iso_8601"`
				Plain    string `json:"upload_time"`
			}
			err := s.decode(&files)
			for _, file := range files {
				found(file.Filename, cmp.Or(file.Exact, file.Plain))
			}
			return err
		})
	})
}

// addFile adds a file whose address may be relative to base.
func (l *listing) addFile(base *url.URL, name, address, published, sha256 string, isYanked bool) error {
	whole, err := base.Parse(address)
	if err != nil {
		return errMalformed
	}
	whole.Fragment, whole.RawFragment = "", ""
	return l.add(name, release{parseTime(published), whole.String(), sha256, isYanked})
}
