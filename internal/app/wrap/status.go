package wrap

import (
	"context"
	"os/exec"
	"path"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// ping is an argument that hookScript answers with the same word, to show that it can start Cordon.
const ping = "ping"

// IsMade reports whether the agent's calls are meant to be wrapped.
func (in *Install) IsMade() bool {
	if hostfs.Resolve(in.backupFile()).Exists {
		return true
	}
	// The state directory may have been removed, or moved.
	for _, e := range in.edits(in.home()) {
		if text, _, _ := readSettings(e.name); isOwn(text) {
			return true
		}
	}
	return false
}

// readDocument returns an empty document for a file that the agent could not read either.
func readDocument(name string) *document {
	text, _, _ := readSettings(name)
	d, err := parseDocument(text)
	if err != nil {
		d, _ = parseDocument("")
	}
	return d
}

// undone returns the fault of a file from which Cordon's entry is gone.
func (in *Install) undone(name string) string {
	return name + " does not have what Cordon put there; run `cordon install " + in.Agent + "` again"
}

// CarriesTmp is false for an install from before the files in /tmp were carried.
func (in *Install) CarriesTmp() bool {
	inHome := func(name string) string { return path.Join(in.home(), name) }
	switch in.Agent {
	case "claude":
		return in.hookIndex(readDocument(inHome("settings.json")), "PostToolUse", writingTools) >= 0
	case "codex":
		return in.hookIndex(readDocument(inHome("hooks.json")), codexPatchHook.event, codexPatchHook.matcher) >= 0
	}
	text, _, _ := readSettings(inHome(pluginFile))
	return !in.isFirstPlugin(text)
}

// Faults lists what keeps a call in a workspace from being wrapped, each with its fix.
func (in *Install) Faults(workspace string) (faults []string) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	//nolint:forbidigo // Cordon's own script, in the state directory
	output, _ := exec.CommandContext(ctx, in.script(hookScript), ping).Output()
	if strings.TrimSpace(string(output)) != ping || !hostfs.Resolve(in.script(callScript)).IsProgram() {
		faults = append(faults,
			"the scripts in "+in.dir+" do not start Cordon; run `cordon install "+in.Agent+"` again")
	}
	for _, e := range in.edits(in.home()) {
		text, _, _ := readSettings(e.name)
		if e.revert == nil {
			if wanted, _ := e.apply(""); text != wanted && !in.isFirstPlugin(text) {
				faults = append(faults, in.undone(e.name))
			}
		} else if in.Agent == "opencode" && readDocument(e.name).get("shell") != in.script(callScript) {
			faults = append(faults, in.undone(e.name))
		}
	}
	pure, _ := in.Host.Getenv("OPENCODE_PURE")
	switch {
	case in.Agent == "claude":
		return append(faults, in.claudeFaults(workspace)...)
	case in.Agent == "codex":
		return append(faults, in.codexFaults(workspace)...)
	case pure != "":
		return append(faults,
			"OPENCODE_PURE keeps the plugin from loading, so the file and web tools are not held; unset it")
	}
	return faults
}
