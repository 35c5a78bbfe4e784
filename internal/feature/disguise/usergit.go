package disguise

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/secret"
)

// This file judges the user's own git settings, and the scripts and texts that they name. These are not credential
// files, so what is ordinary in them must not count: log formats, revisions and object IDs.

// notSecrets have names or values that only look like a secret's.
const notSecrets = "trailer.*.key http.pinnedpubkey http.*.pinnedpubkey lfs.*.access"

// IsSecretSetting implements layout.Disguiser.
func (Files) IsSecretSetting(s gitconfig.Setting) bool {
	pattern, subsection := s.Split()
	section, _, _ := strings.Cut(pattern, ".")
	switch {
	case len(partsOfLabel(subsection)) > 0, len(partsOfLabel(s.Value)) > 0, holdsPrivateKey(s.Value):
		return true
	case s.RunsNothing(), wordlist.Has(gitLabels, pattern), wordlist.Has(notSecrets, pattern), holdsNothing(s.Value):
		return false
	case s.Role() == gitconfig.Text, s.Role() == gitconfig.Folder:
		return false
	}
	f := field{kind: setting, name: s.Name(), value: withoutGitSyntax(s.Value)}
	switch {
	case section == "alias", section == "pager": // the name is a command's
		f.name = ""
	case section == "secrets": // git-secrets keeps its patterns here
		return f.name != "allowed" && isRandomWord(s.Value)
	case namesSecret(section):
		return true
	case s.Role() == gitconfig.Plain && !strings.Contains(subsection, "/") && namesSecret(subsection):
		return true
	}
	return len(f.findParts()) > 0 || len(partsOfLoginOptions(s.Value)) > 0
}

// withoutGitSyntax blanks the punctuation of formats and revisions, which would pass for that of a password.
func withoutGitSyntax(value string) string {
	const emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
	value = strings.NewReplacer(emptyTree, "", "HEAD^", "HEAD ", "@{", " {", "^{", " {").Replace(value)
	if strings.Contains(value, "format") || strings.Contains(value, "pretty") || strings.Contains(value, "%C") {
		value = strings.ReplaceAll(value, "%", " %")
	}
	if strings.Contains(value, "sort ") {
		value = strings.ReplaceAll(value, " --key", " -k")
	}
	if rest, isShell := strings.CutPrefix(value, "!"); isShell {
		value = "! " + rest
	}
	return value
}

func holdsPrivateKey(text string) bool {
	if strings.HasPrefix(text, "PuTTY-User-Key-File") {
		return true
	}
	for _, block := range strings.Split(text, "-----BEGIN ")[1:] {
		name, body, _ := strings.Cut(block, "-----")
		// A hook that looks for keys has only the first line.
		if strings.Contains(name, "PRIVATE KEY") && strings.Contains(body, "-----END ") && len(body) > 64 {
			return true
		}
	}
	return false
}

// isRandomWord is true for a literal such as people use for a token or a password.
func isRandomWord(text string) bool {
	const shortest = 6
	return len(text) >= shortest && consistsOf(text, nameAlphabet+"+/=!@#") && text[0] != '/' &&
		strings.ContainsAny(text, digits) && strings.ContainsAny(text, letters)
}

// Scrub implements layout.Disguiser.
func (Files) Scrub(content []byte) (shown []byte, canShow bool) {
	text := string(content)
	word := strings.TrimSpace(text)
	isObjectID := consistsOf(word, digits+"abcdef") && len(word) == 40
	if holdsPrivateKey(text) || (isRandomWord(word) && looksSecret(word) && !isObjectID) {
		return nil, false
	}
	placeholder := func(part) string { return secret.PlaceholderWord }
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(replaceParts(line, literalSecrets(line), placeholder))
	}
	text = out.String()
	return []byte(replaceParts(text, partsOfLoginOptions(text), placeholder)), true
}

// literalSecrets finds the tokens in a line of a script, and the literals that it assigns to a secret's name.
func literalSecrets(line string) []part {
	parts := slices.DeleteFunc(partsOfLabel(line), func(p part) bool {
		text := line[p.start:p.end]
		return strings.ContainsAny(text, "$[{*\\") && !isToken(text) // a variable or a pattern
	})
	for _, p := range partsOfPairs(line, isToken) {
		p.end = indexAnyOrEnd(line[:p.end], p.start, " \t;")
		if isRandomWord(line[p.start:p.end]) {
			parts = append(parts, p)
		}
	}
	return merged(slices.Concat(parts, partsOfAssignments(line), partsOfWebhooks(line)))
}
