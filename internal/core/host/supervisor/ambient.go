package supervisor

import "github.com/cordon/cordon/internal/core/host/layout"

// Ambient is what a command gets of its caller's environment by default; see layout.Ambient.
type Ambient struct{ Pairs, Withheld []string }

// AmbientIn picks from a caller's NAME=VALUE pairs.
func AmbientIn(environ []string) *Ambient {
	pairs, withheld := layout.Ambient(environ)
	return &Ambient{pairs, withheld}
}

// CallersVariables returns Ambient, or else that of the process which the config was loaded for.
func (r Request) CallersVariables() *Ambient {
	if r.Ambient != nil {
		return r.Ambient
	}
	return AmbientIn(r.Config.Host.Environ)
}

// variables returns what the plan and the caller's environment give a command.
func (s *Sandbox) variables(request Request, warn func(string)) map[string]string {
	ambient := request.CallersVariables()
	if request.outside != nil { // the rule that let it out does not cover an editor or a compiler
		return s.plan.Variables(layout.Preferences(ambient.Pairs))
	}
	env := s.plan.Variables(ambient.Pairs)
	for _, name := range ambient.Withheld {
		_, isInPlan := env[name]
		_, isGiven := request.Env[name]
		if !isInPlan && !isGiven {
			warn("$" + name + " is left out, as it seems to hold a secret; to pass it anyway, use --env " + name)
		}
	}
	return env
}
