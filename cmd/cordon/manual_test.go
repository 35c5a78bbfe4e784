package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestManualHasEachCommandAndFlag(t *testing.T) {
	root := &cobra.Command{Use: "cordon", Short: "Run commands"}
	root.AddCommand(verbs("")...)
	page := manual(root)
	page = strings.NewReplacer(`\-`, "-", `\%`, "", `\fB`, "", `\fR`, "").Replace(page)
	section := func(heading string) string {
		_, rest, _ := strings.Cut(page, "\n"+heading+"\n")
		text, _, _ := strings.Cut(rest, "\n.S")
		return text
	}
	for _, verb := range everyVerb() {
		own := section(".SS " + verb.CommandPath())
		if (own == "") != verb.Hidden {
			t.Errorf("%s: the section is %q", verb.CommandPath(), own)
		}
		_, excepted, _ := strings.Cut(own, "but for --")
		excepted, _, _ = strings.Cut("--"+excepted, "\n")
		if own = strings.Replace(own, "but for "+excepted, "", 1); strings.Contains(own, "It takes the policy flags") {
			own += section(".SH POLICY FLAGS")
		}
		verb.Flags().VisitAll(func(flag *pflag.Flag) {
			named := regexp.MustCompile("--" + flag.Name + `[ ,.\n]`)
			if !flag.Hidden && !named.MatchString(own) {
				t.Errorf("%s: --%s is missing", verb.CommandPath(), flag.Name)
			}
		})
	}
}

func TestRoffLeavesNoRequestInText(t *testing.T) {
	if got, want := roff(".a -b\n.c\n'd\\e"), `\&.a \-b`+"\n"+`\&.c`+"\n"+`\(aqd\ee`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
