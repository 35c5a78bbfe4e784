// Package verdicts holds two tables, and runs them against each part of Cordon that must agree with them.
//
// writes.txt says what becomes of a write under each mechanism that judges one; see Run. reach.txt says what a
// command can reach according to each user of the mount plan; see RunReach. Only tests import this package.
package verdicts

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

// row is one line of a table, with the settings of its block.
type row struct {
	line int
	// answers has one character for each column.
	answers  string
	question string
	// reason names why the answers differ.
	reason string
	policy []string
	before string
}

const notApplicable = '-'

func (r row) name() string {
	name := strings.Join(slices.Concat([]string{strconv.Itoa(r.line)}, r.policy, []string{r.question}), " ")
	return strings.ReplaceAll(name, "/", "|")
}

func (r row) differs() bool {
	asked := strings.ReplaceAll(r.answers, string(notApplicable), "")
	if !strings.Contains(asked, "w") {
		asked = strings.TrimSuffix(asked, string(notWritable))
	}
	return strings.Trim(asked, asked[:1]) != ""
}

// parse fails the test if a row's answers differ and no reason is given, or the other way round.
func parse(t *testing.T, table string) (rows []row) {
	t.Helper()
	var block row
	reasons := map[string]bool{}
	for i, line := range strings.Split(table, "\n") {
		first, rest, _ := strings.Cut(line, " ")
		rest = strings.TrimSpace(rest)
		switch {
		case strings.HasPrefix(line, "#"), strings.HasPrefix(line, " "):
		case first == "":
			block = row{}
		case first == "policy":
			block.policy = strings.Fields(rest)
		case first == "before":
			block.before = rest
		case first == "reason":
			name, _, _ := strings.Cut(rest, ":")
			reasons[name] = true
		default:
			question, reason, _ := strings.Cut(rest, " # ")
			rows = append(rows, row{i + 1, first, strings.TrimSpace(question), reason, block.policy, block.before})
		}
	}
	for _, r := range rows {
		if r.differs() != (r.reason != "") {
			t.Errorf("%s: a row has a reason if, and only if, its answers differ", r.name())
		}
		for reason := range strings.FieldsSeq(r.reason) {
			if !reasons[reason] {
				t.Errorf("%s: the table does not explain %q", r.name(), reason)
			}
		}
	}
	return rows
}
