package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/app/wrap"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// clientVerb makes a command about one MCP client's config.
func clientVerb(name, short string, act func(config.Host, *wrap.MCPConfig) ([]string, error)) *cobra.Command {
	clients := strings.Join(wrap.MCPClients, ", ")
	return &cobra.Command{
		Use: name + " CLIENT|FILE", Short: short, Long: short + ".\nCLIENT is one of " + clients + ".",
		RunE: func(verb *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give a client's config file, or one of " + clients)
			}
			host, err := config.CurrentHost("")
			if err != nil {
				return err
			}
			client, err := wrap.OpenMCP(host, args[0])
			if err != nil {
				return err
			}
			news, err := act(host, client)
			if err == nil {
				fmt.Fprint(verb.OutOrStdout(), printable.Lines(client.File+"\n"+strings.Join(news, "\n")+"\n"))
			}
			return failed(err)
		},
	}
}

func mcpInstallCommand() *cobra.Command {
	return clientVerb("install", "Have a client start each of its stdio servers in a sandbox", func(host config.Host, client *wrap.MCPConfig) ([]string, error) {
		news, err := client.Wrap(func(server string) []policy.Credential {
			if c, err := (config.Sources{Workspace: "/", MCP: server}).Load(host); err == nil {
				return c.Policy.KnownCredentials()
			}
			return policy.BuiltInCredentials()
		})
		return append(news, "A wrapped server has no network until you allow it in "+userConfig(host)+". Start the client anew."), err
	})
}

func mcpUninstallCommand() *cobra.Command {
	return clientVerb("uninstall", "Take Cordon out of a client's MCP config", func(_ config.Host, client *wrap.MCPConfig) ([]string, error) {
		return client.Unwrap()
	})
}
