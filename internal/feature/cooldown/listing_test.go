package cooldown

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/test/testenv/registries"
)

func answering(body string) rig {
	return newRig(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if strings.HasPrefix(body, "{") {
			w.Header().Set("Content-Type", simpleJSON)
		}
		_, _ = io.WriteString(w, body)
	}))
}

func TestTagsMoveBack(t *testing.T) {
	p := packument{
		tags: map[string]string{"latest": "2.1.0", "next": "3.0.0-beta.10", "linux": "2.1.0-linux-x64", "old": "1.0.0",
			"canary": "3.0.0-canary.1"},
	}
	for _, version := range strings.Fields(
		"1.0.0 2.0.0 1.9.0 2.2.0 2.1.0-rc.1 3.0.0-beta.9 3.0.0-beta.2 2.0.0-linux-x64 2.0.1-darwin-x64") {
		p.versions = append(p.versions, member{key: version})
	}
	got := fmt.Sprint(p.movedTags(func(version string) bool {
		return !slices.Contains([]string{"2.1.0", "3.0.0-beta.10", "2.1.0-linux-x64", "3.0.0-canary.1"}, version)
	}))
	if want := "map[latest:2.0.0 linux:2.0.0-linux-x64 next:3.0.0-beta.9 old:1.0.0]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// Signatures and checksums are within a release's entry.
func TestAnEntryIsPassedOnByteForByte(t *testing.T) {
	const entry = `{ "dist": {"signatures": [{"sig": "a\/\u003c+"}], "size": 1e400}, "b": 1, "a": 2 }`
	if got := answering(`{"versions": {"1.0.0": ` + entry + `}, "time": {"1.0.0": "2020-01-01T00:00:00Z"}}`).get(site +
		"/npm/lib"); !strings.Contains(got, entry) {
		t.Error(got)
	}
}

func TestAListingPastALimitIsRefused(t *testing.T) {
	for name, body := range map[string]string{
		"one release": `{"versions": {"1.0.0": "` + strings.Repeat("a", maxItem+1<<20) + `"}}`,
		"releases":    `{"versions": {"0": 0` + strings.Repeat(`,"0": 0`, maxReleases) + `}}`,
	} {
		if got := answering(body).get(site + "/npm/lib"); !strings.Contains(got, "over a limit") {
			t.Errorf("%s: %.200s", name, got)
		}
	}
}

func TestALargeListingIsNotHeldInMemory(t *testing.T) {
	const count, each = 3000, 10_000
	from, times, filler := bytes.NewBufferString(`{"versions": {"0.0.1": {}`), map[string]any{},
		strings.Repeat("a", each)
	for i := range count {
		fmt.Fprintf(from, `, "1.0.%d": {"readme": "%s"}`, i, filler)
		times[fmt.Sprint("1.0.", i)] = registries.DaysAgo(i)
	}
	data, _ := json.Marshal(times)
	fmt.Fprintf(from, `}, "time": %s}`, data)
	r := newRig(nil)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	var size int64
	r.ask(http.MethodGet, site+"/npm/lib", func(_ Send, request *http.Request, target policy.Target) (*http.Response,
		error) {
		response, err := r.RoundTrip(request, target, func(*http.Request, policy.Target) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(from)}, nil
		})
		if err == nil {
			size, _ = io.Copy(io.Discard, response.Body)
		}
		return response, err
	})
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; size < (count-7)*each || allocated > count*each/3 {
		t.Errorf("%d bytes were allocated in all, for an answer of %d", allocated, size)
	}
}

// FuzzListings gives each parser the same bytes.
func FuzzListings(f *testing.F) {
	for _, isDated := range []bool{false, true} {
		r := newRig(&registries.Server{
			Dated: isDated, Releases: []registries.Release{aged("lib", "1.0.0", 30), aged("lib", "1.1.0", -1)},
		})
		for _, listing := range listings("lib") {
			f.Add(strings.TrimPrefix(r.unguarded(listing), "200 "))
		}
	}
	f.Fuzz(func(t *testing.T, body string) {
		for i, listing := range listings("lib") {
			got, isListed := strings.CutPrefix(answering(body).get(listing), "200 ")
			if isListed && i < 2 && strings.HasPrefix(body, "{") && !json.Valid([]byte(got)) {
				t.Fatalf("%s gave %q", listing, got)
			}
		}
		if got := answering(body).get(site + "/npm/lib/-/lib-1.1.0.tgz"); !strings.Contains(body, `"1.1.0"`) &&
			!strings.Contains(body, `\u`) && !strings.HasPrefix(got, "refused") {
			t.Fatalf("an refuseUnlisted file gave %q", got)
		}
	})
}
