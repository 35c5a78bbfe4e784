package disguise

import (
	"bytes"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Restore returns what a command has written in place of a file's copy, with the real values where it has left their
// placeholders. lost names the secrets that the result lacks.
//
// The writer is hostile, so the result is read again. A value stays in it only if it is read there as the same secret,
// under the same key and with the same destination.
//
// A real value that is written out stays too. So the result tells whether a guess was right, and is only for the user.
func Restore(format paths.Format, original, written []byte, standIn StandIn) (restored []byte, lost []string) {
	old := read(format, original, standIn)
	old.mayBeKnown = true
	return restore(format, old, original, written, standIn)
}

func restore(format paths.Format, old *document, original, written []byte, standIn StandIn) ([]byte, []string) {
	if bytes.Equal(written, old.disguised()) {
		return original, nil
	}
	edited := read(format, written, nil)
	matches := match(old, edited)
	// Leaving a value out can change the destination of another. The rounds are counted, to keep the time linear.
	const mostRounds = 3
	for round := 1; ; round++ {
		restored, starts := splice(edited, matches)
		sound := soundMatches(old, read(format, restored, standIn), matches, starts)
		if len(sound) == len(matches) {
			return restored, lostNames(old, matches)
		}
		if matches = sound; round == mostRounds {
			matches = nil
		}
	}
}

// pair is a field with secrets, and the field that a command has left in its place.
type pair struct {
	original, written *field
	// text replaces the written field, and must then be read as value.
	text, value string
}

// likeness is a way in which a written field can stand for a real one. The surest comes first.
type likeness uint8

const (
	// sameText is the value as it was shown, or the real one if the writer may know that.
	sameText likeness = iota
	// sameButCredentials has placeholders of credentials in place of the secret parts.
	sameButCredentials
	// anyCredential is a credential's placeholder in place of all of the value.
	anyCredential
	// sameServer is a URL with the same scheme, login, host, port and query.
	sameServer
)

type lookup struct {
	likeness  likeness
	key, text string
}

// match pairs each real field with at most one written field, in the order of the written file.
func match(old, edited *document) (pairs []pair) {
	waiting := map[lookup][]*field{}
	for i := range old.fields {
		for _, l := range lookups(old, &old.fields[i]) {
			waiting[l] = append(waiting[l], &old.fields[i])
		}
	}
	taken := map[*field]bool{}
	for likeness := sameText; likeness <= sameServer; likeness++ {
		for i := range edited.fields {
			written := &edited.fields[i]
			text, ok := likeness.textOf(written.value)
			l := lookup{likeness, written.key, text}
			for ; ok && !taken[written] && len(waiting[l]) > 0; waiting[l] = waiting[l][1:] {
				if original := waiting[l][0]; !taken[original] {
					taken[original], taken[written] = true, true
					pairs = append(pairs, newPair(old, original, written, likeness))
				}
			}
		}
	}
	slices.SortFunc(pairs, func(a, b pair) int { return a.written.start - b.written.start })
	return pairs
}

func newPair(old *document, original, written *field, likeness likeness) pair {
	p := pair{original, written, old.text[original.start:original.end], original.value}
	if likeness == sameServer {
		from, _ := parseURL(original.value)
		to, _ := parseURL(written.value)
		p.value = from.text[:from.tail] + to.text[to.tail:]
		p.text = p.text[:original.opening] + p.value + p.text[len(p.text)-original.closing:]
	}
	return p
}

// mark is in no field that was parsed.
const mark = "\x00"

func lookups(old *document, f *field) []lookup {
	if len(f.parts) == 0 {
		return nil
	}
	shown := replaceParts(f.value, f.parts, func(p part) string { return p.shown })
	all := []lookup{
		{sameText, f.key, shown},
		{sameButCredentials, f.key, replaceParts(f.value, f.parts, func(part) string { return mark })},
	}
	if old.mayBeKnown {
		all = append(all, lookup{sameText, f.key, f.value})
	}
	if f.kind == setting || f.kind == credential {
		all = append(all, lookup{anyCredential, f.key, ""})
		plain := *f // the copy may be from before the run had this credential
		plain.parts = nil
		plain.judge(old.text[f.start+f.opening:f.end-f.closing], nil)
		plainText := replaceParts(f.value, plain.parts, func(p part) string { return p.shown })
		all = append(all, lookup{sameText, f.key, plainText})
	}
	u, isURL := parseURL(f.value)
	if server, ok := sameServer.textOf(shown); ok && isURL && f.parts[len(f.parts)-1].end < u.host {
		all = append(all, lookup{sameServer, f.key, server})
	}
	return all
}

// textOf returns what must be equal for a written value to have this likeness.
func (l likeness) textOf(value string) (text string, ok bool) {
	switch l {
	case sameText:
		return value, true
	case sameServer:
		// Only the path may differ, as a query can name another host.
		u, ok := parseURL(value)
		return u.text[:u.tail] + mark + u.text[u.query():], ok
	}
	marked := markCredentials(value)
	if l == sameButCredentials {
		return marked, marked != value
	}
	// A database's placeholder is a URL that leads to the gateway.
	return "", marked == mark || strings.Contains(marked, ":"+mark+"@127.0.0.1:")
}

// markCredentials replaces the placeholders that package credentials makes.
func markCredentials(text string) string {
	const prefix, size = "cordon-", 40
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, prefix)
		out.WriteString(before)
		switch {
		case !found:
			return out.String()
		case len(rest) >= size && consistsOf(rest[:size], "abcdefghijklmnopqrstuvwxyz234567") &&
			!strings.HasPrefix(rest, "placeholder"):
			out.WriteString(mark)
			text = rest[size:]
		default:
			out.WriteString(prefix)
			text = rest
		}
	}
}

// splice also returns where each pair's text starts.
func splice(edited *document, pairs []pair) (data []byte, starts []int) {
	var out strings.Builder
	done := 0
	for _, p := range pairs {
		out.WriteString(edited.text[done:p.written.start])
		starts = append(starts, out.Len())
		out.WriteString(p.text)
		done = p.written.end
	}
	return edited.encoding.encode(out.String() + edited.text[done:]), starts
}

// soundMatches returns the pairs whose secrets mean in the result what they meant before, and are hidden as well.
func soundMatches(old, result *document, pairs []pair, starts []int) (sound []pair) {
	if result.oddities != old.oddities {
		return nil
	}
	byStart := func(f field, at int) int { return f.start - at }
	for i, p := range pairs {
		at, found := slices.BinarySearchFunc(result.fields, starts[i], byStart)
		if !found {
			continue
		}
		f, count := &result.fields[at], len(p.original.parts)
		isSamePlace := func(a, b part) bool { return a.start == b.start && a.end == b.end }
		if f.end == f.start+len(p.text) && f.value == p.value &&
			f.key == p.original.key && f.destination == p.original.destination &&
			len(f.parts) >= count && slices.EqualFunc(f.parts[:count], p.original.parts, isSamePlace) {
			sound = append(sound, p)
		}
	}
	return sound
}

func lostNames(old *document, pairs []pair) (names []string) {
	kept := map[*field]bool{}
	for _, p := range pairs {
		kept[p.original] = true
	}
	for i := range old.fields {
		if f := &old.fields[i]; len(f.parts) > 0 && !kept[f] {
			names = append(names, f.title())
		}
	}
	return names
}
