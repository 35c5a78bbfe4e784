package policy

import (
	"errors"
	"fmt"
	"strings"
)

// DateMark and SuiteMark are filled in when an image is built.
const (
	DateMark  = "{date}"
	SuiteMark = "{suite}"
)

// IsForImage reports whether only the build of an image reads the key.
func (k Key) IsForImage() bool { return k >= ImageBase && k <= ImagePackages }

// IsImageName is false for text that podman could read as an option, or as a way to fetch a file.
func IsImageName(text string) bool {
	_, err := parseImage(Base{}, "", text)
	return err == nil
}

func parseBase(_ Base, _, text string) (any, error) {
	before, after, isDated := strings.Cut(text, DateMark)
	isDateInTag := strings.LastIndex(before, ":") > strings.LastIndex(before, "/") &&
		!strings.Contains(after, "/") && !strings.Contains(before+after, "@")
	if !IsImageName(before+after) || (isDated && !isDateInTag) {
		return nil, errors.New(`this is no image's name; ` +
			`write one such as "example.com/debian:bookworm-{date}-slim", with any {date} in its tag`)
	}
	return text, nil
}

func parseMirror(_ Base, _, text string) (any, error) {
	if _, err := ParseRegistry(NPM, text); err != nil || !strings.Contains(text, "://") {
		return nil, errors.New(`write a mirror like "https://example.com/path", with no login or query`)
	}
	return text, nil
}

func parseArchive(base Base, name, text string) (any, error) {
	address, suite, _ := strings.Cut(strings.TrimSpace(text), " ")
	if suite != "" && !IsDebianName(strings.ReplaceAll(strings.TrimSpace(suite), SuiteMark, "a")) {
		return nil, errors.New(`write a URL and at most one suite, like "https://example.com/debian {suite}-security"`)
	}
	return parseMirror(base, name, address)
}

// IsDebianName reports whether text can name a Debian package or suite.
func IsDebianName(text string) bool {
	const plain = "abcdefghijklmnopqrstuvwxyz0123456789"
	isRemoval := strings.HasSuffix(text, "-") // so apt would read it
	return text != "" && strings.Contains(plain, text[:1]) && strings.Trim(text, plain+"+-.") == "" && !isRemoval
}

func parseDebianPackage(_ Base, _, text string) (any, error) {
	if !IsDebianName(text) {
		return nil, fmt.Errorf("%q is not the name of a Debian package; give one for each, with no version", text)
	}
	return text, nil
}
