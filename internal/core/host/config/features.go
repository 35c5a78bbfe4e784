package config

import (
	"errors"
	"fmt"

	"github.com/cordon/cordon/internal/core/host/approvals"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// Features are the optional parts that a config may need. internal/assemble connects them, and any may be nil.
// Load refuses a file that needs a missing one.
type Features struct {
	// ParseForeign reads a --config file in another tool's format.
	ParseForeign policy.Parser
	// ParseOpenCode reads OpenCode's own config, for its wrapped calls.
	ParseOpenCode policy.Parser
	// Switch returns what `cordon on` or `cordon off` has set for a workspace, for wrapped calls.
	Switch func(host Host, workspace string) SwitchState
	// Survey returns an error if a file of the workspace that can make a tool run code is not among the approved.
	// A workspace's config is trusted only if Survey passes.
	Survey func(host approvals.Host, workspace string, approved []approvals.Version) error
	// GoSettings reads the user's settings for the go command at a real path.
	GoSettings func(c *Config, program string) GoSettings
}

// parseNamedFile is the policy.Parser for --config, which may be in any format.
func (f Features) parseNamedFile(name string, data []byte, base policy.Base, agent string) (*policy.File, error) {
	if !policy.NewDocument(name, data).IsForeign() {
		return policy.Parse(name, data, base, agent)
	}
	if f.ParseForeign == nil {
		return nil, fmt.Errorf("%s is in another tool's format, which this program cannot read", name)
	}
	return f.ParseForeign(name, data, base, agent)
}

var (
	errNoOpenCode = errors.New("this program cannot read OpenCode's config")
	errNoSwitch   = errors.New("this program cannot tell whether `cordon on` was used")
	errNoSurvey   = errors.New("this program cannot check that the workspace is as it was approved")
)
