package supervisor

import (
	"maps"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// Judge reports whether the command rules are known to deny a request. The guard judges the rest as the command runs.
// Calls must not overlap.
func (s *Sandbox) Judge(request Request) (block Block, isDenied bool) {
	if !request.hasCommandRules() {
		return Block{}, false
	}
	if s.judge == nil {
		shellHome := ""
		if s.isWalled() {
			shellHome = s.plan.Env["HOME"]
		}
		s.judge = s.supervisor.CommandRules.Compile(s.commandRules(), shellHome)
	}
	return s.judge(request)
}

func (s *Sandbox) commandRules() link.Commands {
	return s.withHookAllowed(s.supervisor.CommandRules.ForSandbox(s.Config(), s.plan, s.shape))
}

// Command returns a request's arguments, directory and variables as init is to get them.
func (s *Sandbox) Command(request Request, warn func(string)) link.Command {
	s.noteShippedRules(warn) // for each command, as the user may pull while a warm sandbox waits
	// The caller's shell may have put a real value in, as it does for "Bearer $KEY".
	withoutCredentials := func(text, place string) string {
		hidden := s.secrets.Inside.Hide(text)
		if hidden != text {
			warn(place + " held a credential's real value; the command gets the placeholder there")
		}
		return hidden
	}
	command := link.Command{Dir: request.WorkDir(), Script: request.IsScript}
	for _, argument := range request.Argv {
		command.Argv = append(command.Argv, withoutCredentials(argument, "an argument"))
	}
	env := s.variables(request, warn)
	maps.Copy(env, request.Env)
	if request.outside != nil {
		command.Argv[0] = request.outside.Program
		env["PATH"] = request.outside.Path
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		command.Env = append(command.Env, name+"="+withoutCredentials(env[name], name))
	}
	return command
}
