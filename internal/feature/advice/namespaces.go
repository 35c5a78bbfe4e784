package advice

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// waysRound say how to run a program without the namespaces that it asks for. The first with a mark that starts the
// program's name applies.
var waysRound = []struct{ marks, advice string }{
	{"chrom headless_shell electron msedge brave cypress", "pass --no-sandbox to it, as Cordon confines it already"},
	{"firefox", "set MOZ_DISABLE_CONTENT_SANDBOX=1, as Cordon confines it already"},
	{"podman buildah docker rootlesskit crun runc apptainer singularity",
		"containers cannot start inside; run it on the host, or list it in commands.outside"},
	{"linux-sandbox", "pass --spawn_strategy=processwrapper-sandbox to Bazel"},
	{"nix", "pass --option sandbox false to it"},
	{"bwrap firejail nsjail", "switch off the sandbox of the tool that starts it, or list that in commands.outside"},
}

// explainNamespaces names the programs that were refused a namespace.
func (e ending) explainNamespaces() {
	programs := e.Clues.Of(link.RefusedNamespace)
	if len(programs) == 0 && len(e.Config().Policy.Granted(policy.Sockets)) == 0 {
		// These give up on the way there. With a socket, they may be mere clients.
		isOther := func(name string) bool { return !isOneOf(name, "podman buildah") }
		programs = slices.DeleteFunc(e.command().programs, isOther)
	}
	for _, program := range programs[:min(len(programs), mostListed)] {
		name := path.Base(program)
		if name == "chrome-sandbox" {
			continue // Chromium's second attempt
		}
		e.Blocks.Add(supervisor.Block{
			Category: "namespace", What: printable.Short(name, 80), Hint: "sandboxes do not nest; " + wayRound(name),
		})
	}
}

func wayRound(program string) string {
	for _, way := range waysRound {
		for mark := range strings.FieldsSeq(way.marks) {
			if strings.HasPrefix(strings.ToLower(program), mark) {
				return way.advice
			}
		}
	}
	return "run it without a namespace of its own, or list it in commands.outside"
}
