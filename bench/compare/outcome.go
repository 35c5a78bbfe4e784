package main

import (
	"regexp"
	"slices"
	"strings"
)

// outcome is what one run of a job did.
type outcome struct {
	result
	facts map[string]string // by topic, such as "stdout" or "file go.mod"
	said  []string          // Cordon's own lines
}

// times are the only noise that is known for every job: durations, and the time of day.
var times = regexp.MustCompile(`\b(\d+m ?)?\d+(\.\d+)? ?(ns|µs|ms|s|secs?|seconds?)\b|` +
	`(\b\d{4}-\d\d-\d\d[T ]|\b)\d\d:\d\d:\d\d(\.\d+)?(Z|\b)`)

// cordonLine may follow a line that the job left unfinished. Its prefix must then be one that no path ends in.
var cordonLine = regexp.MustCompile(`(?m)(^cordon|cordon: (blocked|warning)): .*\n`)

// observe gathers the facts of a run that has just ended.
func observe(w *workspace, j *job, r result) (*outcome, error) {
	o := &outcome{result: r, said: cordonLine.FindAllString(r.stderr, -1)}
	stderr := cordonLine.ReplaceAllString(r.stderr, "")
	o.facts = map[string]string{"status": r.status, "stdout": j.normalise(r.stdout), "stderr": j.normalise(stderr)}
	// Git goes first, as the scan may open up locked files.
	for topic, args := range gitViews {
		text, err := git(w.path, args...)
		if err != nil {
			text = err.Error()
		}
		o.facts[topic] = text
	}
	tree, err := w.scan()
	for name, e := range tree {
		if coveredByGitViews(name) {
			continue
		}
		// The two are apart, so that a file with unstable content still shows a wrong mode.
		o.facts["mode of "+name] = e.mode.String()
		if !e.mode.IsDir() && !j.isVolatile(name) {
			o.facts["file "+name] = e.content
		}
	}
	return o, err
}

// normalise takes the noise out of a stream.
func (j *job) normalise(text string) string {
	for _, pattern := range j.noise {
		text = pattern.ReplaceAllString(text, "")
	}
	text = times.ReplaceAllString(text, "TIME")
	if j.Unordered {
		text = strings.Join(slices.Sorted(strings.SplitSeq(text, "\n")), "\n")
	}
	return text
}

// differences returns the topics on which two outcomes disagree.
func differences(a, b *outcome) (topics []string) {
	for topic, fact := range a.facts {
		if other, ok := b.facts[topic]; !ok || other != fact {
			topics = append(topics, topic)
		}
	}
	for topic := range b.facts {
		if _, ok := a.facts[topic]; !ok {
			topics = append(topics, topic)
		}
	}
	// This order puts the status and the streams before the files, which may be thousands.
	slices.Sort(topics)
	slices.SortStableFunc(topics, func(x, y string) int { return rank(x) - rank(y) })
	return topics
}

func rank(topic string) int {
	switch kind, _, _ := strings.Cut(topic, " "); kind {
	case "file", "mode":
		return 2
	case "git":
		return 1
	}
	return 0
}
