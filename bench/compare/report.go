package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

const (
	targetPercent = 95
	maxTopics     = 12
	maxLines      = 8
)

// tally counts the jobs by verdict.
type tally [verdicts]int

func (t *tally) compared() int { return t[same] + t[explained] + t[silent] }

func (t *tally) meetsTarget() bool {
	return t[same] > 0 && t[silent] == 0 && 100*t[same] >= targetPercent*t.compared()
}

func (t *tally) print(out io.Writer) {
	fmt.Fprintln(out)
	for v, count := range t {
		fmt.Fprintf(out, "%4d %s\n", count, verdict(v))
	}
	if t.compared() == 0 {
		fmt.Fprintln(out, "no job could be compared")
		return
	}
	fmt.Fprintf(out, "%d of %d compared jobs match: %.1f%% (target: %d%%, and none in silence)\n",
		t[same], t.compared(), 100*float64(t[same])/float64(t.compared()), targetPercent)
}

func (f *finding) print(out io.Writer, name string, took time.Duration) {
	fmt.Fprintf(out, "%-40s %5.1fs  %s\n", name, took.Seconds(), f.verdict)
	for _, line := range f.details {
		fmt.Fprintln(out, "    "+escape(strings.TrimSuffix(line, "\n")))
	}
}

// escape keeps a job's output from acting on the terminal.
func escape(text string) string {
	quoted := strconv.Quote(text)
	return strings.NewReplacer(`\\`, `\`, `\"`, `"`).Replace(quoted[1 : len(quoted)-1])
}

// describe shows, for the first topics, the lines that only one of two outcomes has.
func describe(topics []string, plain, other *outcome, label string) (details []string) {
	for _, topic := range topics[:min(len(topics), maxTopics)] {
		ours, theirs := lines(plain.facts[topic]), lines(other.facts[topic])
		shown := append(onlyIn(ours, theirs, "plain"), onlyIn(theirs, ours, label)...)
		if len(shown) == 0 {
			shown = []string{"  the same lines in another order"}
		}
		details = append(details, topic)
		details = append(details, shown...)
	}
	if len(topics) > maxTopics {
		details = append(details, fmt.Sprintf("and %d more differences", len(topics)-maxTopics))
	}
	return details
}

func onlyIn(these, those []string, label string) (shown []string) {
	unmatched := map[string]int{}
	for _, line := range those {
		unmatched[line]++
	}
	for _, line := range these {
		unmatched[line]--
		if unmatched[line] < 0 {
			shown = append(shown, fmt.Sprintf("  %-7s %s", label+":", line))
		}
	}
	if len(shown) > maxLines {
		return append(shown[:maxLines], fmt.Sprintf("  and %d more lines", len(shown)-maxLines))
	}
	return shown
}
