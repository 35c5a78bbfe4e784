package policy

import (
	"fmt"
	"strings"
)

func unknownKey(name string, known []string) error {
	if likely := closest(name, known); likely != "" {
		return fmt.Errorf("unknown key %.80q; did you mean %q?", name, likely)
	}
	return fmt.Errorf("unknown key %.80q; docs/configuration.md lists the keys", name)
}

func notOneOf(text string, choices []string) error {
	return fmt.Errorf("%.80q is not one of %s", text, strings.Join(choices, ", "))
}

// closest returns the known key that name most likely stands for, or "". It
// also finds a key that is spelled right but put in the wrong table.
func closest(name string, known []string) string {
	if len(name) > 80 {
		return ""
	}
	fold := strings.NewReplacer("_", "", "-", "")
	leaf := func(key string) string { return key[strings.LastIndexByte(key, '.')+1:] }
	name = fold.Replace(strings.ToLower(name))
	best, bestScore := "", 0
	for _, key := range known {
		folded := fold.Replace(strings.ToLower(key))
		got, want := leaf(name), leaf(folded)
		distance := editDistance(got, want)
		if len(got) > 2 && (strings.HasPrefix(got, want) || strings.HasPrefix(want, got)) {
			distance = min(distance, 2)
		}
		if distance > max(2, len(want)/3) || distance >= len(want) {
			continue
		}
		tables := editDistance(strings.TrimSuffix(name, got), strings.TrimSuffix(folded, want))
		if score := 2*distance + min(tables, 3); best == "" || score < bestScore {
			best, bestScore = key, score
		}
	}
	return best
}

// editDistance returns the Levenshtein distance.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			above := row[j+1]
			row[j+1] = min(diagonal, row[j]+1, above+1)
			diagonal = above
		}
	}
	return row[len(b)]
}
