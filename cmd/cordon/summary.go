package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/settings"
)

// summarize tells what an agent's or a shell's session did. blocks are those that have not been shown yet.
func summarize(cmd *cordon.Cmd, blocks []cordon.Block) {
	const mostBlocks = 20
	report := cmd.Report
	hasRun := report.Backend != ""
	if hasRun {
		console.Say("cordon: " + describeChanges(report))
		for _, line := range gitLines(report.Refs, report.GitNotes) {
			console.Say("cordon: " + line)
		}
		console.Say("cordon: reached " + counted(hostsReached(report), "host"))
	}
	for _, block := range blocks[:min(len(blocks), mostBlocks)] {
		sayBlock(block)
	}
	if more := len(blocks) - mostBlocks; more > 0 {
		console.Say(fmt.Sprintf("cordon: and %d more blocks; `cordon log %s` lists them", more, report.Run))
	}
	if len(report.Held) > 0 {
		console.Say("cordon: held " + counted(heldPaths(report), "write") + "; apply or drop them with `cordon review`")
	}
	if hasRun && !settings.UndoIsOn(cmd.Policy) {
		console.Say("cordon: undo is off, so nothing was saved, " +
			"and what became of git's branches and stashes was not recorded")
	} else if report.Saved && len(report.Changed)+len(report.Refs)+len(report.GitNotes) > 0 {
		// After a run that only rewrote git's own files, these would show and take back an earlier run.
		console.Say("cordon: see the changes with `cordon diff`, and take them back with `cordon undo`")
	}
}

func heldPaths(report *cordon.Report) (names []string) {
	for _, write := range report.Held {
		names = append(names, write.Path)
	}
	return names
}

func hostsReached(report *cordon.Report) (hosts []string) {
	for _, connection := range report.Connections {
		if connection.Verdict == "allowed" && !connection.Inbound && !slices.Contains(hosts, connection.Host) {
			hosts = append(hosts, connection.Host)
		}
	}
	return hosts
}

// describeChanges names the source files, and only counts the files in dependency and build folders.
func describeChanges(report *cordon.Report) string {
	const mostFolders = 3
	if !report.ChangesRecorded && len(report.Changed) == 0 {
		return "what changed was not recorded"
	}
	var counts []string
	var inFolders, inOthers int
	for i, folder := range report.Folders {
		inFolders += folder.Files
		if i < mostFolders {
			counts = append(counts, fmt.Sprintf("%d in %s", folder.Files, folder.Path))
		} else {
			inOthers += folder.Files
		}
	}
	if inOthers > 0 {
		counts = append(counts, fmt.Sprintf("%d in other such folders", inOthers))
	}
	text := "changed " + counted(report.Changed[:len(report.Changed)-inFolders], "file")
	if len(counts) > 0 {
		if inFolders == len(report.Changed) {
			text = "changed no source file"
		}
		text += "; and " + strings.Join(counts, ", ")
	}
	if !report.ChangesRecorded {
		text += "; more may have changed that was not recorded"
	}
	return text
}

// gitLines returns a line for each ref that moved, and then the notes on git.
func gitLines(refs []cordon.RefChange, notes []string) (lines []string) {
	const mostShown = 20
	for _, ref := range refs[:min(len(refs), mostShown)] {
		lines = append(lines, ref.String())
	}
	if len(refs) > mostShown {
		lines = append(lines, "and "+console.Plural(len(refs)-mostShown, "more ref"))
	}
	return append(lines, notes...)
}

// counted counts names and lists the first few, as in "2 hosts: a.com, b.com".
func counted(names []string, noun string) string {
	const mostShown = 10
	if len(names) == 0 {
		return "no " + noun
	}
	text := console.Plural(len(names), noun) + ": " + strings.Join(names[:min(len(names), mostShown)], ", ")
	if more := len(names) - mostShown; more > 0 {
		text += fmt.Sprintf(", and %d more", more)
	}
	return text
}
