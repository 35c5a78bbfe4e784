package seatbelt

import (
	"encoding/json"
	"path"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// denial is what the kernel has logged. The command chose the target, and could forge the rest through its own
// program name.
type denial struct{ operation, target string }

var denialForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)^(?:[0-9]+ duplicate reports? for )?` +
		`Sandbox: .*?\([0-9]+\) deny\([0-9]+\) ([a-z*-]+) (.+)$`)
})

// parseEvent reads a line of `log stream --style ndjson`. The tag is the message's last line.
func parseEvent(line []byte) (d denial, tag string, ok bool) {
	var event struct {
		Message string `json:"eventMessage"`
		Process *int   `json:"processID"`
	}
	// Any program can log such a text, but only the kernel as process 0.
	if json.Unmarshal(line, &event) != nil || event.Process == nil || *event.Process != 0 {
		return d, "", false
	}
	text := strings.TrimSuffix(event.Message, "\n")
	end := strings.LastIndexByte(text, '\n')
	found := denialForm().FindStringSubmatch(text[:max(end, 0)])
	if found == nil {
		return d, "", false
	}
	return denial{found[1], found[2]}, text[end+1:], true
}

// explainer turns denials into what the guard would have sent.
type explainer struct {
	plan  *layout.Plan
	rules *protect.Rules
}

const useProxy = "on macOS, only a client that reads the proxy variables reaches a host"

// explain returns nil for what programs try as a matter of routine, and do well without.
func (e explainer) explain(d denial) *link.Message {
	number, err := strconv.ParseUint(d.target[strings.LastIndexByte(d.target, ':')+1:], 10, 16)
	name := path.Clean(d.target)
	port := strconv.FormatUint(number, 10)
	isPath := path.IsAbs(name)
	connects := d.operation == "network-outbound"
	listens := d.operation == "network-bind" || d.operation == "network-inbound"
	switch {
	case isPath && (strings.HasPrefix(d.operation, "file-write") || d.operation == "file-link"):
		if paths.Within(name, "/dev") || strings.Contains(name+"/", "/__pycache__/") {
			return nil
		}
		kind, hint := e.whyUnwritable(name, d.operation)
		return link.NewRefused(kind, name, hint)
	case connects && name == "/private/var/run/mDNSResponder":
		return link.NewRefused(link.RefusedNetwork, "a look-up of a name", useProxy)
	case connects && isPath && name != "/private/var/run/syslog":
		return link.NewRefused(link.ForeignSocket, name, "")
	case listens && isPath:
		return link.NewRefused(link.DeniedWrite, name, "on macOS, a command's own sockets must lie in $TMPDIR or $HOME")
	case isPath || err != nil:
	case connects:
		hint := useProxy + "; for localhost, allow it with --host-port " + port
		return link.NewRefused(link.RefusedNetwork, "a direct connection to port "+port, hint)
	case listens && number == 0:
		const hint = "on macOS, give it a fixed one, and allow that with --publish"
		return link.NewRefused(link.RefusedNetwork, "a server on a random port", hint)
	case listens:
		return link.NewRefused(link.RefusedNetwork, "a server on port "+port, "allow it with --publish "+port)
	}
	return nil
}

func (e explainer) whyUnwritable(name, operation string) (kind link.RefusedKind, hint string) {
	switch verdict := e.rules.Classify(name, unix.S_IFREG); {
	case verdict.Class == protect.Denied:
		return link.DeniedWrite, verdict.Reason
	case verdict.Class != protect.Free:
		return link.RefusedWrite, e.rules.Hint(name, verdict)
	case e.plan.MayWrite(name):
		return link.DeniedWrite, "a protected or denied path leads through it, or it is a socket, " +
			"or a link in a git directory; change it outside the sandbox"
	case operation == "file-write-create" || operation == "file-write-unlink":
		return link.ReadOnly, ""
	}
	return link.ReadOnlyFile, ""
}
