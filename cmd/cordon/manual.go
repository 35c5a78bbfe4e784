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

	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/settings"
)

// manualText is the man page without its header and its commands. The commands go in place of commandsMark.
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
			return exit.Failed(err)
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
	policyFlags(shared, new(settings.Request))
	for _, verb := range withDescendants(root)[1:] {
		if verb.IsAvailableCommand() {
			writeVerb(&page, verb, shared)
		}
	}
	page.WriteString(".SH POLICY FLAGS\nThose that stand for a list repeat.\n")
	shared.VisitAll(func(flag *pflag.Flag) { writeFlag(&page, flag) })
	return page.String() + after
}

// commitDay returns the date of the source if that is known, so that a release is reproducible.
func commitDay() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.time" {
				day, _, _ := strings.Cut(setting.Value, "T")
				return day
			}
		}
	}
	return time.Now().Format(time.DateOnly)
}

// writeVerb describes a verb's own flags. It only names the shared policy flags, which have their own section.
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

// roff escapes text, so that it is not read as a roff request, nor typeset in characters that a shell would not take.
func roff(text string) string {
	escaper := strings.NewReplacer(
		`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, `"`, `\(dq`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.")
	// The added line end lets a dot at the very start be escaped too.
	escaped := escaper.Replace("\n" + text)
	return escaped[1:]
}
