// Package harmless tells whether a change to a protected file is known to run nothing on the host.
//
// check.go picks a format by the file's name. JSON, TOML and YAML are parsed into one kind of tree (tree.go), in which
// all that is not on the format's allowlist (allowlist.go) must stay as it was (compare.go). The allowlists are in
// editors.go, agents.go, tools.go and envnames.go. Whatever two parsers might read differently is an error.
package harmless

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/core/shared/printable"
)

// MaxSize is the size of the largest file that can be found harmless.
const MaxSize = 1 << 20

// ErrUnknown is the verdict on a file that has no allowlist.
var ErrUnknown error = reason("no change to this kind of file is known to be harmless")

// reason is an error that needs no work at start-up.
type reason string

func (r reason) Error() string { return string(r) }

// checker judges a change. Both texts are valid UTF-8 whose lines end in "\n".
type checker func(old, text string) error

// Check returns nil if the change is known to run nothing on the host and to loosen no restriction. Otherwise its
// error is a short clause for the user, which may quote a key but never a value. rel is the path of a protected file,
// relative to the workspace. old is nil if the file is absent.
func Check(rel string, old, data []byte) error {
	if old != nil && bytes.Equal(old, data) {
		return nil
	}
	names := strings.Split(strings.ToLower(path.Clean(rel)), "/")
	check := checkerFor(names)
	switch {
	case check == nil:
		return ErrUnknown
	case len(data) > MaxSize || len(old) > MaxSize:
		return errors.New("it is larger than 1 MiB")
	case bytes.HasPrefix(data, []byte("#!")):
		return errors.New("it starts as a script does")
	case names[len(names)-1] == ".ds_store":
		return nil // the only one that is not text
	}
	before, oldErr := plainText(old)
	after, err := plainText(data)
	if err != nil {
		return err
	}
	if oldErr != nil {
		return errOldUnreadable
	}
	return check(before, after)
}

const errOldUnreadable = reason("its present content cannot be compared")

// checkerFor returns nil if no format is known. names is a path in lower case.
func checkerFor(names []string) checker {
	name := names[len(names)-1]
	inFolder := strings.Join(names[max(len(names)-2, 0):], "/")
	switch {
	case name == ".gitignore", name == ".gitkeep", name == ".ds_store", inFolder == ".idea/.name":
		return func(_, _ string) error { return nil }
	case isDotenv(name):
		return checkDotenv
	case name == ".gitconfig":
		return checkGitConfig
	case name == ".yarnrc":
		return checkYarnrc
	case name == ".tool-versions":
		return checkToolVersions
	case name == "rust-toolchain":
		return checkRustChannel
	case endsWithAny(names, ideaFiles):
		return checkIdea
	case isPrompt(names):
		return checkPrompt
	}
	for _, f := range slices.Concat(editorFormats(), agentFormats(), toolFormats()) {
		if endsWithAny(names, f.files) {
			return f.check
		}
	}
	return nil
}

// endsWithAny reports whether a path's last names match one of the patterns, which are separated by spaces.
func endsWithAny(names []string, patterns string) bool {
	for pattern := range strings.FieldsSeq(patterns) {
		want := strings.Split(pattern, "/")
		if len(want) <= len(names) && slices.EqualFunc(want, names[len(names)-len(want):], matches) {
			return true
		}
	}
	return false
}

// matches compares a name with a pattern, in which one * stands for any text.
func matches(pattern, name string) bool {
	prefix, suffix, isWild := strings.Cut(pattern, "*")
	if !isWild {
		return pattern == name
	}
	rest, found := strings.CutPrefix(name, prefix)
	return found && strings.HasSuffix(rest, suffix)
}

// isListed reports whether a name matches one of the patterns, which are separated by spaces.
func isListed(name, patterns string) bool {
	for pattern := range strings.FieldsSeq(patterns) {
		if matches(pattern, name) {
			return true
		}
	}
	return false
}

const byteOrderMark = "\ufeff"

// plainText refuses the characters at which only some parsers end a line, and so a comment.
func plainText(data []byte) (string, error) {
	if !utf8.Valid(data) {
		return "", errors.New("it is not UTF-8 text")
	}
	text := strings.ReplaceAll(string(data), "\r\n", "\n")
	isOdd := func(r rune) bool {
		return unicode.IsControl(r) && r != '\n' && r != '\t' || r == '\u2028' || r == '\u2029' || r == '\ufeff'
	}
	if strings.ContainsFunc(strings.TrimPrefix(text, byteOrderMark), isOdd) {
		return "", errors.New("it has a control character or an unusual line end")
	}
	return text, nil
}

const (
	digits       = "0123456789"
	capitals     = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	letters      = capitals + "abcdefghijklmnopqrstuvwxyz"
	alphanumeric = letters + digits
)

// consistsOf is false for empty text.
func consistsOf(text, characters string) bool {
	return text != "" && strings.Trim(text, characters) == ""
}

// aboutKey returns an error such as `it sets "key"`.
func aboutKey(verb, key string) error {
	return fmt.Errorf(`it %s "%s"`, verb, printable.Short(key, 60))
}
