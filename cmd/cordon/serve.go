package main

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/server"
	"github.com/cordon/cordon/internal/app/settings"
)

const defaultAddress = "127.0.0.1:7878"

func serveCommand() *cobra.Command {
	var request settings.Request
	var addresses []string
	var maxOutput string
	options := server.Options{Say: console.Say}
	verb := &cobra.Command{
		Use:   "serve",
		Short: "Offer warm sandboxes over HTTP, with a dashboard",
		Args:  noArguments,
		RunE: func(*cobra.Command, []string) error {
			parse := settings.SizeInto(&options.MaxOutput)
			if err := parse(maxOutput); err != nil {
				return fmt.Errorf("--max-output: %w", err)
			}
			if options.MaxSandboxes < 1 || options.Idle < 0 {
				return errors.New("--max-sandboxes must be above zero, and --idle not below")
			}
			return serveAPI(request, options, addresses)
		},
	}
	flags := verb.Flags()
	flags.StringArrayVar(&addresses, "listen", []string{defaultAddress},
		"listen on `ADDRESS`: HOST:PORT on loopback, or unix:PATH")
	once(flags, &options.Workspaces, "workspaces", "let each sandbox name a folder in `DIR` as its workspace")
	flags.IntVar(&options.MaxSandboxes, "max-sandboxes", 256, "keep at most `N` sandboxes")
	flags.StringVar(&maxOutput, "max-output", "16m", "end a command whose output is over `SIZE`")
	flags.DurationVar(&options.Idle, "idle", time.Hour, "delete a sandbox after `TIME` with no request; 0 is never")
	flags.Lookup("idle").DefValue = "1h"
	policyFlags(flags, &request)
	return verb
}

func serveAPI(request settings.Request, options server.Options, addresses []string) error {
	s, tokens, err := server.Open(request, options)
	if err != nil {
		return err
	}
	ctx, stop := exit.OnSignal()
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
	console.WarnAll(s.Warnings())
	console.Say("cordon: the token is in " + tokens.CallerSource + ", and the admin's in " + tokens.AdminSource)
	for _, listener := range listeners {
		announce(listener.Addr(), tokens.Admin)
	}
	return exit.Failed(s.Serve(ctx, listeners))
}

func announce(address net.Addr, adminToken string) {
	if address.Network() == "unix" {
		console.Say("cordon: listening on " + server.UnixPrefix + address.String())
		return
	}
	console.Say("cordon: listening on http://" + address.String())
	if term.IsTerminal(console.Stderr) { // a log must not get the token
		console.Say("cordon: the dashboard is at http://" + address.String() + "/#token=" + url.QueryEscape(adminToken))
	}
}
