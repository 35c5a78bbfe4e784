package layout

import (
	"bytes"
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// This file brings along the texts and the programs that the user's git settings name. githooks.go has the folders.

const gitOrigin = "named by your git config"

// carryText returns the path of a copy of the file that a setting names.
func (p *planner) carryText(s gitconfig.Sourced) (value string, isKept bool) {
	value, isOptional := strings.CutPrefix(s.Value, ":(optional)")
	name := p.hostPath(value)
	place := p.fs.Resolve(name)
	switch {
	case name == "":
		return s.Value, true
	case !place.Exists:
		return name, !isOptional // git says what it would say outside
	case !isFile(place) || (p.isVisible(place.Path) && len(place.Links) == 0):
		return name, true
	case p.isHostile(place.Path):
		return place.Path, p.isVisible(place.Path)
	case s.Name() == "sslcainfo":
		data, _ := readReal(place.Path, maxRootsSize)
		roots := certificatesIn(string(data))
		if roots == "" || !p.mayCopy(name) {
			return "", false
		}
		return p.addGitFile([]byte(roots)), true
	}
	text, isRead := p.gitText(s, name)
	if !isRead {
		return "", false
	}
	return p.addGitFile(text), true
}

// gitText reads the file that a setting names, less its secrets. It warns if git will have to do without.
func (p *planner) gitText(s gitconfig.Sourced, name string) (text []byte, isRead bool) {
	place := p.fs.Resolve(name)
	if name == "" || !isFile(place) {
		return nil, false
	}
	text, err := readReal(place.Path, maxGitFile)
	_, isHidden := covering(p.hidden, place.Path)
	var reason string
	switch {
	case p.isHostile(place.Path) && p.isVisible(place.Path) && !isHidden:
		return text, err == nil // a command can read it anyway
	case p.plantedLink(place, nil) != "" || p.isHostile(place.Path) || !p.isUsersConfig(s.File):
		reason = "a repository or a command may have chosen it"
	case p.isWithheld(name):
		reason = "it is hidden"
	case err != nil:
		reason = "it cannot be read, or is over 1 MiB"
	default:
		if shown, canShow := p.scrub(text); canShow && !p.isCredentialName(place.Path) {
			return shown, true
		}
		reason = credentialsOrigin
	}
	if s.File == "" || slices.Contains(p.userGit.active, s) {
		p.warn("git goes without %s (%s), as %s", name, s.Name(), reason)
	}
	return nil, false
}

// activeGitText returns the file that a key names for the workspace, or else the one in git's usual place.
func (p *planner) activeGitText(key, usual string) string {
	last := gitconfig.Sourced{Setting: gitconfig.Setting{Key: key, Value: p.Host.XDG("CONFIG", usual)}}
	for _, s := range p.userGit.active {
		if s.Key == key {
			last = s
		}
	}
	name := strings.TrimPrefix(last.Value, ":(optional)")
	if name == "" {
		return ""
	}
	text, _ := p.gitText(last, (&gitconfig.Loader{Home: p.Host.Home}).Path(name, p.Workspace))
	return string(text)
}

func (p *planner) scrub(content []byte) (shown []byte, canShow bool) {
	if p.secrets.Disguiser == nil {
		return content, !bytes.Contains(content, []byte("PRIVATE KEY"))
	}
	shown, canShow = p.secrets.Disguiser.Scrub(content)
	return []byte(p.secrets.Hide(string(shown))), canShow
}

// loginFolders hold logins under many names. Of what is in them, git needs only lists of public keys.
const loginFolders = ".ssh .gnupg .aws .azure .kube .docker .password-store gh glab-cli gcloud"

// isCredentialName reports whether a real path is one where people keep credentials.
func (p *planner) isCredentialName(name string) bool {
	base := strings.ToLower(path.Base(name))
	hasWord := func(list string) bool {
		return slices.ContainsFunc(strings.Fields(list), func(word string) bool { return strings.Contains(base, word) })
	}
	isInLoginFolder := slices.ContainsFunc(strings.Split(path.Dir(name), "/"), func(folder string) bool {
		return wordlist.Has(loginFolders, folder)
	})
	return paths.CredentialFormat(name) != paths.NoFormat || base == "config" ||
		hasWord("credential token passw cookie _history") ||
		(isInLoginFolder && !hasWord("signers allowed revo krl .pub"))
}

// interpreters are the words that the name of a script may follow.
const interpreters = "sh bash zsh dash fish python python3 perl ruby node exec env source . then else do"

// carryCommand shows the scripts that a shell command starts, and names them by paths that do not depend on HOME. It
// leaves out those in a $(...), which often print a secret.
func (p *planner) carryCommand(s gitconfig.Sourced) string {
	if strings.HasPrefix(s.Key, "alias.") && s.Value[0] != '!' {
		return s.Value
	}
	var command strings.Builder
	for _, simple := range simpleCommands(s.Value) {
		command.WriteString(p.carrySimpleCommand(s, simple))
	}
	return command.String()
}

// simpleCommands splits a shell command after each separator.
func simpleCommands(command string) (simple []string) {
	for command != "" {
		end := strings.IndexAny(command, ";|&\n") + 1
		if end == 0 {
			end = len(command)
		}
		simple = append(simple, command[:end])
		command = command[end:]
	}
	return simple
}

// programOf returns the word that names a simple command's script or program, and its path if that is absolute.
func (p *planner) programOf(command string) (word, name string) {
	if _, inFunction, found := strings.Cut(command, "{ "); found {
		command = inFunction
	}
	word, rest := splitProgram(strings.TrimRight(command, ";|&\n"))
	if word != "" && wordlist.Has(interpreters, path.Base(word)) {
		if script, _ := splitProgram(rest); p.hostPath(withTilde(script)) != "" {
			word = script
		}
	}
	return word, p.hostPath(withTilde(word))
}

// requireIfOnHost spares a filter whose program is missing, as that does nothing outside either.
func (p *planner) requireIfOnHost(s gitconfig.Setting, command string) {
	if !strings.HasPrefix(s.Key, "filter.") {
		return
	}
	word, name := p.programOf(command)
	if name == "" && strings.Contains(word, "/") {
		name = p.Workspace + "/" + word
	}
	if (name != "" && p.fs.Exists(name)) || p.findProgram(word) != "" {
		p.requireFilter(s)
	}
}

// requireRepositoryFilters covers the filters of the repository's own config, which cannot bring a program in.
func (p *planner) requireRepositoryFilters() {
	g := &p.userGit
	for _, s := range gitconfig.Flatten(g.place.MayHold, g.repository...) {
		if !strings.HasPrefix(s.Key, "filter.") || s.Role() != gitconfig.Command {
			continue
		}
		for _, simple := range simpleCommands(s.Value) {
			p.requireIfOnHost(s.Setting, simple)
			_, name := p.programOf(simple)
			place := p.fs.Resolve(name)
			if grant := p.grantThatShows(place); name != "" && isScript(place) && grant != "" {
				p.warn("git cannot run %s for the repository's %s; show it with --read %s",
					name, s.Section(), printable.ShellWord(grant))
			}
		}
	}
}

func (p *planner) carrySimpleCommand(s gitconfig.Sourced, command string) string {
	p.requireIfOnHost(s.Setting, command)
	word, name := p.programOf(command)
	if name != "" && p.isUsersConfig(s.File) {
		p.showScript(name)
	}
	if name != "" && printable.ShellWord(name) == name {
		return strings.Replace(command, word, name, 1)
	}
	return command
}

// splitProgram returns the program that a shell command starts with, after any assignments.
func splitProgram(command string) (word, rest string) {
	rest = strings.TrimLeft(command, "! \t")
	if rest != "" && (rest[0] == '"' || rest[0] == '\'') {
		word, rest, _ = strings.Cut(rest[1:], rest[:1])
		return word, rest
	}
	word, rest, _ = strings.Cut(rest, " ")
	if strings.Contains(word, "=") {
		return splitProgram(rest)
	}
	return word, rest
}

func withTilde(word string) string {
	for _, home := range []string{"$HOME/", "${HOME}/"} {
		if rest, found := strings.CutPrefix(word, home); found {
			return "~/" + rest
		}
	}
	return word
}

// carryViewer keeps a pager or an editor only if it can run. Git then takes its default.
func (p *planner) carryViewer(s gitconfig.Sourced) (command string, isKept bool) {
	if !s.IsOn() || wordlist.Has("true yes on 1", s.Value) {
		return s.Value, true
	}
	command = p.carryCommand(s)
	program, rest := splitProgram(command)
	if program == "env" && !strings.HasPrefix(rest, "-") {
		program, _ = splitProgram(rest)
	}
	name := cmp.Or(p.hostPath(withTilde(program)), program)
	isInWorkTree := strings.Contains(name, "/") && !path.IsAbs(name)
	return command, isInWorkTree || p.canStart(printable.ShellWord(name))
}

func isFile(place hostfs.Place) bool { return place.Exists && place.Mode.IsRegular() }

// isScript reports whether a file is a program, or by its name a part of one.
func isScript(place hostfs.Place) bool {
	const endings = ".sh .bash .zsh .fish .py .pl .pm .rb .js .mjs .cjs .awk .sed .lua"
	return place.IsProgram() || (isFile(place) && wordlist.Has(endings, path.Ext(place.Path)))
}

// showScript grants one script or program, and nothing beside it.
func (p *planner) showScript(name string) {
	place := p.fs.Resolve(name)
	if !isScript(place) || p.isHostile(place.Path) || p.plantedLink(place, nil) != "" {
		return
	}
	if p.isVisible(place.Path) || p.userGit.shown[place.Path] {
		p.addLinks(place)
		return
	}
	switch mask, isNeeded := p.maskFor(place); {
	case !isNeeded:
		p.grantPath(name, gitOrigin)
	case mask.disguise == "" || p.isWithheld(name):
	case p.shape.Unmounted:
		p.grantPath(name, gitOrigin)
		p.deny(p.hidden, place.Path, mask)
	default:
		p.userGit.shown[place.Path] = true
		p.addLinks(place)
		p.addOwn(link.Mount{Op: link.Copy, Flags: link.IsFile, Path: place.Path, Source: mask.disguise})
	}
}

// maskFor judges a file that comes into view for git's sake. A script or a text gets a copy without its tokens.
func (p *planner) maskFor(place hostfs.Place) (r restriction, isNeeded bool) {
	content, err := readReal(place.Path, maxGitFile)
	isCompiled := place.IsProgram() && (err != nil || bytes.IndexByte(content, 0) >= 0)
	if isCompiled && paths.CredentialFormat(place.Path) == paths.NoFormat {
		return r, false
	}
	shown, canShow := p.scrub(content)
	r = restriction{origin: credentialsOrigin, grant: place.Path}
	switch {
	case err != nil || !canShow || paths.CredentialFormat(place.Path) != paths.NoFormat:
	case path.Base(place.Path) == "config" && !slices.ContainsFunc(gitconfig.Parse(content), p.isSecretSetting):
		return r, false // a template's
	case !isScript(place) && (p.isCredentialName(place.Path) || place.Mode&0o044 == 0):
	case bytes.Equal(shown, content):
		return r, false
	default:
		if place.IsProgram() && !bytes.HasPrefix(shown, []byte("#!")) {
			shown = append([]byte("#!/bin/sh\n"), shown...) // git takes it for that, and only so can the copy run
		}
		r.disguise = p.addDisguise(shown)
	}
	return r, true
}
