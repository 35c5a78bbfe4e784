package cooldown

import (
	"bytes"
	"html"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"
)

// The page is written anew from the tags that are read here, so that a client can find no link that was not judged.
var (
	tagPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)<(a|base)(\s(?:"[^"]*"|'[^']*'|[^'">])*)>`)
	})
	attributePattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`([\w-]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+)))?`)
	})
)

// afterAnchor is a bufio.SplitFunc that cuts a page at each closing </a>.
func afterAnchor(data []byte, atEOF bool) (advance int, piece []byte, err error) {
	for at := 0; ; at += 2 {
		next := bytes.Index(data[at:], []byte("</"))
		if at += next; next < 0 || at+2 >= len(data) {
			break
		}
		if data[at+2]|0x20 == 'a' {
			return at + 2, data[:at], nil
		}
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// anchor is a link to a file.
type anchor struct {
	file string
	url  *url.URL
	// data has its attributes that start with "data-".
	data [][2]string
}

func eachAnchor(source *document, visit func(anchor) error) error {
	base := source.url
	return source.eachToken(afterAnchor, func(piece []byte) error {
		for _, tag := range tagPattern().FindAllSubmatch(piece, -1) {
			var a anchor
			for _, attribute := range attributePattern().FindAllStringSubmatch(string(tag[2]), -1) {
				name := strings.ToLower(attribute[1])
				value := html.UnescapeString(attribute[2] + attribute[3] + attribute[4])
				if name == "href" {
					a.url, _ = base.Parse(strings.TrimSpace(value))
				} else if strings.HasPrefix(name, "data-") {
					a.data = append(a.data, [2]string{name, value})
				}
			}
			if a.url == nil {
				continue
			}
			if isBase := len(tag[1]) > 1; isBase {
				base = a.url
				continue
			}
			a.file = path.Base(a.url.Path)
			if len(projectsOf(a.file)) == 0 {
				continue
			}
			if err := visit(a); err != nil {
				return err
			}
		}
		return nil
	})
}

func parseSimpleHTML(l *listing) error {
	l.source.contentType = "text/html"
	l.write = func(out *output, keeps func(string) bool) error {
		out.text("<!DOCTYPE html>\n<html><body>\n")
		defer out.text("</body></html>\n")
		return eachAnchor(l.source, func(a anchor) error {
			if keeps(a.file) {
				a.write(out)
			}
			return nil
		})
	}
	return eachAnchor(l.source, func(a anchor) error {
		var published string
		var isYanked bool
		for _, attribute := range a.data {
			switch attribute[0] {
			case "data-yanked":
				isYanked = true
			case "data-upload-time":
				published = attribute[1]
			}
		}
		_, sum, _ := strings.Cut(a.url.Fragment, "sha256=")
		return l.addFile(a.url, a.file, "", published, sum, isYanked)
	})
}

func (a anchor) write(out *output) {
	out.text(`<a href="`, html.EscapeString(withoutUsualPort(a.url)), `"`)
	for _, attribute := range a.data {
		out.text(" ", attribute[0], `="`, html.EscapeString(attribute[1]), `"`)
	}
	out.text(">", html.EscapeString(a.file), "</a><br>\n")
}
