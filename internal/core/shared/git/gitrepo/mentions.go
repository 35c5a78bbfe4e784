package gitrepo

import (
	"encoding/hex"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Git keeps some commits in its state alone, and checks them out later: an autostash, the steps of a rebase, or where
// an abort returns to. No ref need lead to those.

// maxStateFile is enough for a rebase of 100,000 commits.
const maxStateFile = 16 << 20

// stateFiles start each line with a commit. In a todo list, the commit follows the step's name.
const stateFiles = `ORIG_HEAD FETCH_HEAD MERGE_HEAD MERGE_AUTOSTASH CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD
	rebase-merge/orig-head rebase-merge/onto rebase-merge/autostash rebase-merge/git-rebase-todo
	rebase-apply/orig-head rebase-apply/onto rebase-apply/autostash sequencer/head sequencer/todo`

// Mentions returns, sorted, each word by which the state of a work tree names a commit, after the name of its file and
// a space. Git writes IDs there, whole or short, but reads any expression.
func Mentions(commonDir string) (mentions []string) {
	for _, store := range refStores(commonDir) {
		var inTables map[string]string
		if store.IsReftable {
			inTables = store.readStack().Refs
		}
		for name := range strings.FieldsSeq(stateFiles) {
			data, err := hostfs.ReadFile(store.dir+"/"+name, maxStateFile)
			if err != nil && !hostfs.IsCutOff(err) {
				mentions = append(mentions, name+" ") // it stands for a commit that cannot be found
			}
			for line := range strings.Lines(inTables[name] + "\n" + string(data)) {
				for _, word := range commitsIn(line, strings.HasSuffix(name, "todo")) {
					mentions = append(mentions, name+" "+word)
				}
			}
		}
	}
	slices.Sort(mentions)
	return slices.Compact(mentions)
}

// commitsIn returns the word of a line that names a commit, if it has one.
func commitsIn(line string, isStep bool) []string {
	const picking = "pick p revert reword r edit e squash s fixup f"
	words := strings.Fields(line)
	if !isStep || len(words) == 0 {
		return words[:min(len(words), 1)]
	}
	step := words[0]
	words = slices.DeleteFunc(words[1:], func(word string) bool { return word == "-C" || word == "-c" })
	switch {
	case len(words) == 0:
	case slices.Contains(strings.Fields(picking), step):
		return words[:1]
	case slices.Contains([]string{"merge", "m", "reset", "t"}, step):
		// These also take labels, which are refs.
		return slices.DeleteFunc(words, func(word string) bool { return !IsHexID(word) })
	}
	return nil
}

// Expand returns the stored objects whose IDs start with some hex digits.
func (r *Repo) Expand(digits string) (ids []string) {
	const fewest = 4
	size := 2 * r.IDSize()
	lowest := FromHex(digits + strings.Repeat("0", max(size-len(digits), 0)))
	if len(digits) < fewest || len(lowest) != r.IDSize() {
		return nil
	}
	digits = strings.ToLower(digits)
	matches := func(id string) bool { return strings.HasPrefix(hex.EncodeToString([]byte(id)), digits) }
	if len(digits) == size {
		return slices.DeleteFunc([]string{lowest}, func(id string) bool { return !r.IsStored(id) })
	}
	r.listPacks()
	for _, store := range r.stores {
		entries, _, _ := hostfs.List(path.Dir(loosePath(store, lowest)), maxPackFiles)
		for _, entry := range entries {
			ids = append(ids, FromHex(digits[:2]+entry.Name()))
		}
	}
	for _, file := range r.packs {
		file.with(func(p *pack) {
			for at, _ := p.position(lowest); at < p.count() && matches(p.idAt(at)); at++ {
				ids = append(ids, p.idAt(at))
			}
		})
	}
	return slices.DeleteFunc(ids, func(id string) bool { return !matches(id) })
}
