package cooldown

import (
	"bufio"
	"cmp"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"
)

func (x *exchange) golang(rest string) (*http.Response, error) {
	escaped, asked, isOfModule := strings.Cut(rest, "/@")
	if !isOfModule && (!strings.Contains(rest, "@") || strings.HasPrefix(rest, "sumdb/")) {
		return x.forward(x.request.URL.RawQuery)
	}
	name, err := module.UnescapePath(escaped)
	file, isFile := strings.CutPrefix(asked, "v/")
	version, versionErr := module.UnescapeVersion(strings.TrimSuffix(file, path.Ext(file)))
	isKnown := isFile && versionErr == nil
	isContent := path.Ext(file) == ".mod" || path.Ext(file) == ".zip"
	switch {
	case err != nil:
		return nil, x.unknownPath()
	case x.isExempt(name) && (asked == "latest" || isKnown):
		return x.forward("")
	case asked == "v/list":
		return x.goVersions(name)
	case asked == "latest":
		return x.goLatest(name)
	case isKnown && path.Ext(file) == ".info":
		return x.goQuery(name, version)
	case !isKnown || !isContent || module.CanonicalVersion(version) != version:
		return nil, x.unknownPath()
	}
	found, err := x.goRelease(name, version)
	if status, ok := errors.AsType[*statusError](err); ok && status.isNotFound() {
		return status.response(x.request), nil // so that go tries its next proxy
	}
	if err != nil {
		return x.refuseUnlisted(name, version, err)
	}
	if err := x.judge(name, version, found); err != nil {
		return nil, err
	}
	x.noteDownload(name)
	return x.forward("")
}

func (x *exchange) goAddress(name, rest string) *url.URL {
	escaped, _ := module.EscapePath(name)
	return x.address(x.registry, escape(escaped+"/@"+rest))
}

func infoFile(version string) string {
	escaped, _ := module.EscapeVersion(version)
	return "v/" + escaped + ".info"
}

// goInfo reads what a version or a query stands for, as a listing of one release.
func (x *exchange) goInfo(name, rest string) (*listing, error) {
	return x.list(x.goAddress(name, rest), "*/*", func(l *listing) error {
		var info struct{ Version, Time string }
		if err := newScanner(l.source).decode(&info); err != nil || !semver.IsValid(info.Version) {
			return cmp.Or(err, errMalformed)
		}
		l.releases[info.Version] = release{published: parseTime(info.Time)}
		x.cache.put(cacheKey(x.registry, name+"@"+info.Version), l.releases)
		return nil
	})
}

func (x *exchange) goRelease(name, version string) (release, error) {
	if found, isKnown := x.cache.get(cacheKey(x.registry, name+"@"+version))[version]; isKnown {
		return found, nil
	}
	l, err := x.goInfo(name, infoFile(version))
	if err != nil {
		return release{}, err
	}
	l.source.Close()
	return l.releases[version], nil
}

// goQuery answers for a version, a branch or a commit.
func (x *exchange) goQuery(name, query string) (*http.Response, error) {
	return x.goServeInfo(name, infoFile(query))
}

func (x *exchange) goServeInfo(name, rest string) (*http.Response, error) {
	list := func(registry, string) (*listing, error) { return x.goInfo(name, rest) }
	return x.fromListing(list, name, func(l *listing, out *output) error {
		out.copy(l.source, span{0, l.source.size})
		version := slices.Collect(maps.Keys(l.releases))[0]
		return x.judge(name, version, l.releases[version])
	})
}

// goLatest answers with the highest tagged version that is old enough, if the latest is not.
func (x *exchange) goLatest(name string) (*http.Response, error) {
	response, err := x.goServeInfo(name, "latest")
	if _, isRefused := errors.AsType[*HeldError](err); !isRefused {
		return response, err
	}
	l, listErr := x.listGo(x.registry, name)
	if listErr != nil {
		return nil, err
	}
	l.source.Close()
	maps.DeleteFunc(l.releases, func(_ string, r release) bool { return !x.isOld(r) })
	if len(l.releases) == 0 {
		return nil, err
	}
	isStable := func(version string) int { return 1 - min(1, len(semver.Prerelease(version))) }
	return x.goQuery(name, slices.MaxFunc(slices.Collect(maps.Keys(l.releases)), func(a, b string) int {
		return cmp.Or(isStable(a)-isStable(b), semver.Compare(a, b))
	}))
}

// goVersions lists the versions that are old enough, which may be none. That is no error: go also asks about each
// folder above a module, and falls back on the latest commit.
func (x *exchange) goVersions(name string) (*http.Response, error) {
	return x.fromListing(x.listGo, name, func(l *listing, out *output) error {
		_, _ = x.keepOld(name, l.releases)
		versions := slices.Collect(maps.Keys(l.releases))
		semver.Sort(versions)
		for _, version := range versions {
			if x.isOld(l.releases[version]) {
				out.text(version, "\n")
			}
		}
		return nil
	})
}

// listGo lists a module's versions. The proxy's list has no times, so each takes a request of its own.
func (x *exchange) listGo(_ registry, name string) (*listing, error) {
	const atOnce = 16
	return x.list(x.goAddress(name, "v/list"), "*/*", func(l *listing) (failure error) {
		if err := l.source.eachToken(bufio.ScanLines, func(line []byte) error {
			if version, _, _ := strings.Cut(strings.TrimSpace(string(line)), " "); semver.IsValid(version) {
				return l.add(version, release{})
			}
			return nil
		}); err != nil {
			return err
		}
		var mu sync.Mutex
		var workers sync.WaitGroup
		queue := make(chan []string)
		allSeries := releaseSeries(l.releases)
		for range min(atOnce, len(allSeries)) {
			workers.Go(func() {
				for series := range queue {
					dated, err := x.dateSeries(name, series)
					mu.Lock()
					maps.Copy(l.releases, dated)
					failure = cmp.Or(failure, err)
					mu.Unlock()
				}
			})
		}
		for _, series := range allSeries {
			queue <- series
		}
		close(queue)
		workers.Wait()
		return failure
	})
}

// releaseSeries groups a long list by minor version, the highest first. In a short list, each version stands alone.
func releaseSeries(all releases) [][]string {
	const long = 100
	series := map[string][]string{}
	versions := slices.Collect(maps.Keys(all))
	semver.Sort(versions)
	for _, version := range slices.Backward(versions) {
		key := version
		if len(all) > long {
			key = semver.MajorMinor(version)
		}
		series[key] = append(series[key], version)
	}
	return slices.Collect(maps.Values(series))
}

// dateSeries looks up times from the highest version down. To save requests, it takes the versions below an old one to
// be old too. A download is still judged by its own time.
func (x *exchange) dateSeries(name string, series []string) (releases, error) {
	dated := releases{}
	var found release
	for _, version := range series {
		if !x.isOld(found) {
			var err error
			found, err = x.goRelease(name, version)
			// A version that the proxy lists and will not serve keeps unknown.
			if err != nil && !isLastingStatus(err) {
				return nil, err
			}
		}
		dated[version] = found
	}
	return dated, nil
}
