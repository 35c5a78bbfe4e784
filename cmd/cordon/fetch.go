package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/fetch"
	"github.com/cordon/cordon/internal/app/settings"
)

func fetchCommand() *cobra.Command {
	var request settings.Request
	var transport cordon.Transport
	verb := &cobra.Command{
		Use:     "fetch [flags] URL",
		Short:   "Print what an HTTP GET returns, under the network policy",
		Example: "  cordon fetch --allow '*' https://example.com/",
		Args:    exactlyOne("URL"),
		RunE: func(_ *cobra.Command, args []string) error {
			address, err := fetch.ParseURL(args[0])
			if err != nil {
				return err
			}
			policy, warnings, err := fetch.Policy(request)
			if err != nil {
				return err
			}
			console.WarnAll(warnings)
			transport.Policy = policy
			return fetchFailure(printPage(fetch.Client(&transport), address))
		},
	}
	flags := verb.Flags()
	flags.Func("max-size", "fail if the body is over `SIZE` (default 32m)", settings.SizeInto(&transport.MaxBytes))
	flags.Func("timeout", "give up after `TIME` (default 1m)", settings.DurationInto(&transport.Timeout))
	somePolicyFlags(flags, &request, func(key string) bool {
		isNetwork := strings.HasPrefix(key, "network.") || strings.HasPrefix(key, "cooldown.")
		return isNetwork && key != "network.publish" && key != "network.sockets"
	})
	return verb
}

// printPage prints the body also when the status is an error.
func printPage(client *http.Client, address *url.URL) error {
	response, err := client.Do(&http.Request{URL: address, Header: http.Header{"User-Agent": {"cordon"}}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := console.Copy(os.Stdout, response.Body); err != nil {
		return err
	}
	if status := response.StatusCode; status/100 != 2 {
		return fmt.Errorf("%s answered %d %s", response.Request.URL.Host, status, http.StatusText(status))
	}
	return nil
}

func fetchFailure(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, cordon.ErrRefused), errors.Is(err, cordon.ErrUnavailable):
		console.Say("cordon: " + strings.TrimPrefix(err.Error(), "cordon: "))
		return exit.Status(cordon.ExitCode(err))
	case errors.Is(err, cordon.ErrTooLarge):
		sayBlock(cordon.Block{Category: "limit", What: err.Error(), Hint: "raise it with --max-size"})
		return exit.Status(exit.Failure)
	case errors.Is(err, context.DeadlineExceeded):
		const what = "the time for the request is over"
		sayBlock(cordon.Block{Category: "limit", What: what, Hint: "raise it with --timeout"})
		return exit.Status(exit.TimedOut)
	}
	return exit.Failed(err)
}
