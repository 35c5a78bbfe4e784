package cooldown

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/shared/printable"
)

// HeldError says what the cooldown refused, and how the user can get it anyway.
type HeldError struct{ What, Hint string }

func (r *HeldError) Error() string { return r.What + " (" + r.Hint + ")" }

// release is a version, or for PyPI one file of it.
type release struct {
	// published is zero if it is not cache.
	published time.Time
	// url is the file's address in the listing, for a registry whose files can be anywhere.
	url string
	// These are set only for PyPI.
	sha256   string
	isYanked bool
}

// releases holds one package's releases, by version or, for PyPI, by file name.
type releases map[string]release

// parseTime returns zero for an unknown time. That includes 1970 and earlier, which some mirrors give for "unknown".
func parseTime(text string) time.Time {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05"} {
		if parsed, err := time.Parse(layout, text); err == nil && parsed.Year() > 1970 {
			return parsed
		}
	}
	return time.Time{}
}

func (x *exchange) isOld(r release) bool {
	return !r.published.IsZero() && !r.published.Add(x.policy.CooldownWindow()).After(x.now())
}

func (x *exchange) isExempt(name string) bool { return exempts(x.policy, x.Kind, name) }

const maxQuoted = 200

func (x *exchange) howToExempt(name string) string {
	return "--cooldown-exempt " + printable.ShellWord(x.Kind+":"+name)
}

func (x *exchange) label(name, version string) string {
	return printable.Short(strings.TrimSpace(x.Kind+" "+name+" "+version), maxQuoted)
}

// judge returns nil for a release that is old enough, or exempt.
func (x *exchange) judge(name, version string, r release) error {
	switch {
	case x.isOld(r) || x.isExempt(name):
		return nil
	case r.published.IsZero():
		return x.unknownAge(name, version, "the registry gives no time for it")
	}
	return &HeldError{
		fmt.Sprintf("%s is %s old", x.label(name, version), age(x.now().Sub(r.published))),
		fmt.Sprintf("it clears on %s; allow it now with %s", x.clearsAt(r), x.howToExempt(name)),
	}
}

func (f *Filter) clearsAt(r release) string {
	return r.published.Add(f.policy.CooldownWindow() + time.Minute - 1).UTC().Format("2006-01-02 15:04 UTC")
}

func age(d time.Duration) string {
	count, unit := int(d.Hours()/24), "day"
	if d < time.Hour {
		return "under an hour"
	}
	if count == 0 {
		count, unit = int(d.Hours()), "hour"
	}
	if count != 1 {
		unit += "s"
	}
	return fmt.Sprint(count, " ", unit)
}

func (x *exchange) unknownAge(name, version, why string) error {
	if x.isExempt(name) { // only the listing shows that a URL is this package's
		what := x.label(name, version) + " cannot be checked: " + why
		return &HeldError{what, "use the URL that the registry lists, or --cooldown 0"}
	}
	return &HeldError{x.label(name, version) + " has no known age: " + why, "allow it with " + x.howToExempt(name)}
}

func (x *exchange) requestText() string {
	text := cmp.Or(x.request.Method, "GET") + " " + x.target.Pattern() + x.request.URL.EscapedPath()
	return printable.Short(text, maxQuoted)
}

func (x *exchange) unknownPath() error {
	return &HeldError{
		x.requestText() + " names no release whose age can be learned",
		"use the URL that the registry lists, name its registry in cooldown.registries, or use --cooldown 0",
	}
}

func (x *exchange) publishing() error {
	return &HeldError{x.requestText() + " would change the registry", "publish from outside, or with --cooldown 0"}
}

// keepOld returns the test for which of a listing's releases to keep. If none is old enough, it refuses instead, as the
// client would only say that there is no such package.
func (x *exchange) keepOld(name string, all releases) (keeps func(version string) bool, err error) {
	var nextToClear, newest string
	var keepsAny bool
	for version, r := range all {
		switch {
		case x.isOld(r):
			keepsAny = true
		case nextToClear == "" || all[nextToClear].published.IsZero(),
			!r.published.IsZero() && r.published.Before(all[nextToClear].published):
			nextToClear = version
		}
		if newest == "" || r.published.After(all[newest].published) {
			newest = version
		}
	}
	if !keepsAny && nextToClear != "" {
		return nil, x.judge(name, nextToClear, all[nextToClear])
	}
	if nextToClear != "" && !x.isOld(all[newest]) {
		x.hidden.add(x.Kind+" "+name, x.label(name, newest)+", until "+x.clearsAt(all[newest]))
	}
	return func(version string) bool { return x.isOld(all[version]) }, nil
}

// hiddenLog lists the packages that most recently had a release hidden, and have had no file downloaded since.
type hiddenLog struct {
	mu      sync.Mutex
	entries []hiddenRelease
}

type hiddenRelease struct{ pkg, text string }

func (h *hiddenLog) add(pkg, text string) {
	const capacity = 200
	h.mu.Lock()
	defer h.mu.Unlock()
	h.entries = slices.DeleteFunc(h.entries, func(e hiddenRelease) bool { return e.pkg == pkg })
	if text != "" {
		h.entries = append(h.entries[max(0, len(h.entries)-capacity):], hiddenRelease{pkg, text})
	}
}

// noteDownload forgets a package's hidden release, as the client has settled for another.
func (x *exchange) noteDownload(name string) { x.hidden.add(x.Kind+" "+name, "") }

// TakeHidden describes the releases that were hidden since the last call, or returns "". That may explain a command's
// failure, as a package manager says only that a hidden version does not exist.
func (f *Filter) TakeHidden() string {
	const maxShown = 3
	if f == nil {
		return ""
	}
	f.hidden.mu.Lock()
	defer f.hidden.mu.Unlock()
	var texts []string
	for _, entry := range slices.Backward(f.hidden.entries) {
		texts = append(texts, entry.text)
	}
	f.hidden.entries = nil
	if texts == nil {
		return ""
	}
	if len(texts) > maxShown {
		texts = append(texts[:maxShown], fmt.Sprint("and ", len(texts)-maxShown, " more"))
	}
	const hint = " (if one is needed, allow it with --cooldown-exempt NAME)"
	return "the cooldown hid " + strings.Join(texts, "; ") + hint
}
