package cordon

import (
	"github.com/cordon/cordon/internal/policy"
	"github.com/cordon/cordon/internal/supervisor"
)

// Report says how a command went. As JSON it is what --report writes.
type Report struct {
	// ExitCode is the command's own, 128+n after signal n, 124 after the
	// timeout, or the status of the error that kept it from starting.
	ExitCode int `json:"exit_code"`
	// Sandboxed is true if the command ran, and ran inside walls.
	Sandboxed bool `json:"sandboxed"`
	// Backend is empty if the command did not start.
	Backend string  `json:"backend"`
	Blocked []Block `json:"blocked"`
	// Changed is for the files that the command changed. This version does
	// not track them, and leaves it empty.
	Changed []string `json:"changed"`
	// Warnings name the settings that had no effect, and a fallback to no sandbox.
	Warnings []string `json:"warnings"`
	// Interrupted is true if Ctrl-C ended the command while it had the
	// terminal. The calling program got no signal for that.
	Interrupted bool `json:"-"`
}

// Block is one thing that the sandbox refused. Its text is safe to print.
type Block struct {
	Category string `json:"category"`
	What     string `json:"what"`
	// Hint says how to allow it.
	Hint string `json:"hint"`
}

// String returns the block line.
func (b Block) String() string {
	return "cordon: blocked: " + b.Category + ": " + b.What + " (" + b.Hint + ")"
}

func newReport(result supervisor.Result, warnings []string) *Report {
	report := &Report{
		ExitCode:    result.ExitCode,
		Sandboxed:   result.Backend != "" && result.Backend != policy.None,
		Backend:     result.Backend,
		Blocked:     make([]Block, len(result.Blocks)),
		Changed:     []string{},
		Warnings:    append([]string{}, warnings...),
		Interrupted: result.Interrupted,
	}
	for i, block := range result.Blocks {
		report.Blocked[i] = Block(block)
	}
	return report
}
