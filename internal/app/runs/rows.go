package runs

import (
	"cmp"
	"fmt"
	"net"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/runlog"
	"github.com/cordon/cordon/internal/feature/undo"
)

// Overview returns the table of `cordon log`: a heading, and a row for each run.
func Overview(list []runlog.Summary, scope Scope) [][]string {
	rows := [][]string{{"RUN", "STATUS", "BLOCKED", "CHANGED", "COMMAND"}}
	for _, r := range list {
		command := printable.Short(printable.CommandLine(r.Command), 100)
		if scope == AllWorkspaces {
			command += "  (in " + r.Workspace + ")"
		}
		var blocked []string
		for _, block := range r.Blocked {
			blocked = append(blocked, strings.TrimPrefix(block.What, r.Workspace+"/"))
		}
		rows = append(rows, []string{r.ID, status(r), firstAndCount(blocked, len(blocked)), changesInBrief(r), command})
	}
	return rows
}

func changesInBrief(r runlog.Summary) string {
	names := r.Changed
	if len(r.Folders) > 0 && sourceCount(r) == 0 {
		names = []string{r.Folders[0].Path + "/"}
	}
	switch {
	case len(names)+len(r.Refs) == 0 && len(r.Held) > 0:
		return "held: " + firstAndCount([]string{r.Held[0].Path}, r.HeldCount)
	case len(names) == 0 && len(r.Refs) > 0:
		return firstAndCount([]string{strings.TrimPrefix(r.Refs[0].Name, "refs/")}, len(r.Refs))
	case len(names) == 0 && (len(r.GitNotes) > 0 || isReview(r)):
		return "git"
	case len(names) == 0 && !r.ChangesRecorded && r.Status != "running":
		return "not recorded"
	case len(names) > 0 && path.IsAbs(names[0]):
		names = []string{".../" + path.Base(names[0])}
	}
	return firstAndCount(names, r.ChangedCount+len(r.Refs))
}

// sourceCount is the number of changed files outside dependency and build folders.
func sourceCount(r runlog.Summary) int {
	count := r.ChangedCount
	for _, folder := range r.Folders {
		count -= folder.Files
	}
	return max(count, 0)
}

// firstAndCount names the first of count things, and says how many more there are.
func firstAndCount(names []string, count int) string {
	if len(names) == 0 {
		return "-"
	}
	first := printable.Short(names[0], 24)
	if count > 1 {
		return first + " +" + strconv.Itoa(count-1)
	}
	return first
}

func status(r runlog.Summary) string {
	text := r.Status
	if r.ExitCode != nil {
		text = "exit " + strconv.Itoa(*r.ExitCode)
	}
	switch {
	case r.Undone:
		return text + ", undone"
	case r.ChangedCount+len(r.Refs)+len(r.GitNotes) == 0 && !isReview(r):
		return text
	case r.Undoable:
		return text + ", undoable"
	}
	return text + ", not saved"
}

// Details returns the table of `cordon log RUN`. Each row has a label and a text.
func Details(r runlog.Summary) (rows [][]string) {
	row := func(label, text string) { rows = append(rows, []string{label, text}) }
	row("run", r.ID)
	row("command", printable.CommandLine(r.Command))
	row("workspace", r.Workspace)
	row("started", r.Started.Local().Format(time.DateTime))
	if !r.Ended.IsZero() {
		row("took", r.Ended.Sub(r.Started).Round(time.Millisecond).String())
	}
	if !r.Ended.IsZero() && len(r.Undoes) == 0 && !isReview(r) {
		row("backend", cmp.Or(r.Backend, "none, as the command did not start"))
	}
	row("status", status(r))
	for _, warning := range r.Warnings {
		row("warning", warning)
	}
	for _, block := range r.Blocked {
		row("blocked", block.Category+": "+block.What+" ("+block.Hint+")")
	}
	for _, c := range sumByHost(r.Connections) {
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
		row("changed", console.Plural(folder.Files, "file")+" in "+folder.Path)
	}
	for _, write := range r.Held {
		row("held", write.Path)
	}
	if more := r.HeldCount - len(r.Held); more > 0 {
		row("held", fmt.Sprintf("and %d more", more))
	}
	for _, ref := range r.Refs {
		row("git", undo.DescribeRef(ref))
	}
	for _, note := range r.GitNotes {
		row("git", note)
	}
	for _, s := range r.Signatures {
		row("signed", s.Kind+" "+strconv.Quote(s.Title)+" with "+s.Key)
	}
	if !r.ChangesRecorded && r.Status != "running" {
		row("changed", "there may be more, which was not recorded")
	}
	return rows
}

// isReview reports whether a run is the record of a `cordon review`, which has no backend. Neither has a command that
// did not start, but its status is higher.
func isReview(r runlog.Summary) bool {
	hasRun := r.ExitCode != nil && *r.ExitCode <= 1
	return hasRun && r.Backend == "" && len(r.Command) > 1 && r.Command[0] == "cordon" && r.Command[1] == "review"
}

// sumByHost sums the connections that differ only in their time and size.
func sumByHost(connections []journal.Connection) (sums []journal.Connection) {
	indexOf := map[journal.Connection]int{}
	for _, c := range connections {
		key := journal.Connection{Host: c.Host, Port: c.Port, Verdict: c.Verdict, Inbound: c.Inbound}
		if _, found := indexOf[key]; !found {
			indexOf[key] = len(sums)
			sums = append(sums, key)
		}
		sum := &sums[indexOf[key]]
		sum.Count += c.Count
		sum.Sent += c.Sent
		sum.Received += c.Received
	}
	return sums
}

func describeConnections(c journal.Connection) string {
	text := c.Host
	port := strconv.Itoa(int(c.Port))
	if c.Inbound {
		text = "published port " + port
	} else if c.Port != 0 {
		text = net.JoinHostPort(c.Host, port)
	}
	text += " " + c.Verdict
	if c.Count > 1 {
		text += fmt.Sprintf(" %d times", c.Count)
	}
	if c.Sent+c.Received > 0 {
		text += fmt.Sprintf(", %d bytes sent, %d received", c.Sent, c.Received)
	}
	return text
}
