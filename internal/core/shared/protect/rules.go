package protect

import (
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// Rules judges real paths. It learns about the disk as it is used, and is not safe for concurrent use.
type Rules struct {
	// These come from the plan.
	workspace, repository string
	homes                 map[string]string // by the user name that follows ~
	included              map[string]string // the text of git configs outside the guarded places
	roots                 []string          // the guarded places
	denied                map[string]string // to the hint
	hidden                map[string]bool
	patterns              []link.Rule // denied or protected by a glob
	unprotected           []link.Rule
	isCopy                bool // see inCopy
	isSweep               bool // see JudgeHostsWrites

	// These also grow as links and git configs are discovered.
	listed map[string]string // protected because something names them; to the reason
	// noLinks has the paths that must not become links, since a protected path is named by way of them.
	// The value is the file that names the protected path, or "" if the ban holds for good.
	noLinks map[string]string
	// linksOnPath has the existing links that lead to a protected path. They must stay, but the rest of what they lead
	// to is free.
	linksOnPath map[string]Verdict
	// aliases has the protected files that have other hard links, by device and inode.
	aliases map[[2]uint64]string
	trees   map[string]*Tree // each folder that was examined; nil if it is no work tree

	// See repos.go for these.
	repos          map[string]*origin.Repo // by identity
	reposByDir     map[string]*origin.Repo // by common directory
	topsByGitDir   map[string]string
	watched        []*origin.Repo
	claimed        map[string]string // the paths to warn of, each with its git directory
	trackedAgain   []string
	warnings       []string
	isClaimPartial bool
	claimError     error

	memory *journal.Memory
	ledger *origin.Ledger
	held   *held.Store

	git       gitState
	disguises disguises

	listedAtStart map[string]string // nil without JudgeInPlace

	discovered           bool
	movingFrom, movingTo string // see Moving
}

// New takes a plan's rules, and the workspace's records folder. It reads nothing from the disk. If recordsDir is "",
// nothing outlasts the run, and no write can be held.
func New(rules []link.Rule, recordsDir string) *Rules {
	r := &Rules{
		homes:        map[string]string{},
		included:     map[string]string{},
		denied:       map[string]string{},
		hidden:       map[string]bool{},
		listed:       map[string]string{},
		noLinks:      map[string]string{},
		linksOnPath:  map[string]Verdict{},
		aliases:      map[[2]uint64]string{},
		trees:        map[string]*Tree{},
		repos:        map[string]*origin.Repo{},
		reposByDir:   map[string]*origin.Repo{},
		topsByGitDir: map[string]string{},
		claimed:      map[string]string{},
		memory:       journal.NewMemory(recordsDir),
		ledger:       origin.NewLedger(recordsDir),
		held:         held.Open(recordsDir),
		git:          newGitState(),
		disguises:    disguises{planned: map[string]string{}},
	}
	for _, rule := range rules {
		switch rule.Kind {
		case link.Workspace:
			r.workspace = rule.Path
		case link.Repository:
			r.repository = rule.Path
		case link.HostHome:
			r.homes[rule.Text] = rule.Path
		case link.Guarded:
			r.roots = append(r.roots, rule.Path)
		case link.Unprotected:
			r.unprotected = append(r.unprotected, rule)
		case link.Hidden:
			r.hidden[rule.Path] = true
			r.git.addPlace(rule)
		case link.Disguised:
			r.disguises.planned[rule.Path] = rule.Text
		case link.Readable, link.Scratch:
			r.git.addPlace(rule)
		case link.Included:
			r.included[rule.Path] = rule.Text
		case link.Hosts, link.UserGit:
			r.git.push.add(rule)
		case link.Copied:
			r.isCopy = true
		case link.LinkOnPath:
			r.addLinkRule(rule)
		case link.Denied, link.Protected:
			r.addRestriction(rule)
		default:
		}
	}
	return r
}

// UseRecords must follow New at once. It has the Rules reach their records folder through files.
func (r *Rules) UseRecords(files journal.Files) {
	r.memory, r.ledger, r.held = journal.MemoryIn(files), origin.LedgerIn(files), held.In(files)
}

// IsOwnFact reports whether a fact is of a kind that Rules add to the journal.Memory. It returns the path that the fact
// names, if it names one.
func IsOwnFact(fact string) (name string, isOwn bool) {
	switch kind, text, _ := strings.Cut(fact, " "); kind + " " {
	case watchFact:
		return text, true
	case madeFact, journal.WrittenKind, journal.DoubtedKind:
		return "", true
	}
	return "", strings.HasPrefix(fact, gitconfig.ChosenKind)
}

func (r *Rules) addRestriction(rule link.Rule) {
	r.forbidLinks(rule.Path, "")
	switch {
	case rule.Glob != "":
		r.patterns = append(r.patterns, rule)
	case rule.Kind == link.Denied:
		r.denied[rule.Path] = rule.Text
	default:
		r.listed[rule.Path] = rule.Text
	}
}

// addLinkRule takes a link on the way to a denied path, or else a standIn from Discovered.
func (r *Rules) addLinkRule(rule link.Rule) {
	if rule.Glob != "" {
		r.addRestriction(rule)
		return
	}
	r.addLinkOnPath(rule.Path, Verdict{Denied, rule.Text})
}

func (r *Rules) addLinkOnPath(name string, verdict Verdict) {
	r.forbidLinks(name, "")
	if r.linksOnPath[name].Class != Denied {
		r.linksOnPath[name] = verdict
	}
}

// forbidLinks keeps a path and each folder above it from becoming a link, for as long as namedBy exists.
func (r *Rules) forbidLinks(name, namedBy string) {
	for ; name != ""; name = parent(name) {
		if by, known := r.noLinks[name]; !known || by != "" {
			r.noLinks[name] = namedBy
		}
	}
}

// parent is path.Dir for a clean path, with "" in place of "/".
func parent(name string) string { return name[:max(strings.LastIndexByte(name, '/'), 0)] }

// Root returns the guarded place that holds a path, or "". Only the names beneath it are judged.
func (r *Rules) Root(name string) string {
	for _, root := range r.roots {
		if paths.Within(name, root) {
			if paths.Within(name, r.workspace) && len(root) < len(r.workspace) {
				return r.workspace
			}
			return root
		}
	}
	return ""
}

// Hint says how to allow a change to a path.
func (r *Rules) Hint(name string, verdict Verdict) string {
	if verdict.Class == Denied || strings.HasPrefix(verdict.Reason, outsideTreeReason+";") {
		return verdict.Reason
	}
	return verdict.Reason + "; allow it with --unprotect " + printable.ShellWord(paths.Spell(name, r.workspace))
}
