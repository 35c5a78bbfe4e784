package main

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/runs"
	"github.com/cordon/cordon/internal/app/settings"
)

// anyAgentCommand is agentCommand with the name as an argument. Cordon's flags may stand on either side of that.
func anyAgentCommand() *cobra.Command {
	verb := agentCommand("", "the agent")
	verb.Use = "agent NAME [flags] [-- ARG...]"
	verb.Short = "Run any agent that has a profile, with no questions asked"
	verb.Example = "  cordon agent gemini\n  cordon agent pi --allow docs.example.com -- -p 'fix the tests'"
	return verb
}

// takeName returns the first argument of `cordon agent`, and the agent's arguments. It parses the flags between them.
func takeName(verb *cobra.Command, args []string) (name string, rest []string, err error) {
	if len(args) == 0 || verb.ArgsLenAtDash() == 0 {
		names := strings.Join(settings.AgentNames(), ", ")
		return "", nil, fmt.Errorf("name an agent: %s, or one from your config", names)
	}
	if err := verb.Flags().Parse(args[1:]); err != nil {
		return "", nil, verb.FlagErrorFunc()(verb, err)
	}
	return args[0], verb.Flags().Args(), nil
}

func agentCommand(name, title string) *cobra.Command {
	var request settings.Request
	var reportFile string
	var inWorktree, showsPolicy bool
	agent := cordon.Agent{Name: name}
	verb := &cobra.Command{
		Use:   name + " [flags] [-- ARG...]",
		Short: "Run " + title + " in a sandbox, with no questions asked",
		Example: fmt.Sprintf(
			"  cordon %s\n  cordon %[1]s --allow docs.example.com -- --help\n  cordon %[1]s --login", name),
		DisableFlagsInUseLine: true,
		RunE: func(verb *cobra.Command, args []string) (err error) {
			if name == "" {
				if agent.Name, args, err = takeName(verb, args); err != nil {
					return err
				}
			}
			if asksForHelp, _ := verb.Flags().GetBool("help"); asksForHelp {
				return verb.Help()
			}
			if request.Options.Agent != "" {
				return fmt.Errorf("--agent has no place here, as [agents.%s] applies; %s's own flags go after --",
					agent.Name, title)
			}
			agent.Options = request.Options
			agent.Settings = request.Flags
			cmd, err := agent.Command(context.Background(), args...)
			if err != nil {
				runs.ReportBadConfig(reportFile)
				return err
			}
			if showsPolicy {
				return printDescription(verb.OutOrStdout(), describe(cmd.Policy))
			}
			attach(cmd, reportFile)
			cmd.Worktree = inWorktree
			cmd.Undoable = cmd.Undoable && !inWorktree
			return runQuietly(cmd, func() { sayHowToResume(verb, agent.Name, cmd, args) })
		},
	}
	verb.SetFlagErrorFunc(func(verb *cobra.Command, err error) error {
		return fmt.Errorf("%w; %s's own flags go after --; see `%s --help`", err, title, verb.CommandPath())
	})
	set := verb.Flags()
	set.SetInterspersed(false)
	set.BoolVar(&agent.Login, "login", false, "log in with a subscription, for all workspaces")
	set.StringArrayVar(&agent.Permit, "permit", nil,
		"do not deny the commands of `SET`, such as @containers; @pull-request allows new branches and pull requests")
	set.BoolVar(&showsPolicy, "show-policy", false, "print the policy, and start nothing")
	set.BoolVar(&inWorktree, "worktree", false, worktreeUsage)
	reportFlag(verb, &reportFile)
	policyFlags(set, &request)
	_ = set.MarkHidden("agent")
	return verb
}

// runQuietly prints nothing while the command has the screen. Blocks and later warnings are shown at the end,
// and then what sayLast prints.
func runQuietly(cmd *cordon.Cmd, sayLast func()) error {
	var hasStarted atomic.Bool
	var shown atomic.Int32
	cmd.OnBlock = nil
	cmd.OnWarning = func(warning string) {
		if !hasStarted.Load() {
			shown.Add(1)
			console.Warn(warning)
		}
	}
	err := cmd.Start()
	hasStarted.Store(true)
	if err == nil {
		err = cmd.Wait()
	}
	console.WarnAll(cmd.Report.Warnings[shown.Load():])
	summarize(cmd, cmd.Report.Blocked)
	sayOutcome(cmd, err)
	sayLast()
	return exitLike(cmd, err)
}
