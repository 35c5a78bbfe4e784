package gitconfig

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// Role says what one of the user's settings needs in order to work in a sandbox.
type Role uint8

// The roles.
const (
	// Plain needs nothing.
	Plain Role = iota
	// HostOnly is a credential, the way to one, or something else that only the host has.
	HostOnly
	// Text names a file that git reads.
	Text
	// Folder names a folder of hooks or templates.
	Folder
	// Command is one whose work cannot be left out.
	Command
	// Viewer is a command that git can do without, such as a pager.
	Viewer
	// Rewrite is an insteadOf.
	Rewrite
	// Signer is a program that signs, or finds the key.
	Signer
)

// In these lists, a key's subsection is left out.
const (
	hostOnlyKeys = `core.askpass core.sshcommand ssh.variant http.extraheader http.cookiefile http.savecookies
		http.sslkey http.sslkeytype http.sslcert http.sslcerttype http.sslcertpasswordprotected http.delegation
		http.proactiveauth https.proxy core.gitproxy remote.proxy remote.proxyauthmethod http.curloptresolve
		sendemail.smtppass sendemail.smtpsslclientkey imap.pass imap.tunnel
		core.fsmonitor core.fsmonitorhookversion core.usebuiltinfsmonitor maintenance.repo scalar.repo`
	hostOnlySections = "credential fsmonitor trace2"
	textKeys         = `core.excludesfile core.attributesfile commit.template gpg.allowedsignersfile gpg.revocationfile
		mailmap.file diff.orderfile blame.ignorerevsfile fsck.skiplist fetch.skiplist receive.skiplist
		format.signaturefile http.sslcainfo`
	commandKeys = `filter.clean filter.smudge filter.process merge.driver diff.textconv diff.command hook.command
		difftool.cmd difftool.path mergetool.cmd mergetool.path trailer.cmd trailer.command tar.command
		core.alternaterefscommand gc.recentobjectshook lfs.path lfs.clean lfs.smudge`
	viewerKeys = "core.pager core.editor sequence.editor interactive.difffilter diff.external"
)

// Role classifies a setting.
func (s Setting) Role() Role {
	section, _, _ := strings.Cut(s.Key, ".")
	key := section + "." + s.Name()
	switch _, isRewrite := s.rewritesTo(); {
	case isRewrite:
		return Rewrite
	case section == "alias":
		return Command
	case wordlist.Has(hostOnlySections, section), wordlist.Has(hostOnlyKeys, key), strings.HasPrefix(key, "http.proxy"):
		return HostOnly
	case key == "gpg.program", key == "gpg.defaultkeycommand":
		return Signer
	case s.Key == "core.hookspath", s.Key == "init.templatedir":
		return Folder
	case wordlist.Has(textKeys, key):
		return Text
	case wordlist.Has(commandKeys, key):
		return Command
	case wordlist.Has(viewerKeys, key), section == "pager":
		return Viewer
	}
	return Plain
}

// IsAboutSigning reports whether a setting is a sign that the user signs, or says how.
func (s Setting) IsAboutSigning() bool {
	return s.Key == "user.signingkey" || s.Key == "gpg.format" || s.Role() == Signer || s.AsksToSign()
}

// UsualSigner returns the program that git runs for a value of gpg.format by default, or "".
func UsualSigner(format string) string {
	return map[string]string{"openpgp": "gpg", "ssh": "ssh-keygen", "x509": "gpgsm"}[format]
}

// AsksToSign reports whether a setting makes git sign with no -S.
func (s Setting) AsksToSign() bool {
	return wordlist.Has("commit.gpgsign tag.gpgsign tag.forcesignannotated", s.Key) && s.IsOn()
}

// IsCommitter reports whether a setting names the committer.
func (s Setting) IsCommitter() bool {
	return wordlist.Has("user.name user.email committer.name committer.email", s.Key)
}

// ChosenKind starts each ChosenFact.
const ChosenKind = "chosen-"

// ChosenFact is the fact for a journal.Memory that a sandbox has put the setting into a git directory's config.
func (s Setting) ChosenFact(gitDir string) string {
	return fmt.Sprintf("%s%x %s", ChosenKind, sha256.Sum256([]byte(s.Key+"="+s.Value)), gitDir)
}

// WithoutLogin returns the start of an HTTP address without its user and password.
func WithoutLogin(start string) string {
	scheme, user, _, _ := splitURL(start)
	if scheme != "http" && scheme != "https" {
		return start
	}
	return strings.Replace(start, "://"+user, "://", 1)
}
