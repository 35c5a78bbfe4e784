package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
)

// settingFlags are the flags that stand for a config key.
var settingFlags = []struct{ name, key, usage string }{
	{"read", "filesystem.read", "make `PATH` readable; / makes all readable but the denied"},
	{"write", "filesystem.write", "make `PATH` writable"},
	{"deny-read", "filesystem.deny_read", "hide `PATH`"},
	{"deny-write", "filesystem.deny_write", "keep `PATH` read-only"},
	{"unprotect", "filesystem.unprotect", "lift the built-in protection of `PATH`"},
	{"allow", "network.allow", "let the command reach `HOST`: a.com, *.a.com, a.com:22, a.com:*, *, or @npm, @go, @pypi, @crates, @gems, @github"},
	{"deny", "network.deny", "refuse `HOST`, even if it is allowed"},
	{"private", "network.private", "let allowed names lead to the non-public range `CIDR`"},
	{"resolve", "network.resolve", "send an allowed name to an address: `NAME=IP:PORT`"},
	{"host-port", "network.host_ports", "let the command reach the host's localhost:`PORT`"},
	{"publish", "network.publish", "offer the sandbox's `PORT` on the host's localhost"},
	{"socket", "network.sockets", "let the command connect to the host's Unix socket `PATH`"},
	{"ca-file", "network.ca_files", "also trust the roots in `FILE`, where Cordon itself speaks TLS"},
	{"cooldown", "cooldown.days", "refuse package releases that are younger than `DAYS`; 0 is no cooldown"},
	{"cooldown-exempt", "cooldown.exempt", "let the releases of `PACKAGE` through at once: NAME, npm:NAME or @scope"},
	{"credential", "use_credentials", "give the command a placeholder for `NAME`: anthropic, openai, openrouter, github, or your own"},
	{"env", "env.set", "pass the variable `NAME` in, or set it with NAME=VALUE or NAME=secret:NAME"},
	{"deny-command", "commands.deny", "refuse the command `RULE`, such as 'git push', or a set: @dangerous, @remote-git and more"},
	{"allow-command", "commands.allow", "let only commands that start with a `RULE` run; > permits redirections"},
	{"memory", "limits.memory", "limit memory to `SIZE`, such as 4g"},
	{"cpus", "limits.cpus", "limit CPU time to `N` cores"},
	{"pids", "limits.pids", "limit processes and threads to `N`"},
	{"nofile", "limits.nofile", "limit each process to `N` open files"},
	{"tmp-size", "limits.tmp_size", "limit /tmp to `SIZE`, such as 512m"},
	{"timeout", "limits.timeout", "end the command after `TIME`, such as 10m"},
	{"backend", "backend", "use the backend `NAME`: auto, native, bwrap, landlock, podman, gvisor, microvm, kubernetes, seatbelt or none"},
}

// policyFlags are the flags of every verb that loads a policy.
type policyFlags struct {
	options  cordon.Options
	settings []cordon.Setting
}

func (f *policyFlags) register(flags *pflag.FlagSet) {
	f.registerSome(flags, func(string) bool { return true })
}

// registerSome leaves out the flags of keys that are not wanted.
func (f *policyFlags) registerSome(flags *pflag.FlagSet, wanted func(key string) bool) {
	flags.SortFlags = false
	for _, flag := range settingFlags {
		if !wanted(flag.key) {
			continue
		}
		flags.Func(flag.name, flag.usage, func(value string) error {
			key := flag.key
			if key == "env.set" && !strings.Contains(value, "=") {
				key = "env.pass"
			}
			return f.add(flag.name, key, value)
		})
	}
	if wanted("network.offline") {
		flags.BoolFunc("offline", "allow no network, whatever else is allowed", func(value string) error {
			return f.add("offline", "network.offline", value)
		})
	}
	if wanted("undo") {
		flags.BoolFunc("no-undo", "save nothing for 'cordon undo'", func(value string) error {
			isOff, err := strconv.ParseBool(value)
			return errors.Join(err, f.add("no-undo", "undo", strconv.FormatBool(!isOff)))
		})
	}
	once(flags, &f.options.Workspace, "workspace", "make `DIR` the workspace (default: the top of the git work tree)")
	once(flags, &f.options.ConfigFile, "config", "also trust `FILE`, in Cordon's, srt's, OpenCode's or Spacebot's format")
	once(flags, &f.options.Agent, "agent", "use the [agents.NAME] sections and the private home of `NAME`")
}

// once adds a flag whose second or empty value would silently drop what the user meant.
func once(flags *pflag.FlagSet, into *string, name, usage string) {
	flags.Func(name, usage, func(value string) error {
		if *into != "" || value == "" {
			return errOnce
		}
		*into = value
		return nil
	})
}

var errOnce = errors.New("give it once, with a value")

func (f *policyFlags) add(flag, key, value string) error {
	f.settings = append(f.settings, cordon.Setting{Key: key, Values: []string{value}, Origin: "--" + flag})
	return nil
}

// loadAnywhere is for a verb that runs nothing. Any folder will do for that, also the home.
func (f *policyFlags) loadAnywhere() (*cordon.Policy, error) {
	if host, err := config.CurrentHost(""); err == nil && f.options.Workspace == "" {
		if _, err := config.FindWorkspace(host, ""); err != nil {
			f.options.Workspace = "."
		}
	}
	return f.load()
}

func (f *policyFlags) load() (*cordon.Policy, error) {
	policy, err := cordon.Load(f.options)
	if err != nil {
		return nil, err
	}
	return policy.With(f.settings...)
}

// sources is for a verb that loads its policy later, or elsewhere.
func (f *policyFlags) sources() config.Sources {
	sources := config.Sources{Workspace: f.options.Workspace, File: f.options.ConfigFile, Agent: f.options.Agent}
	for _, setting := range f.settings {
		sources.Flags = append(sources.Flags, config.Setting(setting))
	}
	return sources
}
