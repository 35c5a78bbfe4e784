// Package settings turns what the user wrote on the command line into a policy.
//
// Start with Request, in request.go. flags.go says which config key each flag sets, and files.go has the files that
// the command finds or writes without a policy.
package settings

import (
	"slices"
	"strings"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// Request says which policy a subcommand wants.
type Request struct {
	Options cordon.Options
	// Flags are the top layer.
	Flags []cordon.Setting
}

// Add records that a flag gave a value to a config key.
func (r *Request) Add(flag, key, value string) {
	r.Flags = append(r.Flags, cordon.Setting{Key: key, Values: []string{value}, Origin: "--" + flag})
}

// Policy loads the policy.
func (r Request) Policy() (*cordon.Policy, error) {
	loaded, err := cordon.Load(r.Options)
	if err != nil {
		return nil, err
	}
	return loaded.With(r.Flags...)
}

// PolicyAnywhere is Policy for a subcommand that runs nothing. It also works in a folder that is too wide to be a
// workspace, such as the home.
func (r Request) PolicyAnywhere() (*cordon.Policy, error) {
	if host, err := config.CurrentHost(""); err == nil && r.Options.Workspace == "" {
		if _, err := config.FindWorkspace(host, ""); err != nil {
			r.Options.Workspace = "."
		}
	}
	return r.Policy()
}

// Sources is for a subcommand that loads its policy later, or in another process.
func (r Request) Sources() config.Sources {
	sources := config.Sources{Workspace: r.Options.Workspace, File: r.Options.ConfigFile, Agent: r.Options.Agent}
	for _, setting := range r.Flags {
		sources.Flags = append(sources.Flags, config.Setting(setting))
	}
	return sources
}

// Load loads a config with Cordon's optional features connected. Every load under internal/app goes through here.
func Load(host config.Host, sources config.Sources) (*config.Config, error) {
	sources.Features = assemble.ConfigFeatures()
	return sources.Load(host)
}

// ForShell adds the defaults of `cordon shell` beneath the flags: a throw-away home, a prompt, and no network unless
// a flag asks for some.
func (r Request) ForShell() Request {
	const origin = policy.ShellOrigin
	defaults := []cordon.Setting{
		{Key: "filesystem.home", Values: []string{"ephemeral"}, Origin: origin},
		// Debian's bash sets a prompt of its own, which shows $debian_chroot.
		{Key: "env.set", Values: []string{`PS1=(cordon) \w\$ `, "debian_chroot=cordon"}, Origin: origin},
	}
	if !slices.ContainsFunc(r.Flags, asksForNetwork) {
		defaults = append(defaults, cordon.Setting{Key: "network.offline", Values: []string{"true"}, Origin: origin})
	}
	r.Flags = slices.Concat(defaults, r.Flags)
	return r
}

func asksForNetwork(s cordon.Setting) bool {
	return s.Key == "use_credentials" || (strings.HasPrefix(s.Key, "network.") && s.Key != "network.deny")
}

// UndoIsOn reports whether runs under a policy save what they change.
func UndoIsOn(p *cordon.Policy) bool { return config.Unwrap(p).Policy.On(policy.Undo) }
