package main

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cordon/cordon/internal/app/server"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
)

const defaultAddress = "127.0.0.1:7878"

func serveCommand() *cobra.Command {
	var flags policyFlags
	var addresses []string
	var maxOutput string
	options := server.Options{Say: say}
	verb := &cobra.Command{
		Use:   "serve",
		Short: "Offer warm sandboxes over HTTP, with a dashboard",
		Args:  noArguments,
		RunE: func(*cobra.Command, []string) (err error) {
			if options.MaxOutput, err = policy.ParseSize(maxOutput); err != nil {
				return fmt.Errorf("--max-output: %w", err)
			} else if options.MaxSandboxes < 1 || options.Idle < 0 {
				return errors.New("--max-sandboxes must be above zero, and --idle not below")
			}
			options.Sources = flags.sources()
			return serveAPI(options, addresses)
		},
	}
	verb.Flags().StringArrayVar(&addresses, "listen", []string{defaultAddress}, "listen on `ADDRESS`: HOST:PORT on loopback, or unix:PATH")
	once(verb.Flags(), &options.Workspaces, "workspaces", "let each sandbox name a folder in `DIR` as its workspace")
	verb.Flags().IntVar(&options.MaxSandboxes, "max-sandboxes", 256, "keep at most `N` sandboxes")
	verb.Flags().StringVar(&maxOutput, "max-output", "16m", "end a command whose output is over `SIZE`")
	verb.Flags().DurationVar(&options.Idle, "idle", time.Hour, "delete a sandbox after `TIME` with no request; 0 is never")
	verb.Flags().Lookup("idle").DefValue = "1h"
	flags.register(verb.Flags())
	return verb
}

func serveAPI(options server.Options, addresses []string) (err error) {
	if _, err := stateDir(); err != nil {
		return err
	} else if options.Host, err = config.CurrentHost(""); err != nil {
		return err
	} else if options.Tokens, err = server.LoadTokens(options.Host); err != nil {
		return err
	}
	s, err := server.New(options)
	if err != nil {
		return err
	}
	ctx, stop := signalled()
	defer stop()
	var listeners []net.Listener
	for _, address := range addresses {
		listener, err := s.Listen(address)
		if err != nil {
			return err
		}
		defer listener.Close()
		listeners = append(listeners, listener)
	}
	for _, warning := range s.Warnings() {
		warn(warning)
	}
	say("cordon: the token is in " + options.Tokens.CallerSource + ", and the admin's in " + options.Tokens.AdminSource)
	for _, listener := range listeners {
		announce(listener.Addr(), options.Tokens.Admin)
	}
	return failed(s.Serve(ctx, listeners))
}

func announce(address net.Addr, adminToken string) {
	const stderr = 2
	if address.Network() == "unix" {
		say("cordon: listening on " + server.UnixPrefix + address.String())
		return
	}
	say("cordon: listening on http://" + address.String())
	if term.IsTerminal(stderr) { // a log must not get the token
		say("cordon: the dashboard is at http://" + address.String() + "/#token=" + url.QueryEscape(adminToken))
	}
}
