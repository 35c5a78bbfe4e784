package main

import (
	"slices"
	"strings"
)

type verdict int

const (
	same verdict = iota
	explained
	silent
	unstable
	failsPlainly
	verdicts
)

func (v verdict) String() string {
	return [verdicts]string{
		"same", "differs, and Cordon said why", "differs in silence", "unstable", "fails plainly",
	}[v]
}

// finding is a job's verdict, with the lines that show why.
type finding struct {
	verdict verdict
	details []string
}

func needsSecondPlainRun(inside, plain *outcome) bool {
	return plain.status == succeeded && len(differences(inside, plain)) > 0
}

// judge compares the run under Cordon with two plain runs, which are one and the same if no second was needed.
func judge(inside, plain, again *outcome) *finding {
	if plain.status != succeeded {
		return &finding{failsPlainly, append([]string{plain.status}, plain.tail()...)}
	}
	differing := differences(inside, plain)
	if len(differing) == 0 {
		return &finding{same, inside.said}
	}
	// Noise in one place must not excuse a difference in another.
	noisy := map[string]bool{}
	for _, topic := range differences(plain, again) {
		noisy[topic] = true
	}
	steady := slices.DeleteFunc(slices.Clone(differing), func(topic string) bool { return noisy[topic] })
	if len(steady) == 0 {
		return &finding{unstable, describe(differing, plain, again, "again")}
	}
	details := slices.Concat(inside.said, describe(steady, plain, inside, "inside"))
	if slices.ContainsFunc(inside.said, explains) {
		return &finding{explained, details}
	}
	return &finding{silent, details}
}

// advice lists the lines that Cordon prints about a job that it has not hindered.
var advice = []string{"cordon: warning: check these changed files", "cordon: warning: undo "}

func explains(line string) bool {
	return !slices.ContainsFunc(advice, func(start string) bool { return strings.HasPrefix(line, start) })
}
