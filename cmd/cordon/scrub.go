package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/feature/credentials"
	"github.com/cordon/cordon/internal/feature/secret"
)

func scrubCommand() *cobra.Command {
	var flags policyFlags
	var names []string
	verb := &cobra.Command{
		Use:     "scrub",
		Short:   "Copy standard input to standard output, with your known secrets redacted",
		Example: "  make deploy 2>&1 | cordon scrub | tee deploy.log",
		Args:    onlyInput,
		RunE: func(verb *cobra.Command, _ []string) error {
			more := map[string]string{}
			for _, given := range names {
				name, value, hasValue := strings.Cut(given, "=")
				if !hasValue {
					value = os.Getenv(name)
				}
				if more[name] = value; len(value) < secret.Shortest {
					return fmt.Errorf("--env: %s is not set, or has under %d characters", name, secret.Shortest)
				}
			}
			policy, err := flags.loadAnywhere()
			if err != nil {
				return err
			}
			if err := checkCredentials(config.Library.Unwrap(policy), flags.settings); err != nil {
				return err
			}
			scrubber, err := policy.Scrubber(more)
			if err != nil {
				return failed(err)
			}
			out := scrubber.Writer(verb.OutOrStdout())
			_, err = io.Copy(out, bulkInput())
			return failed(errors.Join(err, out.Close()))
		},
	}
	verb.Flags().StringArrayVar(&names, "env", nil, "also redact the value of the variable `NAME`")
	flags.registerSome(verb.Flags(), func(key string) bool { return key == "use_credentials" })
	verb.Flags().Lookup("credential").Usage = "fail unless the value of the credential `NAME` is known, and so redacted"
	return verb
}

// checkCredentials keeps a value that is only in another process's variables from passing for redacted.
func checkCredentials(c *config.Config, named []cordon.Setting) error {
	if len(named) == 0 {
		return nil
	}
	used, err := c.Policy.UsedCredentials()
	for _, credential := range used {
		if slices.ContainsFunc(named, func(s cordon.Setting) bool { return s.Values[0] == credential.Name }) && !credentials.Has(c.Host, credential) {
			return fmt.Errorf("--credential: %s has no value here to redact; set its variable, or store one with `cordon secret set %[1]s`", credential.Name)
		}
	}
	return err
}
