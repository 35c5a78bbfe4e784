package protect

import (
	"bytes"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// A rebase, cherry-pick or am that has stopped keeps its next steps in files, and `--continue` on the host runs the
// commands that they name. Git reads back what it writes there, so these files cannot be held while a command runs.
// They are disarmed when it ends.

const (
	sequencerReason = "git runs what it names when the rebase, cherry-pick or am goes on"
	// maxSequencerFile is enough for a rebase of 100,000 commits.
	maxSequencerFile = 16 << 20
	// maxModuleFolders bounds the search for submodules' git directories.
	maxModuleFolders = 10_000
)

func sequencerFolders() []string { return []string{"rebase-merge", "rebase-apply", "sequencer"} }

func isSequencerFolder(dir string) bool {
	isNamed := func(folder string) bool { return strings.EqualFold(path.Base(dir), folder) }
	return slices.ContainsFunc(sequencerFolders(), isNamed) && IsGitDir(parent(dir))
}

// Disarmed is a file of a stopped rebase, cherry-pick or am, to which a sandbox has added something that git would run.
type Disarmed struct {
	Path, Reason string
	// Left is the content that the sandbox left. It is nil if the path is not a regular file that can be read.
	Left []byte
	// Safe is what the file must hold in its place. If it is nil, the path must be removed.
	Safe []byte
}

// IsChanged reports whether anything had to go.
func (d Disarmed) IsChanged() bool { return d.Safe == nil || !bytes.Equal(d.Left, d.Safe) }

// Decision holds the version that the sandbox left.
func (d Disarmed) Decision(mode uint32) *Decision {
	write := &held.Write{Path: d.Path, File: held.File{Mode: unix.S_IFREG | mode&0o777, Data: d.Left}, Reason: d.Reason}
	return &Decision{Outcome: Hold, Path: d.Path, Verdict: Verdict{Hook, d.Reason}, Held: write}
}

func itemNotes(gitDirs []string) (notes []string) {
	for _, file := range sequencerFiles(gitDirs) {
		data, _ := hostfs.ReadFile(file.path, maxSequencerFile)
		file.filter(data, func(item string) bool {
			notes = append(notes, itemNote(file.path, item))
			return true
		})
	}
	return notes
}

// watchSequencer precedes each write that a guard sees. At the first in a stopped rebase, it notes the user's steps.
func (r *Rules) watchSequencer(name string) {
	for _, dir := range [...]string{name, parent(name)} {
		if _, isWatched := r.git.steps[parent(dir)]; !isWatched && isSequencerFolder(dir) {
			r.git.steps[parent(dir)] = itemNotes([]string{parent(dir)})
			r.noteWork(append([]string{stepsNote(parent(dir))}, r.git.steps[parent(dir)]...))
		}
	}
}

// watchNewGitDir is for a git directory that is new at its path. No step in it is the user's.
func (r *Rules) watchNewGitDir(gitDir string) {
	r.git.steps[gitDir] = nil
	r.noteWork([]string{stepsNote(gitDir)})
}

// DisarmWatched is JudgeGitSince for a guard. It returns each file that the commands may have written, also one
// that is safe. The guard must write them all anew, since a descriptor or a hard link may lead to one.
func (r *Rules) DisarmWatched() (files []Disarmed) {
	gitDirs := slices.Sorted(maps.Keys(r.git.steps))
	r.warnOfPatches(gitDirs, 0)
	for _, file := range sequencerFiles(gitDirs) {
		if r.isOursToDisarm(file) {
			files = append(files, file.disarm(r.git.steps[file.gitDir]))
		}
	}
	clear(r.git.steps)
	return files
}

// warnOfPatches names each stopped `git am` that has changed since a time. A patch may be in any encoding that mail
// has, so Cordon cannot tell which files it would write.
func (r *Rules) warnOfPatches(gitDirs []string, since int64) {
	for _, gitDir := range gitDirs {
		dir := gitDir + "/rebase-apply"
		files, _, _ := hostfs.List(dir, 0)
		isChanged := slices.ContainsFunc(files, func(file fs.DirEntry) bool {
			return max(hostfs.Lstat(dir).Changed, hostfs.Lstat(dir+"/"+file.Name()).Changed) >= since
		})
		// A rebase uses this folder too, but takes its patches from commits.
		if isChanged && !exists(dir+"/rebasing") && r.isOursToDisarm(sequencerFile{gitDir: gitDir, path: dir}) {
			r.warnings = append(r.warnings, "a `git am` has stopped, and on the host it would apply the patches in "+
				r.spell(dir)+" without review; read them first, or go on in the sandbox")
		}
	}
}

// disarm keeps each item as often as the notes have it.
func (f sequencerFile) disarm(notes []string) Disarmed {
	d := Disarmed{Path: f.path, Reason: sequencerReason}
	left, err := hostfs.ReadBeneath(parent(f.path), path.Base(f.path), maxSequencerFile)
	if err != nil {
		return d
	}
	allowed := map[string]int{}
	for _, note := range notes {
		allowed[note]++
	}
	isArmed := false
	d.Left = append([]byte{}, left...)
	d.Safe = f.filter(left, func(item string) bool {
		note := itemNote(f.path, item)
		allowed[note]--
		isArmed = isArmed || allowed[note] < 0
		return allowed[note] >= 0
	})
	if !isArmed {
		d.Safe = d.Left
	}
	return d
}

// isOursToDisarm is false for another work tree's rebase, which the user may have started during the run.
func (r *Rules) isOursToDisarm(file sequencerFile) bool {
	return !r.isUnprotected(file.path) && !r.isForeign(file.gitDir, r.loadConfig(file.gitDir))
}

// gitDirs returns the git directories of the workspace's repository, with its work trees and submodules, and those
// that a search of the workspace finds.
func (r *Rules) gitDirs() (found []string) {
	var queue []string
	if own := gitrepo.GitDir(r.workspace); own != "" && r.Root(own) != "" {
		queue = append(queue, gitrepo.CommonDir(own))
	}
	for i := 0; i < min(len(queue), maxModuleFolders); i++ {
		if dir := queue[i]; exists(dir + "/HEAD") {
			found = append(found, dir)
			queue = append(append(queue, subfolders(dir+"/worktrees")...), subfolders(dir+"/modules")...)
		} else {
			queue = append(queue, subfolders(dir)...) // a submodule's name may have slashes
		}
	}
	r.survey(func(_ hostfs.Entry, name string, _ uint32, _ Verdict) {
		if isDotGit(path.Base(name)) {
			found = append(found, gitrepo.GitDir(parent(name)))
		} else if gitFile(path.Base(name)).Class != Free {
			found = append(found, parent(name))
		}
	})
	slices.Sort(found)
	return slices.DeleteFunc(slices.Compact(found), func(dir string) bool { return dir == "" || r.Root(dir) == "" })
}

// sequencerFile is a file that can name something to run.
type sequencerFile struct {
	gitDir, path string
	filter       filter
}

// filter asks keep about each item of a file that could run something. It returns the file without the items that were
// not kept, or nil if the file must then go.
type filter func(data []byte, keep func(item string) bool) []byte

// changed returns when the file last changed or may have come to its place.
func (f sequencerFile) changed() int64 {
	return max(hostfs.Lstat(f.path).Changed, hostfs.Lstat(parent(f.path)).Changed, hostfs.Lstat(f.gitDir).Changed)
}

func sequencerFiles(gitDirs []string) (files []sequencerFile) {
	filters := map[string]filter{
		"git-rebase-todo": filterTodo, "todo": filterTodo, "opts": filterOpts,
		"strategy": wholeFile(isBuiltInStrategy), "strategy_opts": wholeFile(areMergeOptions),
		"gpg_sign_opt": wholeFile(func(text string) bool { return text == "" || text == "-S" }),
		"apply-opt":    wholeFile(areApplyOptions),
	}
	for _, gitDir := range gitDirs {
		for _, folder := range sequencerFolders() {
			dir := gitDir + "/" + folder
			if hostfs.Lstat(dir).Kind() != unix.S_IFDIR || !IsGitDir(gitDir) || hostfs.Resolve(dir).Path != dir {
				continue
			}
			for _, name := range slices.Sorted(maps.Keys(filters)) {
				if exists(dir + "/" + name) {
					files = append(files, sequencerFile{gitDir, dir + "/" + name, filters[name]})
				}
			}
		}
	}
	return files
}

// filterTodo knows the steps that run nothing. A line that starts with no letter is a comment, or an error to git.
func filterTodo(data []byte, keep func(string) bool) []byte {
	const steps = `pick p revert reword r edit e squash s fixup f break b drop d label l reset t merge m update-ref u
		noop`
	known, safe := strings.Fields(steps), []byte{}
	for line := range strings.Lines(string(data)) {
		words := strings.Fields(line)
		isStep := len(words) > 0 && 'a' <= words[0][0] && words[0][0] <= 'z'
		if !isStep || slices.Contains(known, words[0]) || keep(commandOf(line)) {
			safe = append(safe, line...)
		}
	}
	return safe
}

// commandOf spells a step in one way, as git may rewrite "x" as "exec" or the other way round.
func commandOf(line string) string {
	line = strings.TrimLeft(strings.TrimSuffix(line, "\n"), " \t")
	if rest, isShort := strings.CutPrefix(line, "x "); isShort {
		return "exec " + rest
	}
	return line
}

// filterOpts is for the options of a cherry-pick or revert, which have the form of a git config.
func filterOpts(data []byte, keep func(string) bool) []byte {
	const flags = `no-commit edit allow-empty allow-empty-message drop-redundant-commits keep-redundant-commits signoff
		record-origin allow-ff mainline allow-rerere-auto default-msg-cleanup`
	settings, exact := gitconfig.ParseExact(data)
	if !exact {
		return wholeFile(func(string) bool { return false })(data, keep)
	}
	return gitconfig.Format(slices.DeleteFunc(settings, func(s gitconfig.Setting) bool {
		name := strings.TrimPrefix(s.Key, "options.")
		isSafe := slices.Contains(strings.Fields(flags), name) || (name == "gpg-sign" && s.Value == "") ||
			(name == "strategy" && isBuiltInStrategy(s.Value)) ||
			(name == "strategy-option" && areMergeOptions(s.Value))
		return !isSafe && !keep(s.Key+"="+s.Value)
	}))
}

// wholeFile is for a file that holds one option, which git does without if the file is absent.
func wholeFile(isSafe func(text string) bool) filter {
	return func(data []byte, keep func(string) bool) []byte {
		if text := strings.TrimSuffix(string(data), "\n"); isSafe(text) || keep(text) {
			return data
		}
		return nil
	}
}

// isBuiltInStrategy is false for a name that makes git start git-merge-NAME.
func isBuiltInStrategy(name string) bool {
	return slices.Contains([]string{"ort", "recursive", "resolve", "octopus", "ours", "subtree"}, name)
}

func areMergeOptions(text string) bool {
	return areOptions(text, `ours theirs patience histogram diff-algorithm ignore-space-change ignore-all-space
		ignore-space-at-eol ignore-cr-at-eol renormalize no-renormalize no-renames find-renames
		rename-threshold subtree`)
}

// areApplyOptions leaves out those with which `git apply` writes outside the work tree.
func areApplyOptions(text string) bool {
	return areOptions(text, "C p whitespace ignore-whitespace ignore-space-change reject directory exclude include")
}

// areOptions reports whether each word of a text is one of the named options, in any of the ways that git quotes them.
func areOptions(text, names string) bool {
	for word := range strings.FieldsSeq(text) {
		name, _, _ := strings.Cut(strings.TrimLeft(word, `-'"`), "=")
		if !slices.Contains(strings.Fields(names), strings.TrimRight(name, `'"0123456789`)) {
			return false
		}
	}
	return true
}
