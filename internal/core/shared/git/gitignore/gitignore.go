// Package gitignore says whether git ignores a file, by the rules of gitignore(5). It reads no file.
package gitignore

import "strings"

// List is the text of one ignore file.
type List struct {
	// Base is the folder that the patterns start at, from the top of the work tree. It is "" or ends in a slash.
	Base string
	Text string
}

// Match applies lists to a file's path in a work tree. A later list overrides an earlier one. by is the index of the
// list that has the last word, or -1 if none names the file.
func Match(lists []List, file string, ignoresCase bool) (isIgnored bool, by int) {
	// Git does not look into an ignored folder, so nothing can bring back a file there.
	for end := range len(file) {
		if file[end] != '/' {
			continue
		}
		if isIgnored, by = lastMatch(lists, subject{file[:end], true, ignoresCase}); isIgnored {
			return true, by
		}
	}
	return lastMatch(lists, subject{file, false, ignoresCase})
}

type subject struct {
	path                  string
	isFolder, ignoresCase bool
}

func lastMatch(lists []List, s subject) (isIgnored bool, by int) {
	by = -1
	for i, list := range lists {
		rel, isBeneath := strings.CutPrefix(s.path, list.Base)
		if !isBeneath {
			continue
		}
		for line := range strings.SplitSeq(strings.TrimPrefix(list.Text, "\ufeff"), "\n") {
			if p, ok := parse(line); ok && p.matches(rel, s) {
				isIgnored, by = !p.isException, i
			}
		}
	}
	return isIgnored, by
}

type pattern struct {
	glob                              string
	isException, isFolder, isAnchored bool
}

func parse(line string) (p pattern, ok bool) {
	line, _, _ = strings.Cut(strings.TrimSuffix(line, "\r"), "\x00")
	if line == "" || line[0] == '#' {
		return p, false
	}
	line, p.isException = strings.CutPrefix(trimSpaces(line), "!")
	line, p.isFolder = strings.CutSuffix(line, "/")
	p.isAnchored = strings.Contains(line, "/")
	p.glob = strings.TrimPrefix(line, "/")
	return p, true
}

// trimSpaces takes off the spaces at the end, unless they are escaped.
func trimSpaces(line string) string {
	end := 0
	for i := 0; i < len(line); i++ {
		if line[i] == '\\' {
			i++
			end = min(i+1, len(line))
		} else if line[i] != ' ' {
			end = i + 1
		}
	}
	return line[:end]
}

func (p pattern) matches(rel string, s subject) bool {
	if p.isFolder && !s.isFolder {
		return false
	}
	if !p.isAnchored {
		rel = rel[strings.LastIndexByte(rel, '/')+1:]
	}
	// Versions of git differ on whether the stars in a/b**/c cross folders. Take the reading that ignores less.
	plain := strings.IndexAny(p.glob, `*?[\`)
	if p.isException && p.isAnchored && plain > 0 && plain <= len(rel) {
		return matchGlob(p.glob[:plain], rel[:plain], s.ignoresCase) &&
			matchGlob(p.glob[plain:], rel[plain:], s.ignoresCase)
	}
	return matchGlob(p.glob, rel, s.ignoresCase)
}

// Line returns the line, without its end, that ignores one path. A line break in the path is left to a wildcard.
func Line(rel string) string {
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?", "\r", "?")
	return "/" + escape.Replace(rel)
}
