package gitconfig

import (
	"strings"

	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// inert lists more keys that are safe with any value, in the form of the list harmless. Left out are those that
// switch a check off (fsck, verifySignatures, protectNTFS), destroy data (gc's expiry, clean.requireForce), start a
// program of the user's (tools, signing, showSignature), or copy a file into a message (commit.template).
const inert = `
	add. am. apply. blame. commitgraph. grep. i18n. pack. pretty. reftable. splitindex. stash. versionsort.
	core.bigfilethreshold core.checkroundtripencoding core.checkstat core.commentstring core.deltabasecachelimit
	core.excludesfile core.fscache core.hidedotfiles core.loosecompression core.packedgitlimit
	core.packedgitwindowsize core.splitindex core.warnambiguousrefs commit.status
	branch.*.github-pr-owner-number branch.*.github-pr-base-branch branch.*.vscode-pr-base-branch
	checkout.guess checkout.thresholdforparallelism checkout.workers
	clone.rejectshallow diff.autorefreshindex diff.colormovedws diff.context diff.dirstat diff.dstprefix
	diff.indentheuristic diff.interhunkcontext diff.orderfile diff.srcprefix diff.statgraphwidth diff.statnamewidth
	diff.submodule diff.suppressblankempty diff.wordregex diff.wserrorhighlight diff.*.wordregex diff.*.xfuncname
	feature.experimental fetch.negotiationalgorithm fetch.output fetch.parallel fetch.showforcedupdates
	fetch.unpacklimit fetch.writecommitgraph format.coverletter format.numbered format.pretty format.signoff
	format.subjectprefix format.thread gc.aggressivedepth gc.aggressivewindow gc.autopacklimit gc.bigpackthreshold
	gc.writecommitgraph gui.encoding http.lowspeedlimit http.lowspeedtime http.maxrequests http.version
	init.defaultobjectformat init.defaultrefformat interactive.singlekey lfs.locksverify lfs.*.locksverify
	lfs.concurrenttransfers lfs.fetchexclude lfs.fetchinclude log.abbrevcommit log.diffmerges log.excludedecoration
	log.graphcolors log.initialdecorationset log.mailmap log.showroot mailinfo.scissors mailmap.blob mailmap.file
	maintenance.autodetach merge.autostash merge.branchdesc merge.directoryrenames merge.renames merge.renormalize
	merge.stat merge.suppressdest merge.verbosity merge.*.name mergetool.keepbackup notes.displayref
	notes.mergestrategy notes.rewritemode notes.rewriteref pull.autostash push.negotiate push.usebitmaps
	rebase.abbreviatecommands rebase.forkpoint rebase.missingcommitscheck rebase.rebasemerges rebase.stat
	repack.usedeltabaseoffset
	repack.writebitmaps revert.reference submodule.fetchjobs trailer.ifexists trailer.ifmissing trailer.separators
	trailer.where trailer.*.ifexists trailer.*.ifmissing trailer.*.key trailer.*.where transfer.unpacklimit
	worktree.guessremote worktree.userelativepaths`

// RunsNothing reports whether a sandbox may write the setting. It is true for more than IsHarmless, which cannot grow:
// stored approvals hold a digest of the settings that are not harmless.
func (s Setting) RunsNothing() bool {
	pattern, _ := s.Split()
	section, _, _ := strings.Cut(pattern, ".")
	switch {
	case s.IsHarmless():
		return true
	case !s.HasPlainName():
		return false
	case pattern == "core.fsmonitor", pattern == "rerere.enabled":
		return s.Value == "false"
	}
	return wordlist.Has(inert, pattern) || wordlist.Has(inert, section+".")
}
