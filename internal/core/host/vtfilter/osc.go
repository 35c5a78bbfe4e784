package vtfilter

import (
	"bytes"
	"regexp"
	"sync"
)

// form returns a test for a whole match. It compiles its pattern on first use, so that a start costs nothing.
func form(pattern string) func([]byte) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("^(?:" + pattern + ")$") })
	return func(text []byte) bool { return len(text) <= 16<<10 && compiled().Match(text) }
}

var (
	isColours    = form(`(\?|[\w#:/. ]*)(;(\?|[\w#:/. ]*))*`)
	isSelection  = form(`[cpqs0-7]*`)
	isPointer    = form(`[\w-]*`)
	isPromptMark = form(`[A-D](;\d*)?`)
	isProgress   = form(`4(;\d*){0,2};?`)
	// ConEmu's commands, some of which run programs, share their number with notifications.
	isConEmuCommand = form(`\s*\d+\s*`)
	// The keys that are left out ask for reports, which repeat the notification's id.
	isNotificationKeys = form(`((i=[\w.+-]*|[deu]=\d|p=(title|body)|a=-?focus|o=\w+)(:|$))*`)
	// Without inline=1, the file is saved among the user's downloads.
	isInlineImage = form(`File=` + imageKeys + `inline=1(;|$)` + imageKeys)
)

const imageKeys = `((name|size|width|height|preserveAspectRatio|doNotMoveCursor)=[\w+/=%]*(;|$))*`

func judgeString(kind byte, content []byte) verdict {
	switch {
	case !isText(content):
		return drop
	case kind == ']':
		return judgeOSC(content)
	case kind == 'P':
		return judgeDCS(content)
	case kind == '_':
		return judgeAPC(content)
	}
	return passIf(kind == 'k')
}

// judgeOSC leaves out, among others, fonts (50), the working directory (7), and kitty's file transfer (5113).
func judgeOSC(content []byte) verdict {
	number, rest := cut(content, ';')
	first, second := cut(rest, ';')
	switch string(number) {
	case "0", "1", "2", "66": // titles, and sized text
		return passIf(string(rest) != "?")
	case "4", "5", "10", "11", "12", "17", "19", "104", "105", "110", "111", "112", "117", "119":
		return judgeColours(rest)
	case "8":
		return passIf(isWebLink(second))
	case "9":
		return passIf(!isConEmuCommand(first) || isProgress(rest))
	case "22":
		return passIf(isPointer(rest))
	case "52":
		return judgeClipboard(first, second)
	case "99":
		return passIf(isNotificationKeys(first))
	case "133":
		return passIf(isPromptMark(rest))
	case "777":
		return passIf(string(first) == "notify")
	case "1337":
		return judgeITerm(rest)
	case "5522":
		if hasPrefix(first, "type=write") {
			return refusedCopy
		}
	}
	return drop
}

func judgeColours(colours []byte) verdict {
	switch {
	case !isColours(colours):
		return drop
	case bytes.IndexByte(colours, '?') >= 0:
		return query
	}
	return pass
}

// isWebLink is also true for the end of a link. A click on any other kind starts a program of the host's, and the
// link's text need not show which.
func isWebLink(target []byte) bool {
	return len(target) == 0 || hasPrefix(target, "https://") || hasPrefix(target, "http://")
}

func judgeClipboard(selection, data []byte) verdict {
	switch {
	case string(data) == "?":
		return drop
	case isSelection(selection) && isBase64(data):
		return copying
	}
	return refusedCopy
}

func judgeITerm(command []byte) verdict {
	if hasPrefix(command, "Copy") {
		return refusedCopy
	}
	keys, image := cut(command, ':')
	return passIf(isInlineImage(keys) && isBase64(image))
}

func isBase64(data []byte) bool {
	for _, b := range data {
		if (b|0x20)-'a' >= 26 && b-'0' >= 10 && b != '+' && b != '/' && b != '=' {
			return false
		}
	}
	return true
}

func passIf(isSafe bool) verdict {
	if isSafe {
		return pass
	}
	return drop
}

func cut(text []byte, separator byte) (before, after []byte) {
	if i := bytes.IndexByte(text, separator); i >= 0 {
		return text[:i], text[i+1:]
	}
	return text, nil
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}
