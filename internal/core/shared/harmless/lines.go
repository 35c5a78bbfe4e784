package harmless

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
)

// compareWith compares what read finds in two texts.
func compareWith(read func(text string) ([]setting, error), old, text string) error {
	if max(strings.Count(old, "\n"), strings.Count(text, "\n")) > maxValues {
		return errTooMany
	}
	after, err := read(text)
	if err != nil {
		return err
	}
	before, err := read(old)
	if err != nil {
		return errOldUnreadable
	}
	return compare(before, after)
}

func checkGitConfig(old, text string) error { return compareWith(unlistedInGitConfig, old, text) }

// unlistedInGitConfig is stricter than for a repository's config: this file may apply to every repository.
func unlistedInGitConfig(text string) (settings []setting, err error) {
	all, exact := gitconfig.ParseExact([]byte(strings.TrimPrefix(text, byteOrderMark)))
	if !exact {
		return nil, errors.New("it does not parse as plain git config")
	}
	for _, s := range all {
		// A subsection may be a URL with a password.
		pattern, subsection := s.Split()
		if !s.IsHarmless() || subsection != "" || isListed(s.Key, "core.bare extensions.* *.gpgsign") {
			settings = append(settings, setting{s.Key, pattern, s.Value})
		}
	}
	return settings, nil
}

const yarnrcKeys = `
	save-prefix save-exact network-timeout network-concurrency no-progress emoji lastUpdateCheck
	disable-self-update-check version-git-tag --add.exact`

func checkYarnrc(old, text string) error { return compareWith(unlistedInYarnrc, old, text) }

// unlistedInYarnrc reads the config of Yarn 1, as long as each line is a key and a value.
func unlistedInYarnrc(text string) (settings []setting, err error) {
	for i, line := range strings.Split(strings.TrimPrefix(text, byteOrderMark), "\n") {
		line = strings.TrimRight(line, " ")
		if line == "" || line[0] == '#' {
			continue
		}
		key, value, _ := strings.Cut(line, " ")
		key, value = withoutQuotes(key), withoutQuotes(value)
		if key == "" || value == "" && !strings.HasSuffix(line, `""`) || strings.ContainsAny(key+value, "\"\\\t") {
			return nil, fmt.Errorf("its line %d is not a plain key and value", i+1)
		}
		isPlain := isRangePrefix(value) || consistsOf(value, alphanumeric)
		if !isListed(key, yarnrcKeys) || !isPlain {
			settings = append(settings, setting{key, key, line})
		}
	}
	return settings, nil
}

func withoutQuotes(text string) string {
	if matches(`"*"`, text) {
		return text[1 : len(text)-1]
	}
	return text
}

func checkToolVersions(old, text string) error { return compareWith(unlistedInToolVersions, old, text) }

// unlistedInToolVersions passes only numbered releases of the tools that are built into mise. It keeps comments, as
// mise expands templates in the whole file.
func unlistedInToolVersions(text string) (settings []setting, err error) {
	isNotRelease := func(version string) bool { return !consistsOf(version, digits+".") || version[0] == '.' }
	for line := range strings.Lines(strings.TrimPrefix(text, byteOrderMark)) {
		words := strings.Fields(line)
		switch {
		case len(words) == 0, words[0][0] == '#' && !strings.Contains(line, "{"):
		case !isListed(words[0], coreTools) || slices.ContainsFunc(words[1:], isNotRelease):
			settings = append(settings, setting{words[0], words[0], strings.Join(words[1:], " ")})
		}
	}
	return settings, nil
}

// checkRustChannel is for rustup's older file, which has one word in place of TOML.
func checkRustChannel(_, text string) error {
	if !isWord(&node{kind: stringKind, text: strings.TrimSpace(text)}) {
		return errors.New("it is not the plain name of a release")
	}
	return nil
}
