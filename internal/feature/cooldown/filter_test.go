package cooldown

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/test/testenv"
	"github.com/cordon/cordon/internal/test/testenv/registries"
)

const (
	site     = "https://mirror.test"
	settings = `[cooldown]
days = 7
exempt = ["npm:@own", "fresh_one"]
[cooldown.registries]
"mirror.test/npm" = "npm"
"mirror.test/pypi/simple" = "pypi"
"mirror.test/go" = "go"
"mirror.test/crates/index" = "crates"
"mirror.test/gems" = "gems"`
)

// rig is a guard before a handler, with no network between.
type rig struct {
	*Filter
	http.Handler
}

func newRig(handler http.Handler) rig { return rigWith(settings, handler) }

func rigWith(text string, handler http.Handler) rig {
	file, err := policy.Parse("config.toml", []byte(text), policy.Base{}, "")
	if err != nil {
		panic(err)
	}
	return rig{New(policy.Defaults().Trusted(file.Flat()), func() []policy.Registry { return nil }), handler}
}

// aged is published so many days ago, or at no known time if that is negative.
func aged(name, version string, days int) registries.Release {
	if days < 0 {
		return registries.Release{Name: name, Version: version}
	}
	return registries.Release{Name: name, Version: version, Published: registries.DaysAgo(days)}
}

func (r rig) send(request *http.Request, _ policy.Target) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	arrived := httptest.NewRequest(request.Method, request.URL.String(), nil)
	arrived.Header = request.Header
	r.ServeHTTP(recorder, arrived)
	return recorder.Result(), nil
}

// ask returns "refused: " and the reason, or else the status and the body.
func (r rig) ask(method, address string, send func(Send, *http.Request, policy.Target) (*http.Response, error)) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return "invalid"
	}
	target, _ := targetOf(parsed)
	response, err := send(r.send, &http.Request{Method: method, URL: parsed,
		Header: http.Header{"Accept": {simpleJSON}}}, target)
	if _, isRefusal := errors.AsType[*HeldError](err); isRefusal {
		return "refused: " + err.Error()
	}
	if err != nil {
		return "failed: " + err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func (r rig) do(method, address string) string {
	return r.ask(method, address, func(send Send, request *http.Request, target policy.Target) (*http.Response, error) {
		return r.RoundTrip(request, target, send)
	})
}

func (r rig) get(address string) string { return r.do(http.MethodGet, address) }

func (r rig) unguarded(address string) string {
	return r.ask(http.MethodGet, address, func(send Send, request *http.Request, target policy.Target) (*http.Response,
		error) {
		return send(request, target)
	})
}

// files has the URL of a release in each kind.
func (r rig) files(name, version string) []string {
	wheel := regexp.MustCompile(`https[^"]*-` + regexp.QuoteMeta(version) +
		`-py3[^"]*whl`).FindString(r.unguarded(site + "/pypi/simple/" + name + "/"))
	return []string{
		fmt.Sprintf("%s/npm/%s/-/%[2]s-%s.tgz", site, name, version), wheel,
		fmt.Sprintf("%s/go/example.test/%s/@v/v%s.zip", site, name, version),
		fmt.Sprintf("%s/crates/files/%s/%s-%s.crate", site, cratePrefix(name), name, version),
		fmt.Sprintf("%s/gems/gems/%s-%s.gem", site, name, version),
	}
}

func listings(name string) []string {
	return []string{site + "/npm/" + name, site + "/pypi/simple/" + name + "/",
		site + "/go/example.test/" + name + "/@v/list",
		site + "/crates/index/" + cratePrefix(name) + "/" + name, site + "/gems/info/" + name}
}

func TestOnlyOldReleasesAreListedAndServed(t *testing.T) {
	testenv.CheckSlowly(t, func(t *rapid.T) {
		name, ages := rapid.SampledFrom([]string{"a", "lib", "lib-2d", "x-1-y"}).Draw(t, "name"),
			rapid.SliceOfN(rapid.IntRange(-1, 10), 1, 4).Draw(t, "ages")
		server := &registries.Server{}
		for i, days := range ages {
			server.Releases = append(server.Releases, aged(name, fmt.Sprintf("1.%d.7", i), days))
		}
		r := newRig(server)
		for i, release := range server.Releases {
			isOld := ages[i] >= 7
			for _, file := range r.files(name, release.Version) {
				if got, plain := r.get(file), r.unguarded(file); !strings.HasPrefix(plain, "200") || (isOld &&
					got != plain) || (!isOld && !strings.HasPrefix(got, "refused")) {
					t.Fatalf("%s, %d days old, gave %.200q", file, ages[i], got)
				}
			}
		}
		server.Dated = rapid.Bool().Draw(t, "dated")
		for _, listing := range listings(name) {
			got := newRig(server).get(listing)
			for i, release := range server.Releases {
				if isListed := strings.HasPrefix(got, "200") &&
					strings.Contains(got, release.Version); isListed != (ages[i] >= 7) {
					t.Fatalf("%s is %d days old, and %s gave %s", release.Version, ages[i], listing, got)
				}
			}
		}
	})
}

var spellings = []func(before, after string) string{
	func(b, a string) string { return b + "/" + a },
	func(b, a string) string { return b + "/./" + a },
	func(b, a string) string { return b + "/x/../" + a },
	func(b, a string) string { return b + "/x/%2e%2e/" + a },
	func(b, a string) string { return b + strings.ToUpper(a[:1]) + a[1:] },
	func(b, a string) string { return b + fmt.Sprintf("%%%02x", a[0]) + a[1:] },
	func(b, a string) string { return b + fmt.Sprintf("%%25%02x", a[0]) + a[1:] },
	func(b, a string) string { return b + a + "?a=/lib-1.0.0.tgz" },
	func(b, a string) string { return b + a + ";a" },
	func(b, a string) string { return b + a + "/" },
	func(b, a string) string { return b + strings.Replace(a, "1.1.0", "1.0.0", 1) },
	func(b, a string) string { return b + a[:strings.LastIndexByte(a, '/')+1] + "other" },
}

func TestNoSpellingGetsAYoungFile(t *testing.T) {
	r, worked := newRig(&registries.Server{
		Releases: []registries.Release{aged("lib", "1.0.0", 30), aged("lib", "1.1.0", 1)},
	}), 0
	for _, file := range r.files("lib", "1.1.0") {
		young := r.unguarded(file)
		testenv.Check(t, func(t *rapid.T) {
			path := strings.TrimPrefix(file, site+"/")
			for range rapid.IntRange(1, 3).Draw(t, "changes") {
				at := rapid.IntRange(0, len(path)-1).Draw(t, "at")
				path = spellings[rapid.IntRange(0, len(spellings)-1).Draw(t, "how")](path[:at], path[at:])
			}
			if r.unguarded(site+"/"+path) == young {
				worked++
			}
			if r.get(site+"/"+path) == young {
				t.Fatal("it came by", path)
			}
		})
	}
	if worked < 50 {
		t.Errorf("only %d spellings work with no cooldown", worked)
	}
}

func FuzzPaths(f *testing.F) {
	r, young := newRig(&registries.Server{Releases: []registries.Release{aged("lib", "1.0.0", 30),
		aged("lib", "1.1.0", 1)}}), map[string]bool{}
	for _, file := range r.files("lib", "1.1.0") {
		young[r.unguarded(file)] = true
		f.Add(strings.TrimPrefix(file, site+"/"))
	}
	f.Fuzz(func(t *testing.T, path string) {
		if !strings.ContainsAny(path, " #") && young[r.get(site+"/"+path)] {
			t.Fatal("a young file came")
		}
	})
}

func TestRefusalsAndExemptions(t *testing.T) {
	r := newRig(&registries.Server{
		Releases: []registries.Release{
			aged("lib", "1.1.0", 2), aged("@own/a", "1.0.0", 0), aged("@owner/a", "1.0.0", 0),
			aged("fresh-one", "1.0.0", 0),
		},
	})
	clears := registries.DaysAgo(2).UTC().Add(7*24*time.Hour + time.Minute - 1).Format(time.DateOnly)
	for request, want := range map[string]string{
		"GET /npm/lib/-/lib-1.1.0.tgz": "^refused: npm lib 1.1.0 is 2 days old .it clears on " + clears +
			".* --cooldown-exempt npm:lib",
		"HEAD /npm/lib/-/lib-1.1.0.tgz":               "^refused",
		"GET /npm/lib":                                "^refused: npm lib 1.1.0 is 2 days old",
		"GET /npm/lib/1.1.0":                          "^refused",
		"GET /npm/absent":                             "^404",
		"GET /npm/@own%2fa":                           "^200",
		"GET /npm/@own/a/-/a-1.0.0.tgz":               "^200",
		"GET /npm/@owner/a/-/a-1.0.0.tgz":             "^refused",
		"GET /pypi/simple/fresh-one/":                 "^200",
		"GET /npm/fresh-one":                          "^refused", // on npm, fresh_one is another package
		"GET /go/example.test/lib/@v/main.info":       "^refused",
		"GET /go/example.test/lib/@latest":            "^refused",
		"GET /go/example.test/lib/@v/v1.1.0.mod":      "^refused",
		"PUT /npm/@own%2fa":                           "^refused: PUT .* would change the registry",
		"DELETE /npm/lib/-rev/1":                      "^refused: DELETE",
		"POST /pypi/":                                 "^refused: POST",
		"PUT /crates/api/v1/crates/new":               "^refused: PUT",
		"POST /gems/api/v1/gems":                      "^refused: POST",
		"POST /npm/-/npm/v1/security/advisories/bulk": "^200",
		"POST /wiki/page":                             "^200",
	} {
		method, path, _ := strings.Cut(request, " ")
		if got := r.do(method, site+path); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("%s gave %.200q, want %s", request, got, want)
		}
	}
}

func TestOtherLayouts(t *testing.T) {
	server := &registries.Server{Releases: []registries.Release{aged("lib", "1.1.0", 2)}}
	r := rigWith(settings+"\n'mirror.test' = 'go'\n'nexus.test/repository/npm-group' = 'npm'", server)
	byHash := strings.TrimSuffix(r.files("lib", "1.1.0")[1], "whl")
	for request, want := range map[string]string{
		"GET " + byHash: "refused",
		"PUT https://nexus.test/repository/npm-hosted/lib":          "refused",
		"PUT https://nexus.test/api/v4/projects/1/packages/npm/lib": "refused",
		"POST https://nexus.test/team/lib.git/git-receive-pack":     "200",
		"GET https://sum.golang.org/example.test/lib/@v/v1.1.0.zip": "refused",
		"GET https://sum.golang.org/lookup/example.test/lib@v1.1.0": "404",
	} {
		if method, address, _ := strings.Cut(request, " "); !strings.HasPrefix(r.do(method, address), want) {
			t.Errorf("%s gave %.200q, want %s", request, r.do(method, address), want)
		}
	}
	r = rigWith(strings.Replace(settings, "fresh_one", "go:*", 1), server)
	if r.Covers(policy.Target{Name: "any.golang.org", Port: 443}) ||
		!r.Covers(policy.Target{Name: "mirror.test", Port: 443}) {
		t.Error("go:* must lift the cooldown from a Go proxy, and from no other server")
	}
}

func TestALongGoListTakesFewRequests(t *testing.T) {
	server := &registries.Server{Releases: []registries.Release{aged("lib", "1.1.60", 1)}}
	for i := range 120 {
		server.Releases = append(server.Releases, aged("lib", fmt.Sprintf("1.%d.%d", i/60, i%60), 30))
	}
	list := newRig(server).get(listings("lib")[2])
	if asked := strings.Count(server.TakeRequests(), ".info"); asked != 3 || strings.Count(list, "\n") != 120 ||
		strings.Contains(list, "1.1.60") {
		t.Errorf("%d requests gave %s", asked, list)
	}
}

func TestAFailedListingLetsNoFileThrough(t *testing.T) {
	server := &registries.Server{Releases: []registries.Release{aged("lib", "1.0.0", 30)}}
	files := newRig(server).files("lib", "1.0.0")
	for name, answer := range map[string]http.HandlerFunc{
		"an error":   func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) },
		"absence":    http.NotFound,
		"nothing":    func(http.ResponseWriter, *http.Request) {},
		"a web page": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Log in") },
		"a loop": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, r.URL.Path, http.StatusFound)
		},
	} {
		for _, file := range files {
			r := newRig(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				if request.URL.String() == file {
					t.Errorf("with %s for a listing, %s was fetched", name, file)
				}
				answer(w, request)
			}))
			if got := r.get(file); !strings.HasPrefix(got, "refused") && !strings.HasPrefix(got, "404") {
				t.Errorf("with %s for a listing, %s gave %q", name, file, got)
			}
		}
	}
}

func TestALoginGoesOnlyToItsOwnServer(t *testing.T) {
	logins := map[string]string{}
	r := newRig(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		logins[request.Host] = request.Header.Get("Authorization")
		if request.Host == "mirror.test" {
			http.Redirect(w, request, "https://other.test/lib", http.StatusFound)
		}
	}))
	r.ask(http.MethodGet, site+"/npm/lib", func(send Send, request *http.Request, target policy.Target) (*http.Response,
		error) {
		request.Header.Set("Authorization", "made-up")
		return r.RoundTrip(request, target, send)
	})
	if got := fmt.Sprint(logins); got != "map[mirror.test:made-up other.test:]" {
		t.Error(got)
	}
}

func TestPublicRegistriesAreKnownOnAnyPort(t *testing.T) {
	r := newRig(nil)
	for host, want := range map[string]bool{
		"pypi.org:443": true, "files.pythonhosted.org:80": true, "static.crates.io:8443": true,
		"index.rubygems.org:443": true, "any.npmjs.org:443": true, "any.golang.org:443": true,
		"sum.golang.org:443": true, "mirror.test:443": true, "docs.npmjs.com:443": false,
		"pypi.org.example.com:443": false, "example.com:443": false,
	} {
		if target, err := policy.ParseAuthority(host, 0); err != nil || r.Covers(target) != want {
			t.Errorf("%s: want %v (%v)", host, want, err)
		}
	}
}
