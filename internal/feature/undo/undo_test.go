package undo

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/runlog"
	"github.com/cordon/cordon/internal/test/testenv"
)

func parse(data []byte) *changeLog {
	c := newChangeLog(journal.Run{})
	journal.EachLine(data, c.apply)
	return c
}

func format(c *changeLog) (lines []string) {
	c.eachLine(func(l line) { lines = append(lines, journal.FormatLine(l.head, l.text)) })
	return lines
}

// checkLogReadsBack checks that rewriting a log does not change its meaning.
func checkLogReadsBack(t interface{ Fatalf(string, ...any) }, data []byte) {
	first := format(parse(data))
	second := format(parse([]byte(strings.Join(first, ""))))
	if !slices.Equal(slices.Sorted(slices.Values(first)), slices.Sorted(slices.Values(second))) {
		t.Fatalf("%q became %q", first, second)
	}
}

func TestLogReadsBack(t *testing.T) {
	head := rapid.SampledFrom([]string{
		"before 100644 1 2 3 1 4 5 :1", "before 0 0 0 0 0 :", "after 100755 -6 2 3 1 4 5 :abc", "after x", "again",
		"drop", "result 7", "restoring",
		"folder", "folder lost", "rewritten", "object 9", "root", "skip", "sealed",
	})
	testenv.Check(t, func(t *rapid.T) {
		log := journal.FormatLine("repo abc", "/r")
		for range rapid.IntRange(0, 20).Draw(t, "lines") {
			if rapid.Bool().Draw(t, "is a ref") {
				log += journal.FormatLine(rapid.SampledFrom([]string{"was", "now"}).Draw(t, "word"),
					rapid.StringMatching("/r\x00[ab]\x00[12]?").Draw(t, "ref"))
			} else {
				log += journal.FormatLine(head.Draw(t, "head"), rapid.SampledFrom([]string{"/a", "/b \"\n\xff"}).Draw(t,
					"path"))
			}
		}
		checkLogReadsBack(t, []byte(log))
	})
}

func FuzzChanges(f *testing.F) {
	f.Add(
		[]byte(
			"before 100644 1 2 3 1 :1 \"/a\"\nafter 0 0 0 0 0 0 0 : \"/a\"\nrepo  \"/r\"\nnow \"/r\\x00HEAD\\x00x\""))
	f.Fuzz(func(t *testing.T, data []byte) { checkLogReadsBack(t, data) })
}

func undoRun(recordsDir, id string) (Outcome, error) {
	set, err := OpenRun(journal.Run{RecordsDir: recordsDir, ID: id}, nil, ToUndo)
	if err != nil {
		return Outcome{}, err
	}
	defer set.Close()
	return set.Undo()
}

const undoableRecord = `{"id":"1","workspace":"/ws","undoable":true}` + "\n"

// These lines are as version 1 stored them. They must always open.
func TestVersionOne(t *testing.T) {
	const digestOfNew = "cf19467a9f04eebe4e7c657b33cd1c1f00a62f0a38746694a442cbf5f34ff460"
	for name, end := range map[string]string{"sealed": "\nafter 100755 6 1 2 1 :" + digestOfNew + " PATH\nsealed \"\"",
		"killed": ""} {
		file := testenv.Tree(t, map[string]string{"file": "new\n"}) + "/file"
		recordsDir := testenv.Tree(t, map[string]string{
			"1.json": undoableRecord, "1/saved/1": "old\n",
			"1/changes": strings.ReplaceAll("\nbefore 100600 5 1 2 1 :1 PATH"+end, "PATH", fmt.Sprintf("%q", file)),
		})
		_ = os.Chmod(file, 0o755)
		_ = os.Chtimes(recordsDir+"/1/changes", time.Time{}, time.Now())
		outcome, err := undoRun(recordsDir, "1")
		if data, _ := os.ReadFile(file); string(data) != "old\n" || hostfs.Lstat(file).Mode != 0o100600 {
			t.Errorf("%s: the file holds %q: %v, %v", name, data, outcome, err)
		}
	}
}

func TestALogThatCannotBeReadIsNotTakenAsUndone(t *testing.T) {
	for name, text := range map[string]string{"1/changes/": "", "1/changes": "\nversion \"3\""} {
		recordsDir := testenv.Tree(t, map[string]string{"1.json": undoableRecord, name: text})
		if _, err := undoRun(recordsDir, "1"); err == nil ||
			runlog.IsUndone(journal.Run{RecordsDir: recordsDir, ID: "1"}) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestRoomIsMade(t *testing.T) {
	const day = 24 * time.Hour
	for name, test := range map[string]struct {
		limits
		kept string
	}{
		"all fits, however old":           {limits{room: 30}, "1 2 3 4"},
		"only as much goes as must":       {limits{room: 20}, "2 3 4"},
		"young runs stay on a roomy disk": {limits{room: 1}, "3 4"},
		"the latest stays on a full one":  {limits{room: 1, isShort: true}, "4"},
	} {
		recordsDir := t.TempDir()
		var candidates []candidate
		for i, age := range []time.Duration{100 * day, 8 * day, day, 0} {
			run := journal.Run{RecordsDir: recordsDir, ID: fmt.Sprint(i + 1)}
			_ = os.MkdirAll(run.Aside(), 0o700)
			candidates = append(candidates, candidate{run, 10, age})
		}
		messages := evict(candidates, test.limits)
		var kept []string
		for _, run := range journal.RunsWithFiles(recordsDir) {
			kept = append(kept, run.ID)
		}
		if got := strings.Join(distinct(kept), " "); got != test.kept || len(messages) != len(candidates)-len(kept) {
			t.Errorf("%s: kept %s, and said %q", name, got, messages)
		}
	}
}
