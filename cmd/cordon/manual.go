package main

import (
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// manualText is the man page but for its head and its commands, which go where commandsMark is.
//
//go:embed manual.roff
var manualText string

const commandsMark = ".\\\" commands\n"

func manualCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "manual",
		Short:   "Print the man page, as roff",
		Example: "  cordon manual > cordon.1 && man ./cordon.1",
		Args:    cobra.NoArgs,
		RunE: func(verb *cobra.Command, _ []string) error {
			_, err := io.WriteString(verb.OutOrStdout(), manual(verb.Root()))
			return failed(err)
		},
	}
}

func manual(root *cobra.Command) string {
	var page strings.Builder
	fmt.Fprintf(&page, ".TH CORDON 1 %q \"Cordon %s\" \"User Commands\"\n", commitDay(), roff(version()))
	fmt.Fprintf(&page, ".SH NAME\ncordon \\- %s\n", roff(strings.ToLower(root.Short[:1])+root.Short[1:]))
	before, after, _ := strings.Cut(manualText, commandsMark)
	page.WriteString(before)
	shared := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(policyFlags).register(shared)
	for _, verb := range withDescendants(root)[1:] {
		if verb.IsAvailableCommand() {
			writeVerb(&page, verb, shared)
		}
	}
	page.WriteString(".SH POLICY FLAGS\nThose that stand for a list repeat.\n")
	shared.VisitAll(func(flag *pflag.Flag) { writeFlag(&page, flag) })
	return page.String() + after
}

// commitDay dates the page by its source where that is known, so that a release can be made again alike.
func commitDay() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if day, _, _ := strings.Cut(setting.Value, "T"); setting.Key == "vcs.time" {
				return day
			}
		}
	}
	return time.Now().Format(time.DateOnly)
}

// writeVerb only names the flags that are among the shared ones.
func writeVerb(page *strings.Builder, verb *cobra.Command, shared *pflag.FlagSet) {
	fmt.Fprintf(page, ".SS %s\n", roff(verb.CommandPath()))
	if usage := verb.UseLine(); usage != verb.CommandPath() {
		fmt.Fprintf(page, "%s.PP\n", verbatim(usage))
	}
	fmt.Fprintf(page, "%s.\n", roff(strings.TrimSuffix(cmp.Or(verb.Long, verb.Short), ".")))
	var named []string
	verb.Flags().VisitAll(func(flag *pflag.Flag) {
		switch same := shared.Lookup(flag.Name); {
		case flag.Hidden || flag.Name == "help":
		case same != nil && same.Usage == flag.Usage:
			named = append(named, flag.Name)
		default:
			writeFlag(page, flag)
		}
	})
	var lacking []string
	shared.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(named, flag.Name) {
			lacking = append(lacking, flag.Name)
		}
	})
	switch {
	case len(lacking) == 0:
		page.WriteString(".PP\nIt takes the policy flags.\n")
	case len(lacking) < len(named):
		fmt.Fprintf(page, ".PP\nIt takes the policy flags, but for %s.\n", flagList(lacking))
	case len(named) > 0:
		fmt.Fprintf(page, ".PP\nOf the policy flags, it takes %s.\n", flagList(named))
	}
	if verb.Example != "" {
		fmt.Fprintf(page, ".PP\nFor example:\n.RS 4\n%s.RE\n", verbatim(verb.Example))
	}
}

func boldFlag(spelled string) string { return `\%\fB` + roff(spelled) + `\fR` }

func flagList(names []string) string {
	return boldFlag("--" + strings.Join(names, ", --"))
}

func writeFlag(page *strings.Builder, flag *pflag.Flag) {
	title := boldFlag("--" + flag.Name)
	if flag.Shorthand != "" {
		title = boldFlag("-"+flag.Shorthand) + ", " + title
	}
	placeholder, usage := pflag.UnquoteUsage(flag)
	if flag.NoOptDefVal == "" {
		title += ` \fI` + roff(placeholder) + `\fR`
		if preset := strings.Trim(flag.DefValue, "[]"); preset != "" {
			usage += " (default " + preset + ")"
		}
	}
	fmt.Fprintf(page, ".TP\n%s\n%s\n", title, roff(usage))
}

func verbatim(text string) string {
	return ".EX\n" + roff(strings.ReplaceAll(strings.TrimSpace(text), "\n  ", "\n")) + "\n.EE\n"
}

// roff keeps text from being read as a request, or set in characters that a shell would not take.
func roff(text string) string {
	escaped := strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, `"`, `\(dq`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.").Replace("\n" + text)
	return escaped[1:]
}
