package seatbelt

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/test/testenv"
)

func event(process int, message string) []byte {
	line, _ := json.Marshal(map[string]any{"processID": process, "eventMessage": message, "messageType": "Error"})
	return line
}

func TestEventsAreReadBack(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "part") }
		want := denial{
			pick("file-write-create", "network-outbound"), "/" + pick("a b", "\ncordon-OTHER",
				"(1) deny(1) file-link /x", "\x1b[2J") + rapid.String().Draw(t, "rest"),
		}
		message := fmt.Sprintf("%sSandbox: %s(42) deny(1) %s %s\n%s", pick("", "1 duplicate report for ",
			"12 duplicate reports for "), pick("sh", "Helper (GPU)", "a(1)", "\n"), want.operation, want.target,
			testTag)
		if got, tag, ok := parseEvent(event(0, message)); !ok || got != want || tag != testTag {
			t.Fatalf("%q: got %q, %q, %v", message, got, tag, ok)
		}
		if _, _, ok := parseEvent(event(rapid.IntRange(1, 99999).Draw(t, "process"), message)); ok {
			t.Fatal("a program's own message passed for the kernel's")
		}
	})
}

func FuzzEvent(f *testing.F) {
	f.Add(event(0, "Sandbox: sh(1) deny(1) file-write-data /a/../b\n"+testTag))
	f.Add(event(0, "Sandbox: sh(1) deny(1) network-bind local:*:80\n"+testTag))
	f.Add([]byte(`Filtering the log data using "processID == 0"`))
	s := planAt(f, testenv.Tree(f, repository), "ws")
	blocks := explainer{s.plan, protect.New(s.plan.Rules, "")}
	f.Fuzz(func(t *testing.T, line []byte) {
		d, tag, ok := parseEvent(line)
		if !ok {
			return
		} else if d.operation == "" || d.target == "" || strings.Contains(tag, "\n") {
			t.Fatalf("got %q and %q", d, tag)
		}
		if m := blocks.explain(d); m != nil && (m.Kind != link.Refused || (m.RefusedKind() != link.RefusedNetwork &&
			m.Text[0] != '/')) {
			t.Fatalf("%q became %+v", d, m)
		}
	})
}

func TestDenialsBecomeTheGuardsMessages(t *testing.T) {
	s := planAt(t, testenv.Tree(t, repository), "ws", "filesystem.deny_write=*.pem")
	blocks := explainer{s.plan, protect.New(s.plan.Rules, "")}
	const silent link.RefusedKind = 100 // no kind has this number
	for _, c := range []struct {
		operation, target string
		kind              link.RefusedKind
		hint              string
	}{
		{"file-write-create", "@/ws/a/.mcp.json", link.RefusedWrite, "--unprotect a/.mcp.json"},
		{"file-write-create", "@/ws/a.pem", link.DeniedWrite, "*.pem"},
		{"file-write-unlink", "@/ws/bare", link.DeniedWrite, "leads through it"},
		{"file-write-create", "@/other/new", link.ReadOnly, ""},
		{"file-write-data", "@/other/notes", link.ReadOnlyFile, ""},
		{"network-outbound", "/private/var/run/docker.sock", link.ForeignSocket, ""},
		{"network-outbound", "remote:*:5432", link.RefusedNetwork, "--host-port 5432"},
		{"network-outbound", "/private/var/run/mDNSResponder", link.RefusedNetwork, "proxy variables"},
		{"network-bind", "local:*:3000", link.RefusedNetwork, "--publish 3000"},
		{"network-bind", "local:*:0", link.RefusedNetwork, "a fixed one"},
		{"network-bind", "@/ws/a.sock", link.DeniedWrite, "$TMPDIR"},
		{"network-outbound", "remote:*:1; rm -rf", silent, ""},
		{"file-write-data", "/dev/dtracehelper", silent, ""},
		{"file-write-create", "/usr/lib/python3/__pycache__", silent, ""},
		{"file-read-data", "@/other/notes", silent, ""},
	} {
		got := blocks.explain(denial{c.operation, strings.Replace(c.target, "@", s.root, 1)})
		if (got == nil) != (c.kind == silent) || (got != nil && (got.RefusedKind() != c.kind ||
			!strings.Contains(got.Hint, c.hint))) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
