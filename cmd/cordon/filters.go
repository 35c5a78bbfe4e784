package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/secrets"
	"github.com/cordon/cordon/internal/app/settings"
)

func sanitizeCommand() *cobra.Command {
	var sanitizer cordon.Sanitizer
	var asNames bool
	verb := &cobra.Command{
		Use:     "sanitize",
		Short:   "Copy standard input to standard output, without invisible characters and terminal escapes",
		Example: "  curl -s https://example.com/notes.md | cordon sanitize --markdown >> MEMORY.md",
		Args:    onlyInput,
		RunE: func(verb *cobra.Command, _ []string) error {
			if asNames {
				return exit.Failed(printNames(verb.OutOrStdout(), sanitizer))
			}
			return exit.Failed(sanitizer.Copy(verb.OutOrStdout(), console.BulkInput()))
		},
	}
	flags := verb.Flags()
	flags.BoolVar(&sanitizer.Strict, "strict", false,
		"also drop the joiners and selectors that emoji, Persian and Indic scripts need")
	flags.BoolVar(&sanitizer.Markdown, "markdown", false, "also strip HTML comments and remote images")
	flags.BoolVar(&asNames, "names", false, "take each line as a file's name or path")
	verb.MarkFlagsMutuallyExclusive("markdown", "names")
	return verb
}

// printNames prints each line of standard input as a clean file name.
func printNames(to io.Writer, sanitizer cordon.Sanitizer) error {
	lines := bufio.NewScanner(console.BulkInput())
	out := bufio.NewWriter(to)
	for lines.Scan() {
		fmt.Fprintln(out, sanitizer.Name(lines.Text()))
	}
	if err := out.Flush(); err != nil || !errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errors.Join(err, lines.Err())
	}
	return errors.New("a line is over the limit of 64 KiB for a name; leave out --names for text")
}

func scanCommand() *cobra.Command {
	var asJSON bool
	verb := &cobra.Command{
		Use:     "scan",
		Short:   "Look for tokens and private keys in standard input, and exit 1 if there are any",
		Example: "  git diff --cached | cordon scan",
		Args:    onlyInput,
		RunE: func(verb *cobra.Command, _ []string) error {
			out := bufio.NewWriter(verb.OutOrStdout())
			status := 0
			err := cordon.Scan(console.BulkInput(), func(leak cordon.Leak) {
				status = exit.Failure
				if asJSON {
					_ = json.NewEncoder(out).Encode(leak) // Flush returns the error
				} else {
					fmt.Fprintln(out, leak)
				}
			})
			if err := errors.Join(err, out.Flush()); err != nil {
				return err
			}
			return exit.Status(status)
		},
	}
	verb.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each")
	return verb
}

func scrubCommand() *cobra.Command {
	var request settings.Request
	var variables []string
	verb := &cobra.Command{
		Use:     "scrub",
		Short:   "Copy standard input to standard output, with your known secrets redacted",
		Example: "  make deploy 2>&1 | cordon scrub | tee deploy.log",
		Args:    onlyInput,
		RunE: func(verb *cobra.Command, _ []string) error {
			scrubber, err := secrets.Scrubber(request, variables)
			if err != nil {
				return err
			}
			out := scrubber.Writer(verb.OutOrStdout())
			_, err = io.Copy(out, console.BulkInput())
			return exit.Failed(errors.Join(err, out.Close()))
		},
	}
	flags := verb.Flags()
	flags.StringArrayVar(&variables, "env", nil, "also redact the value of the variable `NAME`")
	somePolicyFlags(flags, &request, func(key string) bool { return key == "use_credentials" })
	flags.Lookup("credential").Usage = "fail unless the value of the credential `NAME` is known, and so redacted"
	return verb
}
