package disguise

import (
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// gitLabels are the settings that name a ref, a path, a person or a repository. Git needs them, however they look.
const gitLabels = `branch.*.merge branch.*.remote branch.*.pushremote branch.*.vscode-merge-base
	branch.*.gh-merge-base remote.*.fetch remote.*.push remote.*.url remote.*.pushurl remote.pushdefault
	submodule.*.url submodule.*.branch submodule.active core.worktree core.hookspath core.excludesfile
	core.attributesfile include.path includeif.*.path safe.directory init.defaultbranch user.name user.email
	user.signingkey url.*.insteadof url.*.pushinsteadof`

func readGitConfig(text string) (fields []field, ok bool) {
	spans, exact := gitconfig.Spans(text)
	var ways []string
	if !exact {
		ways = append(ways, text) // git may read any edit in another way
	}
	subsection, size, done := "", 0, 0
	for _, s := range spans {
		fields, done = appendStrayLines(fields, text[:s.Start], done), s.End
		f := fieldAt(label, text, s.ValueStart, s.End)
		if s.IsHeader {
			f.name, subsection, _ = strings.Cut(s.Key, ".")
			f.key, subsection = "["+f.name, digest(subsection)
			fields = append(fields, f)
			continue
		}
		// Each key repeats its section's name.
		const largest = 16 << 20
		if size += len(s.Key); size > largest {
			return nil, false
		}
		pattern, _ := s.Split()
		f.name, f.key = pattern[strings.LastIndexByte(pattern, '.')+1:], pattern
		f.unquote()
		if f.opening > 0 && text[f.start] != '"' {
			f.opening, f.closing = 0, 0
		}
		f.value = s.Value
		switch {
		case f.name == "extraheader" && !strings.Contains(f.value, ":"):
			f.kind = credential
		case !wordlist.Has(gitLabels, pattern):
			f.kind = setting
		}
		// An address names its own server, so its remote can be renamed.
		if !s.IsAddress() {
			f.destination = subsection
		}
		if namesWay(f.name) {
			ways = append(ways, pattern, subsection, s.Value)
		}
		fields = append(fields, fieldAt(label, text, s.Start, s.ValueStart), f)
	}
	fields = appendStrayLines(fields, text, done)
	way := digest(ways...)
	for i := range fields {
		fields[i].destination += way
	}
	return fields, true
}

// appendStrayLines hides all but the comments from an offset on, where the parser has found nothing.
func appendStrayLines(fields []field, text string, from int) []field {
	for end := 0; from < len(text); from = end + 1 {
		end = lineEnd(text, from)
		if f := fieldAt(opaque, text, from, end); f.value != "" && f.value[0] != '#' && f.value[0] != ';' {
			fields = append(fields, f)
		}
	}
	return fields
}
