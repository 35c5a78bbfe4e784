package resume

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

var someResume = Spec{Args: []string{"--resume={session}"}, Named: []string{"resume"}, Latest: []string{"--last"}}

func TestWhichWorktreeIsResumed(t *testing.T) {
	const older, newer = "/trees/20270101-aaaa", "/trees/20270102-bbbb"
	rows := "ses_4\x00x\x00" + older + strings.Repeat("\x00", 300) + "ses_5\x00/ws"
	home := testenv.Tree(t, map[string]string{
		"s/-trees-20270101-aaaa/id-in-path-1.jsonl": `{"title": "named"}`,
		"s/day/id-by-cwd-2.jsonl":                   `{"cwd":"/ws"} {"cwd":"` + newer + `/sub"} {"cwd":"/tmp"}`,
		"s/day/id-at-home-3.jsonl":                  `{"cwd":"/ws", "text":"{\"cwd\":\"` + older + `\"}"}`,
		"all.db":                                    rows,
	})
	testenv.Shell(t, home, "touch -t 202001010000 s/*/* all.db; touch s/*/*-2.jsonl; ln -s day s/link")
	for _, c := range []struct {
		glob, args         string
		unasked, whenAsked string
	}{
		{"s/*/*", "--resume id-in-path-1", older, older},
		{"s/*/*", "--resume=id-by-cwd-2", newer, newer},
		{"s/*/*", "exec resume -m m id-in-path-1 go", older, older},
		{"s/*/*", "--resume named", older, older},
		{"s/*/*", "--resume id-at-home-3", "", ""},
		{"s/*/*", "--resume", "", newer},
		{"s/*/*", "resume --last named", newer, newer},
		{"s/*/*-1.*", "--last", older, older},
		{"s/*/*-3.*", "--last", "", newer},
		{"*.db", "--resume ses_4", older, older},
		{"*.db", "--resume ses_5", "", ""},
		{"*.db", "--last", "", newer}, // it has changed since the last worktree's run
	} {
		finder := sessionFinder{
			home: home, workspace: "/ws", worktrees: []Worktree{{newer, 2}, {older, 1}},
			files: sessionFiles(home, []string{"~/" + c.glob}),
		}
		w := someResume.wishIn(strings.Fields(c.args))
		if unasked, asked := finder.worktreeOf(w, false), finder.worktreeOf(w, true); unasked != c.unasked ||
			asked != c.whenAsked {
			t.Errorf("%s in %s: got %q, and %q with --worktree", c.args, c.glob, unasked, asked)
		}
	}
}

func TestThePrintedArgumentsAreKnownToResume(t *testing.T) {
	for _, form := range [][]string{{"--continue"}, {"-r", "{session}"}, {"chat", "--id={session}"}} {
		if spec := (Spec{Args: form}); !spec.IsKnown() || !spec.IsAskedBy(Arguments(form, "s1")) {
			t.Errorf("%q does not resume", form)
		}
	}
}

func checkWish(t interface{ Errorf(string, ...any) }, args []string) {
	own := args[:slices.Index(append(slices.Clone(args), "--"), "--")]
	asks := func(arg string) bool {
		flag, _, _ := strings.Cut(arg, "=")
		return arg == "--last" || flag == "--resume" || flag == "resume"
	}
	if w := someResume.wishIn(args); w.isResume != slices.ContainsFunc(own, asks) {
		t.Errorf("%q: %+v", args, w)
	}
}

func TestOnlyTheAgentsOwnWordsResume(t *testing.T) {
	word := rapid.SampledFrom([]string{"--", "--resume", "--resume=", "--last", "--last=1", "resume it", "-p", ""})
	rapid.Check(t, func(t *rapid.T) { checkWish(t, rapid.SliceOf(word).Draw(t, "args")) })
}

func FuzzWish(f *testing.F) {
	f.Add("exec resume -- --last")
	f.Fuzz(func(t *testing.T, args string) { checkWish(t, strings.Split(args, " ")) })
}
