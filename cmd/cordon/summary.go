package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// summarize tells what a session did.
func summarize(cmd *cordon.Cmd, blocks []cordon.Block) {
	const mostBlocks = 20
	report := cmd.Report
	if report.Backend != "" {
		var hosts []string
		for _, connection := range report.Connections {
			if connection.Verdict == "allowed" && !connection.Inbound && !slices.Contains(hosts, connection.Host) {
				hosts = append(hosts, connection.Host)
			}
		}
		say("cordon: " + describeChanges(report))
		for _, line := range gitLines(report.Refs, report.GitNotes) {
			say("cordon: " + line)
		}
		say("cordon: reached " + counted(hosts, "host"))
	}
	for _, block := range blocks[:min(len(blocks), mostBlocks)] {
		say(block.String())
	}
	if len(blocks) > mostBlocks {
		say(fmt.Sprintf("cordon: and %d more blocks; `cordon log %s` lists them", len(blocks)-mostBlocks, report.Run))
	}
	if report.Backend != "" && !config.Library.Unwrap(cmd.Policy).Policy.On(policy.Undo) {
		say("cordon: undo is off, so nothing was saved, and what became of git's branches and stashes was not recorded")
	} else if report.Saved {
		say("cordon: see the changes with `cordon diff`, and take them back with `cordon undo`")
	}
}

// describeChanges names sources, and counts what is in dependency and build folders.
func describeChanges(report *cordon.Report) string {
	const mostFolders = 3
	if !report.ChangesRecorded && len(report.Changed) == 0 {
		return "what changed was not recorded"
	}
	var counts []string
	inFolders, inOthers := 0, 0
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

func gitLines(refs []cordon.RefChange, notes []string) (lines []string) {
	const mostShown = 20
	for _, ref := range refs[:min(len(refs), mostShown)] {
		lines = append(lines, ref.String())
	}
	if len(refs) > mostShown {
		lines = append(lines, "and "+plural(len(refs)-mostShown, "more ref"))
	}
	return append(lines, notes...)
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

func counted(names []string, noun string) string {
	const mostShown = 10
	switch {
	case len(names) == 0:
		return "no " + noun
	case len(names) == 1:
		return "1 " + noun + ": " + names[0]
	case len(names) > mostShown:
		return fmt.Sprintf("%d %ss: %s, and %d more", len(names), noun, strings.Join(names[:mostShown], ", "), len(names)-mostShown)
	}
	return fmt.Sprintf("%d %ss: %s", len(names), noun, strings.Join(names, ", "))
}
