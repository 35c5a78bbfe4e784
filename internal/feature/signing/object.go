package signing

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/signing/gitprogram"
)

// object is a commit or a tag that has no signature yet.
type object struct {
	kind string
	// id is that of a commit's tree, or of what a tag names. title is a commit's subject, or a tag's name.
	id, title string
	// name and email are the committer's or the tagger's.
	name, email string
}

var errNotObject = errors.New("only git's commits and tags are signed, and this is neither")

// header has the lines before an object's message that are still to be read.
type header []string

// take removes the next line if it has the name, and returns its value.
func (h *header) take(name string) (value string, found bool) {
	if len(*h) == 0 {
		return "", false
	}
	if value, found = strings.CutPrefix((*h)[0], name+" "); !found {
		return "", false
	}
	*h = (*h)[1:]
	return value, true
}

// parseObject accepts only what git itself would write.
func parseObject(payload []byte) (object, error) {
	if len(payload) > gitprogram.MaxPayload {
		return object{}, errors.New("a commit or a tag may have at most 1 MiB")
	}
	head, message, hasMessage := strings.Cut(string(payload), "\n\n")
	if !hasMessage || bytes.IndexByte(payload, 0) >= 0 {
		return object{}, errNotObject
	}
	lines := header(strings.Split(head, "\n"))
	parse := parseCommit
	if strings.HasPrefix(head, "object ") {
		parse = parseTag
	}
	o, isValid := parse(lines, message)
	if !isValid {
		return object{}, errNotObject
	}
	return o, nil
}

func parseCommit(lines header, message string) (o object, isValid bool) {
	o.kind = "commit"
	o.title, _, _ = strings.Cut(message, "\n")
	o.id, _ = lines.take("tree")
	isValid = isID(o.id)
	for parent, found := lines.take("parent"); found; parent, found = lines.take("parent") {
		isValid = isValid && isID(parent) && len(parent) == len(o.id)
	}
	// A rebase keeps the author as it finds it, and old commits have odd ones.
	_, hasAuthor := lines.take("author")
	committer, _ := lines.take("committer")
	return o, o.readSigner(committer) && isValid && hasAuthor && areExtras(lines)
}

// areExtras checks the headers after the committer, such as encoding and mergetag. An amend keeps those of other tools.
func areExtras(lines header) bool {
	const taken = "tree parent author committer gpgsig gpgsig-sha256 object type tag tagger"
	for i, line := range lines {
		name, _, hasValue := strings.Cut(line, " ")
		continues := name == "" && i > 0
		isName := name != "" && consistsOf(name, "abcdefghijklmnopqrstuvwxyz0123456789-:") && !wordlist.Has(taken, name)
		if !hasValue || (!continues && !isName) {
			return false
		}
	}
	return true
}

func parseTag(lines header, _ string) (o object, isValid bool) {
	o.kind = "tag"
	o.id, _ = lines.take("object")
	kind, _ := lines.take("type")
	o.title, _ = lines.take("tag")
	tagger, _ := lines.take("tagger")
	isName := o.title != "" && !strings.ContainsFunc(o.title, func(r rune) bool { return r <= ' ' })
	isValid = isID(o.id) && wordlist.Has("commit tag tree blob", kind) && isName && len(lines) == 0
	return o, o.readSigner(tagger) && isValid
}

// readSigner reads "NAME <EMAIL> SECONDS ZONE".
func (o *object) readSigner(text string) bool {
	var when string
	o.name, text, _ = strings.Cut(text, " <")
	o.email, when, _ = strings.Cut(text, "> ")
	seconds, zone, _ := strings.Cut(when, " ")
	isZone := len(zone) == len("+0000") && consistsOf(zone[:1], "+-") && consistsOf(zone[1:], digits)
	return o.name != "" && !strings.ContainsAny(o.name+o.email, "<>") && consistsOf(seconds, digits) && isZone
}

func (o object) signer() string { return fmt.Sprintf("%s <%s>", o.name, o.email) }

const digits = "0123456789"

func isID(text string) bool {
	const sha1, sha256 = 40, 64
	return (len(text) == sha1 || len(text) == sha256) && consistsOf(text, digits+"abcdef")
}

func consistsOf(text, alphabet string) bool { return text != "" && strings.Trim(text, alphabet) == "" }
