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

// HeldError is a block of the category "cooldown".
type HeldError struct{ What, Hint string }

func (r *HeldError) Error() string { return r.What + " (" + r.Hint + ")" }

// release is a version, or for PyPI one file of it.
type release struct {
	// published is zero if it is not known.
	published time.Time
	// url is where the listing has it, for a kind whose files can be anywhere.
	url string
	// These are set only for PyPI.
	sha256   string
	isYanked bool
}

// releases are one package's.
type releases map[string]release

// parseTime gives zero also for the first days of a clock, which some mirrors give for "unknown".
func parseTime(text string) time.Time {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05"} {
		if parsed, err := time.Parse(layout, text); err == nil && parsed.Year() > 1970 {
			return parsed
		}
	}
	return time.Time{}
}

func (x *exchange) isOld(r release) bool {
	return !r.published.IsZero() && !r.published.Add(x.policy.Window()).After(x.now())
}

func (x *exchange) isExempt(name string) bool { return exempts(x.policy, x.Kind, name) }

const longestQuote = 200

func (x *exchange) howToExempt(name string) string {
	return "--cooldown-exempt " + printable.ShellWord(x.Kind+":"+name)
}

func (x *exchange) label(name, version string) string {
	return printable.Short(strings.TrimSpace(x.Kind+" "+name+" "+version), longestQuote)
}

// judge returns nil for a release that may be had.
func (x *exchange) judge(name, version string, r release) error {
	switch {
	case x.isOld(r) || x.isExempt(name):
		return nil
	case r.published.IsZero():
		return x.unknownAge(name, version, "the registry gives no time for it")
	}
	return &HeldError{
		fmt.Sprintf("%s is %s old", x.label(name, version), age(x.now().Sub(r.published))),
		fmt.Sprintf("it clears on %s; allow it now with %s", x.clears(r), x.howToExempt(name)),
	}
}

func (g *Filter) clears(r release) string {
	return r.published.Add(g.policy.Window() + time.Minute - 1).UTC().Format("2006-01-02 15:04 UTC")
}

func age(d time.Duration) string {
	count, unit := int(d.Hours()/24), "day"
	if d < time.Hour {
		return "under an hour"
	} else if count == 0 {
		count, unit = int(d.Hours()), "hour"
	}
	if count != 1 {
		unit += "s"
	}
	return fmt.Sprint(count, " ", unit)
}

func (x *exchange) unknownAge(name, version, why string) error {
	if x.isExempt(name) { // only the listing shows that a URL is this package's
		return &HeldError{x.label(name, version) + " cannot be checked: " + why, "use the URL that the registry lists, or --cooldown 0"}
	}
	return &HeldError{x.label(name, version) + " has no known age: " + why, "allow it with " + x.howToExempt(name)}
}

func (x *exchange) asked() string {
	return printable.Short(cmp.Or(x.request.Method, "GET")+" "+x.target.Pattern()+x.request.URL.EscapedPath(), longestQuote)
}

func (x *exchange) unknownPath() error {
	return &HeldError{x.asked() + " names no release whose age can be learned", "use the URL that the registry lists, name its registry in cooldown.registries, or use --cooldown 0"}
}

func (x *exchange) publishing() error {
	return &HeldError{x.asked() + " would change the registry", "publish from outside, or with --cooldown 0"}
}

// sift says which of a listing's releases stay. If none would, it refuses, so that the client does not just say that there is no such package.
func (x *exchange) sift(name string, all releases) (stays func(version string) bool, err error) {
	var first, last string
	var anyStays bool
	for version, r := range all {
		switch {
		case x.isOld(r):
			anyStays = true
		case first == "" || all[first].published.IsZero() || (!r.published.IsZero() && r.published.Before(all[first].published)):
			first = version
		}
		if last == "" || r.published.After(all[last].published) {
			last = version
		}
	}
	if !anyStays && first != "" {
		return nil, x.judge(name, first, all[first])
	} else if first != "" && !x.isOld(all[last]) {
		x.hidden.add(x.Kind+" "+name, x.label(name, last)+", until "+x.clears(all[last]))
	}
	return func(version string) bool { return x.isOld(all[version]) }, nil
}

// hiddenLog has the latest packages whose listings lost a release, and of which no file was fetched since.
type hiddenLog struct {
	mu      sync.Mutex
	entries [][2]string
}

func (h *hiddenLog) add(key, text string) {
	const most = 200
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.entries = slices.DeleteFunc(h.entries, func(e [2]string) bool { return e[0] == key }); text != "" {
		h.entries = append(h.entries[max(0, len(h.entries)-most):], [2]string{key, text})
	}
}

// TakeHidden returns what may explain a command's failure, or "": a resolver says only that a hidden version does not exist.
func (g *Filter) TakeHidden() string {
	const mostShown = 3
	if g == nil {
		return ""
	}
	g.hidden.mu.Lock()
	defer g.hidden.mu.Unlock()
	var texts []string
	for _, entry := range slices.Backward(g.hidden.entries) {
		texts = append(texts, entry[1])
	}
	if g.hidden.entries = nil; texts == nil {
		return ""
	} else if len(texts) > mostShown {
		texts = append(texts[:mostShown], fmt.Sprint("and ", len(texts)-mostShown, " more"))
	}
	return "the cooldown hid " + strings.Join(texts, "; ") + " (if one is needed, allow it with --cooldown-exempt NAME)"
}
