package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"path"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/undo"
)

func logCommand() *cobra.Command {
	var workspace string
	var asJSON, all bool
	cmd := &cobra.Command{
		Use:   "log [RUN]",
		Short: "List this workspace's runs, or show one with its blocks, connections and changed files",
		Args:  atMostOneRun,
		RunE: func(cmd *cobra.Command, args []string) error {
			out := cmd.OutOrStdout()
			records, err := recordsOf(workspace)
			switch {
			case err != nil:
				return err
			case len(args) == 0 && all:
				return listRuns(out, records.AllRuns(), asJSON, true)
			case len(args) == 0:
				runs, err := records.Runs()
				if err != nil {
					return err
				}
				return listRuns(out, runs, asJSON, false)
			}
			run, err := records.Named(args[0])
			if err != nil {
				return err
			}
			logged, err := undo.Summarize(run)
			if err != nil {
				return failed(err)
			} else if asJSON {
				return printJSON(out, logged)
			}
			return printRun(out, logged)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&all, "all", false, "list the runs of every workspace")
	workspaceFlag(cmd, &workspace)
	return cmd
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func listRuns(out io.Writer, runs []journal.Run, asJSON, withWorkspace bool) error {
	list := []journal.Summary{}
	for _, run := range runs {
		if logged, err := undo.Summarize(run); err == nil {
			list = append(list, logged)
		}
	}
	if asJSON {
		return printJSON(out, list)
	} else if len(list) == 0 {
		say("cordon: no runs are recorded here")
		return nil
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RUN\tSTATUS\tBLOCKED\tCHANGED\tCOMMAND")
	for _, r := range list {
		command := printable.Short(printable.CommandLine(r.Command), 100)
		if withWorkspace {
			command += "  (in " + printable.Line(r.Workspace) + ")"
		}
		var blocked []string
		for _, block := range r.Blocked {
			blocked = append(blocked, strings.TrimPrefix(block.What, r.Workspace+"/"))
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", printable.Line(r.ID), runStatus(r), summary(blocked, len(blocked)), changeSummary(r), command)
	}
	return table.Flush()
}

func changeSummary(r journal.Summary) string {
	names := r.Changed
	if len(r.Folders) > 0 && sourceCount(r) == 0 {
		names = []string{r.Folders[0].Path + "/"}
	}
	if len(names) == 0 && len(r.Refs) > 0 {
		return summary([]string{strings.TrimPrefix(r.Refs[0].Name, "refs/")}, len(r.Refs))
	}
	switch {
	case len(names) == 0 && len(r.GitNotes) > 0:
		return "git"
	case len(names) == 0 && !r.ChangesRecorded && r.Status != "running":
		return "not recorded"
	case len(names) > 0 && path.IsAbs(names[0]):
		names = []string{".../" + path.Base(names[0])}
	}
	return summary(names, r.ChangedCount+len(r.Refs))
}

// sourceCount is the number of changed files outside dependency and build folders.
func sourceCount(r journal.Summary) int {
	count := r.ChangedCount
	for _, folder := range r.Folders {
		count -= folder.Files
	}
	return max(count, 0)
}

// summary names the first of a list, and counts the rest.
func summary(names []string, count int) string {
	if len(names) == 0 {
		return "-"
	} else if count > 1 {
		return printable.Short(names[0], 24) + " +" + strconv.Itoa(count-1)
	}
	return printable.Short(names[0], 24)
}

func runStatus(r journal.Summary) string {
	status := r.Status
	if r.ExitCode != nil {
		status = "exit " + strconv.Itoa(*r.ExitCode)
	}
	switch {
	case r.Undone:
		return status + ", undone"
	case r.ChangedCount+len(r.Refs)+len(r.GitNotes) == 0:
		return status
	case r.Undoable:
		return status + ", undoable"
	}
	return status + ", not saved"
}

func printRun(out io.Writer, r journal.Summary) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(label, text string) { fmt.Fprintln(table, label+"\t"+printable.Line(text)) }
	row("run", r.ID)
	row("command", printable.CommandLine(r.Command))
	row("workspace", r.Workspace)
	row("started", r.Started.Local().Format(time.DateTime))
	if !r.Ended.IsZero() {
		row("took", r.Ended.Sub(r.Started).Round(time.Millisecond).String())
	}
	if !r.Ended.IsZero() && len(r.Undoes) == 0 {
		row("backend", cmp.Or(r.Backend, "none, as the command did not start"))
	}
	row("status", runStatus(r))
	for _, warning := range r.Warnings {
		row("warning", warning)
	}
	for _, block := range r.Blocked {
		row("blocked", block.Category+": "+block.What+" ("+block.Hint+")")
	}
	for _, c := range byHost(r.Connections) {
		row("network", describeConnections(c))
	}
	sources := r.Changed[:min(len(r.Changed), sourceCount(r))]
	for _, name := range sources {
		row("changed", name)
	}
	if more := sourceCount(r) - len(sources); more > 0 {
		row("changed", fmt.Sprintf("and %d more", more))
	}
	for _, folder := range r.Folders {
		row("changed", plural(folder.Files, "file")+" in "+folder.Path)
	}
	for _, ref := range r.Refs {
		row("git", undo.DescribeRef(ref))
	}
	for _, note := range r.GitNotes {
		row("git", note)
	}
	if !r.ChangesRecorded && r.Status != "running" {
		row("changed", "there may be more, which was not recorded")
	}
	return table.Flush()
}

// byHost sums the connections that differ only in their time and size.
func byHost(connections []journal.Connection) (sums []journal.Connection) {
	places := map[journal.Connection]int{}
	for _, c := range connections {
		key := journal.Connection{Host: c.Host, Port: c.Port, Verdict: c.Verdict, Inbound: c.Inbound}
		if _, found := places[key]; !found {
			places[key], sums = len(sums), append(sums, key)
		}
		sum := &sums[places[key]]
		sum.Count, sum.Sent, sum.Received = sum.Count+c.Count, sum.Sent+c.Sent, sum.Received+c.Received
	}
	return sums
}

func describeConnections(c journal.Connection) string {
	text := c.Host
	if port := strconv.Itoa(int(c.Port)); c.Inbound {
		text = "published port " + port
	} else if c.Port != 0 {
		text = net.JoinHostPort(c.Host, port)
	}
	if text += " " + c.Verdict; c.Count > 1 {
		text += fmt.Sprintf(" %d times", c.Count)
	}
	if c.Sent+c.Received > 0 {
		text += fmt.Sprintf(", %d bytes sent, %d received", c.Sent, c.Received)
	}
	return text
}
