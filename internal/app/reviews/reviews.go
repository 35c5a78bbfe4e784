// Package reviews prints held writes for `cordon review`. Start at Print.
//
// A long file must not push a dangerous line out of sight unnoticed. So Print shortens long texts and says so, and it
// ends with a list of all the writes, which has each warning once more and stands right above the question.
package reviews

import (
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// What is shown of one text, unless the user has named its path.
const (
	mostLines   = 100
	longestLine = 500
)

// Print shows each write, and then lists them all.
func Print(out io.Writer, review *cordon.Review) {
	pages := make([]*page, len(review.Held))
	for i, change := range review.Held {
		pages[i] = &page{out: out, HeldChange: change}
		pages[i].print()
	}
	fmt.Fprintf(out, "%s held in %s:\n", console.Plural(len(pages), "write"), review.Workspace)
	for _, p := range pages {
		p.sumUp(review.Workspace)
	}
}

// FromHere returns a held path as the user would type it in the current directory.
func FromHere(workspace, name string) string {
	if path.IsAbs(name) {
		return name
	}
	name = path.Join(workspace, name)
	here, _ := unix.Getwd()
	if relative, err := filepath.Rel(here, name); err == nil {
		return relative
	}
	return name
}

// page prints one write, and counts what it has printed.
type page struct {
	cordon.HeldChange
	out io.Writer

	lines int
	// isCut means that some line is missing or shortened.
	isCut bool
}

func (p *page) print() {
	fmt.Fprintf(p.out, "%s: %s\n  held because: %s\n", p.Status, p.Path, p.Reason)
	if p.Run != "" {
		fmt.Fprintln(p.out, "  written by run", p.Run)
	}
	if p.Quarantine != "" {
		fmt.Fprintln(p.out, "  in quarantine at", p.Quarantine)
	}
	diff := splitLines(p.Diff)
	p.quote(diff)
	if !isInDiff(p.WouldRun, diff) {
		fmt.Fprintln(p.out, "  it would run:")
		p.quote(p.WouldRun)
	}
	for _, hook := range p.Hooks {
		fmt.Fprintf(p.out, "  it would switch on %s:\n", hook.Path)
		p.quote(splitLines(hook.Text))
	}
	fmt.Fprintln(p.out)
}

func splitLines(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

// isInDiff reports whether a diff adds all the lines, as it does for a new script.
func isInDiff(lines, diff []string) bool {
	isAdded := map[string]bool{}
	for _, line := range diff {
		isAdded[strings.TrimRight(line, " ")] = true
	}
	return !slices.ContainsFunc(lines, func(line string) bool { return !isAdded["+"+line] })
}

// quote prints lines behind a bar, so that they cannot pass for Cordon's own words.
func (p *page) quote(lines []string) {
	lines = foldBlanks(lines)
	p.lines += len(lines)
	for i, line := range lines {
		if i == mostLines && !p.Named {
			p.isCut = true
			fmt.Fprintf(p.out, "  (and %s)\n", console.Plural(len(lines)-i, "more line"))
			return
		}
		if len(line) > longestLine && !p.Named {
			p.isCut = true
			line = fmt.Sprintf("%s... (and %d more bytes)", strings.ToValidUTF8(line[:longestLine], ""),
				len(line)-longestLine)
		}
		fmt.Fprintln(p.out, "  |", line)
	}
}

// foldBlanks replaces each long run of empty lines with their count.
func foldBlanks(lines []string) (folded []string) {
	const mostBlanks = 3
	hasText := func(line string) bool { return strings.TrimRight(strings.TrimPrefix(line, "+"), " ") != "" }
	for len(lines) > 0 {
		blanks := slices.IndexFunc(lines, hasText)
		if blanks < 0 {
			blanks = len(lines)
		}
		taken := max(blanks, 1)
		if blanks > mostBlanks {
			folded = append(folded, fmt.Sprintf("(%d empty lines)", blanks))
		} else {
			folded = append(folded, lines[:taken]...)
		}
		lines = lines[taken:]
	}
	return folded
}

func (p *page) sumUp(workspace string) {
	fmt.Fprintf(p.out, "  %-8s  %s (%s)\n", p.Status, p.Path, console.Plural(p.lines, "line"))
	remark := func(text string) { fmt.Fprintln(p.out, "    !", printable.Short(text, longestLine)) }
	if p.isCut {
		word := printable.ShellWord(FromHere(workspace, p.Path))
		remark("NOT SHOWN IN FULL; see all of it with `cordon review -- " + word + "`")
	}
	for _, warning := range p.Warnings {
		remark(warning)
	}
	switch {
	case p.Skip != "":
		remark("stays held: " + p.Skip)
	case p.HostChanged:
		remark("your file has changed since the write; the diff is against what it holds now")
	}
}
