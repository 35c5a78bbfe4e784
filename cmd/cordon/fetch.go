package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

const statusTimeout = 124

func fetchCommand() *cobra.Command {
	var flags policyFlags
	var transport cordon.Transport
	verb := &cobra.Command{
		Use:     "fetch [flags] URL",
		Short:   "Print what an HTTP GET returns, under the network policy",
		Example: "  cordon fetch --allow '*' https://example.com/",
		Args:    exactlyOne("URL"),
		RunE: func(verb *cobra.Command, args []string) error {
			address, err := url.Parse(args[0])
			if err != nil || (address.Scheme != "http" && address.Scheme != "https") || address.Host == "" {
				return errors.New("that is not a URL to fetch; write it like https://example.com/path")
			}
			loaded, err := flags.load()
			if err != nil {
				return err
			}
			c := config.Library.Unwrap(loaded).WithPresets()
			for _, warning := range c.Policy.Warnings() {
				warn(warning)
			}
			transport.Policy = config.Library.Wrap(c).(*cordon.Policy)
			return fetchFailure(fetch(&transport, address, verb.OutOrStdout()))
		},
	}
	verb.Flags().Func("max-size", "fail if the body is over `SIZE` (default 32m)", func(value string) (err error) {
		transport.MaxBytes, err = policy.ParseSize(value)
		return err
	})
	verb.Flags().Func("timeout", "give up after `TIME` (default 1m)", func(value string) (err error) {
		transport.Timeout, err = policy.ParseDuration(value)
		return err
	})
	flags.registerSome(verb.Flags(), func(key string) bool {
		return (strings.HasPrefix(key, "network.") || strings.HasPrefix(key, "cooldown.")) && key != policy.Publish.String() && key != policy.Sockets.String()
	})
	return verb
}

func fetch(transport *cordon.Transport, address *url.URL, out io.Writer) error {
	request := &http.Request{URL: address, Header: http.Header{"User-Agent": {"cordon"}}}
	response, err := (&http.Client{Transport: transport, CheckRedirect: limitRedirects}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if term.IsTerminal(int(os.Stdout.Fd())) {
		err = copyAsText(out, response.Body)
	} else {
		_, err = io.Copy(out, response.Body)
	}
	if err == nil && response.StatusCode/100 != 2 {
		return fmt.Errorf("%s answered %d %s", response.Request.URL.Host, response.StatusCode, http.StatusText(response.StatusCode))
	}
	return err
}

func limitRedirects(_ *http.Request, earlier []*http.Request) error {
	if len(earlier) > 10 {
		return errors.New("stopped after 10 redirects")
	}
	return nil
}

// copyAsText keeps a page from acting on the terminal.
func copyAsText(out io.Writer, body io.Reader) error {
	for lines := bufio.NewReader(body); ; {
		line, err := lines.ReadString('\n')
		if _, failed := io.WriteString(out, printable.Lines(line)); failed != nil || errors.Is(err, io.EOF) {
			return failed
		} else if err != nil {
			return err
		}
	}
}

func fetchFailure(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	status := statusFailed
	switch {
	case err == nil:
		return nil
	case errors.Is(err, cordon.ErrRefused), errors.Is(err, cordon.ErrUnavailable):
		status = cordon.ExitCode(err)
	case errors.Is(err, cordon.ErrTooLarge):
		err = &cordon.BlockedError{Block: cordon.Block{Category: "limit", What: err.Error(), Hint: "raise it with --max-size"}}
	case errors.Is(err, context.DeadlineExceeded):
		status, err = statusTimeout, &cordon.BlockedError{Block: cordon.Block{Category: "limit", What: "the time for the request is over", Hint: "raise it with --timeout"}}
	}
	say("cordon: " + strings.TrimPrefix(err.Error(), "cordon: "))
	return exitStatus(status)
}
