package secrets

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/feature/credentials"
	"github.com/cordon/cordon/internal/feature/secret"
)

// Scrubber returns one for the user's known secrets, and for the variables, which are given as NAME or NAME=VALUE.
func Scrubber(request settings.Request, variables []string) (*cordon.Scrubber, error) {
	values := map[string]string{}
	for _, given := range variables {
		name, value, hasValue := strings.Cut(given, "=")
		if !hasValue {
			value = os.Getenv(name)
		}
		if len(value) < secret.Shortest {
			return nil, fmt.Errorf("--env: %s is not set, or has under %d characters", name, secret.Shortest)
		}
		values[name] = value
	}
	policy, err := request.PolicyAnywhere()
	if err != nil {
		return nil, err
	}
	if err := checkCredentials(config.Unwrap(policy), request.Flags); err != nil {
		return nil, err
	}
	scrubber, err := policy.Scrubber(values)
	return scrubber, exit.Failed(err)
}

// checkCredentials fails if a --credential flag names a credential whose value is not known here. The value may be
// only in another process's variables, and the user would wrongly take it to be redacted.
func checkCredentials(c *config.Config, flags []cordon.Setting) error {
	if len(flags) == 0 {
		return nil
	}
	used, err := c.Policy.UsedCredentials()
	for _, credential := range used {
		isNamed := slices.ContainsFunc(flags, func(s cordon.Setting) bool { return s.Values[0] == credential.Name })
		if isNamed && !credentials.Has(c.Host, credential) {
			return fmt.Errorf("--credential: %s has no value here to redact; "+
				"set its variable, or store one with `cordon secret set %[1]s`", credential.Name)
		}
	}
	return err
}
