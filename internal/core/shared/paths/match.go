package paths

import (
	"slices"
	"strings"
	"sync"
)

// Match returns the entry of Protections that names the last elements of a clean path, or nil. It ignores case, as some
// file systems do. To judge a whole path, ask for each folder above it too. It allocates nothing for a path in ASCII.
func Match(name string, isFolder bool) *Protection {
	index.once.Do(fillIndex)
	dir, element := cutLast(name)
	element = fold(element)
	if element == "" {
		return nil
	}
	final := caseless(element[len(element)-1])
	for _, candidates := range [...][]candidate{index.byInitial[caseless(element[0])], index.byInitial[caseless('*')]} {
		for _, c := range candidates {
			if (c.final == final || c.final == caseless('*')) && c.matches(dir, element, isFolder) {
				return c.Protection
			}
		}
	}
	return nil
}

// ProtectionOf returns why Match would protect a file, or "".
func ProtectionOf(name string) string {
	if protection := Match(name, false); protection != nil {
		return protection.Reason
	}
	return ""
}

// Covering returns the entry of Protections that names a relative path or a folder above it, or nil.
func Covering(rel string) (outermost *Protection) {
	for isFolder := false; rel != ""; isFolder = true {
		if protection := Match(rel, isFolder); protection != nil {
			outermost = protection
		}
		rel, _ = cutLast(rel)
	}
	return outermost
}

// EndsWith reports whether a path ends in a name, which is written as a Protection's is.
func EndsWith(name, pattern string) bool { return endsWith(name, pattern) }

// RestOf reports whether a path ends in some leading elements of such a name, and returns the name's other elements.
func RestOf(pattern, name string) (rest string, isOnWay bool) {
	for leading := pattern; leading != ""; leading, _ = cutLast(leading) {
		if endsWith(name, leading) {
			return strings.TrimPrefix(pattern[len(leading):], "/"), true
		}
	}
	return "", false
}

// Lead returns the leading elements of a protected name that a path ends in, such as ".cargo" or ".jj/repo", and an
// entry that starts with them. A link at such a path decides where the entry lies. It returns "" and nil for others.
func Lead(name string) (string, *Protection) {
	index.once.Do(fillIndex)
	for _, lead := range index.leads {
		if endsWith(name, lead.elements) {
			return lead.elements, lead.Protection
		}
	}
	return "", nil
}

// Beyond returns the rest of a Protection's name after a lead, and whether it starts with that lead. Every name starts
// with the lead "".
func (p *Protection) Beyond(lead string) (string, bool) {
	if lead == "" {
		return p.Name, true
	}
	return strings.CutPrefix(p.Name, lead+"/")
}

// index speeds up Match, which runs for each element of each written path. It is filled on first use.
var index struct {
	once sync.Once
	// byInitial goes by the first byte of a name's last element.
	byInitial [256][]candidate
	leads     []lead
}

type candidate struct {
	*Protection
	// leading and last are the name, cut at its last slash.
	leading, last string
	final         byte
}

type lead struct {
	*Protection
	elements string
}

// caseless maps both cases of a letter to one byte. It merges a few other bytes too, which only costs a comparison.
func caseless(b byte) byte { return b | 0x20 }

func fillIndex() {
	for i := range Protections {
		protection := &Protections[i]
		leading, last := cutLast(protection.Name)
		bucket := &index.byInitial[caseless(last[0])]
		*bucket = append(*bucket, candidate{protection, leading, last, caseless(last[len(last)-1])})
		for ; leading != ""; leading, _ = cutLast(leading) {
			if !slices.ContainsFunc(index.leads, func(known lead) bool { return known.elements == leading }) {
				index.leads = append(index.leads, lead{protection, leading})
			}
		}
	}
}

// matches takes a path in two parts. The element has been through fold.
func (c *candidate) matches(dir, element string, isFolder bool) bool {
	switch {
	case !endsWith(dir, c.leading), !fits(c.last, element), isFolder && c.Has(FileOnly):
		return false
	case c.Has(Dotenv):
		return IsDotenv(element)
	case c.Has(Program):
		return IsShadowed(element)
	}
	return true
}
