package layout

import (
	"crypto/rand"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// Signing is what the supervisor needs in order to sign for git. It has the config as that was when the plan was made.
type Signing struct {
	// Token shows that a request comes from this sandbox, where the gateway's port is on the host's loopback.
	Token string
	// User has the config files of every scope but the repository's.
	User, Repository []*gitconfig.File
	Place            gitconfig.Repository
}

// Signing is nil unless the user signs commits or tags.
func (plan *Plan) Signing() *Signing { return plan.planner.userGit.signing }

// planSigning keeps the keys out of the sandbox, if the user signs.
func (p *planner) planSigning() {
	g := &p.userGit
	for _, s := range gitconfig.Flatten(gitconfig.Always, slices.Concat(g.user, g.repository)...) {
		if s.IsAboutSigning() && g.signing == nil {
			g.signing = &Signing{Token: rand.Text(), User: g.user, Repository: g.repository, Place: g.place}
		}
		if name := p.hostPath(s.Value); s.Key == "user.signingkey" && name != "" {
			p.hideSigningKey(strings.TrimSuffix(name, ".pub"))
		}
	}
	if g.signing != nil && p.shape.Unmounted {
		p.grantPath(ownProgram(), "Cordon, which git runs to sign")
	}
}

// hideSigningKey is for a key in a granted folder, under a name that the search for credential files does not know.
func (p *planner) hideSigningKey(name string) {
	place := p.fs.Resolve(name)
	if !isFile(place) || !p.isVisible(place.Path) || p.isAskedFor(place.Path) {
		return
	}
	if content, _ := readReal(place.Path, maxGitFile); strings.Contains(string(content), "PRIVATE KEY") {
		p.deny(p.hidden, name, restriction{origin: "it is your signing key", grant: place.Path})
	}
}

func ownProgram() string {
	self, _ := os.Executable()
	return hostfs.Resolve(self).Path
}

const cannotSign = "git cannot sign on this backend, so a signed commit fails; commit outside, or use another backend"

// signerSettings make git sign through the supervisor.
func (p *planner) signerSettings() (settings []gitconfig.Setting) {
	g := &p.userGit
	if g.signing == nil {
		return nil
	}
	program := p.showOwnProgram()
	asksToSign := func(s gitconfig.Sourced) bool { return s.AsksToSign() }
	if program == "" && slices.ContainsFunc(g.active, asksToSign) {
		p.warn(cannotSign) // some versions of git drop what the program prints
	}
	p.plan.Env[link.SignerVariable] = "127.0.0.1:" + strconv.Itoa(link.GatewayPort)
	for _, format := range []string{"openpgp", "ssh", "x509"} {
		script := `case " $* " in *" sign "* | *" -bsau "* | *" --default-key "*) echo "cordon: ` + cannotSign +
			`" >&2; exit 1; esac; exec ` + gitconfig.UsualSigner(format) + ` "$@"`
		if program != "" {
			script = "exec " + printable.ShellWords(program, link.SignerRole, g.signing.Token, format) + ` "$@"`
		}
		name := link.OwnDir + "/git-sign-" + format
		p.addOwn(link.Mount{Op: link.File, Path: name, Source: "#!/bin/sh\n" + script + "\n"})
		settings = append(settings, gitconfig.Setting{Key: "gpg." + format + ".program", Value: name})
	}
	isSigner := func(s gitconfig.Sourced) bool { return s.Role() == gitconfig.Signer }
	isKeyCommand := func(s gitconfig.Sourced) bool { return s.Key == "gpg.ssh.defaultkeycommand" }
	if slices.ContainsFunc(gitconfig.Flatten(gitconfig.Always, g.user...), isKeyCommand) {
		command := "'" + link.OwnDir + "/git-sign-ssh' --default-key"
		settings = append(settings, gitconfig.Setting{Key: "gpg.ssh.defaultkeycommand", Value: command})
	}
	// Only the environment overrides a repository's own config.
	if slices.ContainsFunc(gitconfig.Flatten(gitconfig.Always, g.repository...), isSigner) {
		p.plan.Env["GIT_CONFIG_COUNT"] = strconv.Itoa(len(settings))
		for i, s := range settings {
			p.plan.Env["GIT_CONFIG_KEY_"+strconv.Itoa(i)] = s.Key
			p.plan.Env["GIT_CONFIG_VALUE_"+strconv.Itoa(i)] = s.Value
		}
	}
	return settings
}

// showOwnProgram returns the path of Cordon's binary in the sandbox, or "" if it cannot be there.
func (p *planner) showOwnProgram() string {
	self := ownProgram()
	switch {
	case p.shape.Init != "":
		return link.InitPath
	case p.shape.Image || p.shape.Copied || !path.IsAbs(self) || !p.fs.Exists(self):
		return ""
	case p.shape.Unmounted:
		return self
	}
	p.addOwn(link.Mount{Op: link.Bind, Flags: link.IsFile, Path: link.InitPath, Source: self})
	return link.InitPath
}
