package origin

import (
	"encoding/hex"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// state is all by which a repository names commits. Each list is sorted.
type state struct {
	// tips are the objects that the refs, the stashes and each HEAD point to.
	tips []string
	// mentions are from gitrepo.Mentions.
	mentions []string
	// replacements has, for each `git replace`, the object that is replaced and the one that replaces it, in hex.
	replacements []string
}

func (r *Repo) liveState() state {
	now := r.liveRefs()
	now.mentions = gitrepo.Mentions(r.dir)
	return now
}

// liveRefs is liveState without the mentions.
func (r *Repo) liveRefs() (now state) {
	for _, ref := range gitrepo.Tips(r.dir) {
		now.tips = append(now.tips, gitrepo.FromHex(ref.Target()))
		if strings.HasPrefix(ref.Name, "refs/replace/") {
			now.replacements = append(now.replacements, path.Base(ref.Name)+" "+ref.Target())
		}
	}
	slices.Sort(now.tips)
	slices.Sort(now.replacements)
	now.tips = slices.Compact(now.tips)
	return now
}

// since returns what an earlier state lacks.
func (s state) since(earlier state) state {
	added := func(now, before []string) []string {
		return slices.DeleteFunc(now, func(item string) bool {
			_, found := slices.BinarySearch(before, item)
			return found
		})
	}
	return state{
		added(s.tips, earlier.tips), added(s.mentions, earlier.mentions), added(s.replacements, earlier.replacements),
	}
}

func (s state) lines() []byte {
	var lines strings.Builder
	lines.WriteString(journal.FormatLine("version", "1"))
	for _, tip := range s.tips {
		lines.WriteString(journal.FormatLine("tip", hex.EncodeToString([]byte(tip))))
	}
	for _, word := range s.mentions {
		lines.WriteString(journal.FormatLine("mention", word))
	}
	for _, pair := range s.replacements {
		lines.WriteString(journal.FormatLine("replacement", pair))
	}
	return []byte(lines.String())
}

func parseState(data []byte) (s state) {
	journal.EachLine(data, func(head, text string) {
		switch head {
		case "tip":
			s.tips = append(s.tips, gitrepo.FromHex(text))
		case "mention":
			s.mentions = append(s.mentions, text)
		case "replacement":
			s.replacements = append(s.replacements, text)
		}
	})
	slices.Sort(s.tips)
	return s
}
