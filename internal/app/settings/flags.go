package settings

import (
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Flag is a flag that stands for a config key.
type Flag struct{ Name, Key, Usage string }

// Flags lists the flags that take a value for a config key, in the order of the help text.
var Flags = []Flag{
	{"read", "filesystem.read", "make `PATH` readable; / makes all readable but the denied"},
	{"write", "filesystem.write", "make `PATH` writable"},
	{"deny-read", "filesystem.deny_read", "hide `PATH`"},
	{"deny-write", "filesystem.deny_write", "keep `PATH` read-only"},
	{"unprotect", "filesystem.unprotect", "lift the built-in protection of `PATH`"},
	{"allow", "network.allow", "let the command reach `HOST`: a.com, *.a.com, a.com:22, a.com:*, *, " +
		"or @npm, @go, @pypi, @crates, @gems, @maven, @gradle, @nuget, @github"},
	{"deny", "network.deny", "refuse `HOST`, even if it is allowed"},
	{"private", "network.private", "let allowed names lead to the non-public range `CIDR`"},
	{"resolve", "network.resolve", "send an allowed name to an address: `NAME=IP:PORT`"},
	{"host-port", "network.host_ports", "let the command reach the host's localhost:`PORT`"},
	{"publish", "network.publish", "offer the sandbox's `PORT` on the host's localhost"},
	{"socket", "network.sockets", "let the command connect to the host's Unix socket `PATH`"},
	{"ca-file", "network.ca_files", "also trust the roots in `FILE`, in the sandbox and in Cordon itself"},
	{"cooldown", "cooldown.days", "refuse package releases that are younger than `DAYS`; 0 is no cooldown"},
	{"cooldown-exempt", "cooldown.exempt", "let the releases of `PACKAGE` through at once: NAME, npm:NAME or @scope"},
	{"credential", "use_credentials",
		"give the command a placeholder for `NAME`: anthropic, openai, openrouter, github, your own, " +
			"or a database's URL in a .env file, as FILE:KEY=USER@HOST:PORT"},
	{"env", "env.set", "pass the variable `NAME` in, or set it with NAME=VALUE or NAME=secret:NAME"},
	{"deny-command", "commands.deny",
		"refuse the command `RULE`, such as 'git push', or a set: @dangerous, @remote-git and more"},
	{"allow-command", "commands.allow", "let only commands that start with a `RULE` run; > permits redirections"},
	{"memory", "limits.memory", "limit memory to `SIZE`, such as 4g"},
	{"cpus", "limits.cpus", "limit CPU time to `N` cores"},
	{"pids", "limits.pids", "limit processes and threads to `N`"},
	{"nofile", "limits.nofile", "limit each process to `N` open files"},
	{"tmp-size", "limits.tmp_size", "limit /tmp to `SIZE`, such as 512m"},
	{"timeout", "limits.timeout", "end the command after `TIME`, such as 10m"},
	{"backend", "backend",
		"use the backend `NAME`: auto, native, bwrap, landlock, podman, gvisor, microvm, kubernetes, seatbelt or none"},
}

// Choices returns the well-known values of a flag, for a shell to offer. It returns nil if the flag has none.
func Choices(flag string) (values []string) {
	switch flag {
	case "backend":
		return policy.BackendNames()
	case "allow", "deny":
		return policy.PresetNames
	case "permit":
		return policy.Permits()
	case "deny-command":
		return append([]string{paths.Dangerous}, policy.CommandSets...)
	case "credential":
		for _, credential := range policy.BuiltInCredentials() {
			values = append(values, credential.Name)
		}
	}
	return values
}

// SizeInto returns a flag's parser for a size as config files write it, such as 512m.
func SizeInto(size *int64) func(string) error {
	return func(text string) (err error) {
		*size, err = policy.ParseSize(text)
		return err
	}
}

// DurationInto returns a flag's parser for a time as config files write it, such as 10m.
func DurationInto(duration *time.Duration) func(string) error {
	return func(text string) (err error) {
		*duration, err = policy.ParseDuration(text)
		return err
	}
}
