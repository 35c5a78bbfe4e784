package intercept

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/feature/secret"
)

var apiVersion = regexp.MustCompile(`^v[0-9]+$`)

// checkPath looks for a key that has a well-known shape, as a webhook's or a bot's has, and for one in a parameter such
// as ";jsessionid=". Nothing else in a path tells a key from the name of a thing.
func (k *keyCheck) checkPath(path string) error {
	rest := []string{k.target.Name}
	for segment := range strings.SplitSeq(path, "/") {
		segment, parameters, _ := strings.Cut(segment, ";")
		if err := scanForm(strings.NewReader(parameters), k.checkPathParameter); err != nil {
			return err
		}
		switch {
		case segment == "..":
			rest = rest[:max(len(rest)-1, 1)]
		case segment != "" && segment != "." && !apiVersion.MatchString(segment) && !k.isOwnSegment(segment):
			rest = append(rest, segment)
		}
	}
	if len(secret.Leaks(strings.Join(rest, "/"))) > 0 {
		return k.refuse("the path")
	}
	return nil
}

func (k *keyCheck) checkPathParameter(f field) error {
	isSession := strings.HasSuffix(letters(f.name), "sessionid")
	if isSession && k.isForeign(f.value) && !k.wasIssued(asCookie, "JSESSIONID="+f.value) {
		return k.refuse("the parameter " + f.name)
	}
	return k.checkParameter(f)
}

// isOwnSegment also knows the keys in a URL that the user has passed in.
func (k *keyCheck) isOwnSegment(segment string) bool {
	isInGiven := func(given string) bool { return slices.Contains(strings.Split(given, "/"), segment) }
	return k.isOwn(strings.TrimPrefix(segment, "bot")) || k.isOwn(segment) ||
		(looksLikeKey(segment) && slices.ContainsFunc(k.in.Given, isInGiven))
}
