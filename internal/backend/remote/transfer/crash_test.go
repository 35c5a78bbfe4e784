package transfer

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

// nextRun does what a run's start does, and reports whether a pending run is left.
func (s *site) nextRun() (isPending bool) {
	journal.EachAbandoned(s.run.RecordsDir, func(run journal.Run) {
		_, err := Resume(run, 0, s.hear)
		s.check(err)
		run.ClearPending()
	})
	_, isPending = s.run.Pending()
	return isPending
}

func (s *site) collect(script string) *Changes {
	s.send()
	changes, err := s.original.Collect(bytes.NewReader(s.change(script)), s.run, s.hear)
	s.check(err)
	return changes
}

func TestCrashBeforeTheIntentChangesNothing(t *testing.T) {
	s := newSite(t, mixedTree)
	before := s.everything()
	s.collect(mixedWork)
	if s.nextRun() || s.everything() != before || hostfs.Lstat(s.run.IncomingDir()).Mode != 0 {
		t.Error(s.everything())
	}
}

func TestCrashAtEachStepIsCompleted(t *testing.T) {
	testenv.Slow(t)
	const work = mixedWork +
		"; git init -q -b main --template= sub; mkdir -p .vscode sub/.git/hooks; echo x > .vscode/a; " +
		"echo x > sub/.git/hooks/update"
	whole := newSite(t, mixedTree)
	whole.roundTrip(work)
	for taken, isLast := 0, false; !isLast; taken++ {
		s := newSite(t, mixedTree)
		in, err := s.collect(work).commit()
		s.check(err)
		a, err := newApplier(s.run, in, s.hear)
		s.check(err)
		for i, step := range in.steps[:taken] {
			s.check(a.take(i, step))
		}
		if isLast = taken == len(in.steps); !isLast && in.steps[taken].to.exists() {
			_ = hostfs.With(in.steps[taken].path, true, func(entry hostfs.Entry) error {
				return create(a.temporary(entry), file("", "half").record, strings.NewReader("half"), a.buffer)
			})
		}
		s.check(a.spool.Close())
		s.run.ClearPending()
		if s.nextRun() || s.everything() != whole.everything() || s.heard("on the host") ||
			held.Open(s.run.RecordsDir).Get(s.ws+"/.vscode/a") == nil {
			t.Fatalf("after %d steps: %q\ngot\n%s\nwant\n%s", taken, s.said, s.everything(), whole.everything())
		}
	}
}

func TestEditAfterACrashIsNotOverwritten(t *testing.T) {
	s := newSite(t, "")
	_, err := s.collect("echo far > file; echo far > other").commit()
	s.check(err)
	s.onHost("echo host > file")
	if s.nextRun() || !s.holds("grep host file && grep far other && grep far "+s.run.Aside()+"/*/file") {
		t.Error(s.said)
	}
}

func TestResumingKeepsWhatWasPutAsideBefore(t *testing.T) {
	s := newLiveSite(t, "")
	s.check(s.bringBack(s.change("echo first > a.pem")))
	s.sendAgain()
	changes, err := s.original.Collect(bytes.NewReader(s.change("echo second > a.pem")), s.run, s.hear)
	s.check(err)
	_, err = changes.commit()
	s.check(err)
	if s.nextRun() || !s.holds("grep -r first "+s.run.Aside()+" && grep -r second "+s.run.Aside()) {
		t.Error(describe(s.run.Aside()))
	}
}

const formatOne = `cordon incoming 1
rule denied "/w" "**/*.pem" "remove that denial"
step 0 0000000000000000000000000000000000000000000000000000000000000000 ` +
	`100644 2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881 5 0 1 false true false "/w/a \xff"
`

func TestFormatOne(t *testing.T) {
	in, err := parseIntent([]byte(formatOne))
	if err != nil || in.rules[0].Kind != link.Denied || in.steps[0].path != "/w/a \xff" ||
		string(in.marshal()) != strings.Replace(formatOne, "true", "false", 1) {
		t.Errorf("%+v, %v", in, err)
	}
}

func TestIntentOfAnotherVersionIsLeftAlone(t *testing.T) {
	s := newSite(t, "")
	s.collect("echo far > file")
	s.check(os.WriteFile(s.run.IncomingDir()+"/"+intentFile, []byte("cordon incoming 2\n"), 0o600))
	_, err := Resume(s.run, 0, s.hear)
	s.run.ClearPending()
	if _, isPending := s.run.Pending(); err == nil || !isPending || errors.Is(err, os.ErrNotExist) {
		t.Error(err, isPending)
	}
}

func TestIntentKeepsAnyText(t *testing.T) {
	text := rapid.Map(rapid.SliceOf(rapid.Byte()), func(data []byte) string { return string(data) })
	testenv.Check(t, func(t *rapid.T) {
		name := "/a" + strings.NewReplacer("/", "", "\x00", "").Replace(text.Draw(t, "name"))
		to := state{
			unix.S_IFREG | rapid.Uint32Range(0, 0o777).Draw(t, "mode"), [32]byte{rapid.Byte().Draw(t, "digest")},
		}
		in := intent{
			[]link.Rule{
				{Kind: link.Denied, Path: text.Draw(t, "path"), Glob: text.Draw(t, "glob"), Text: text.Draw(t, "text")},
			},
			[]step{
				{
					path: name, to: to, modified: rapid.Int64().Draw(t, "time"), isContested: rapid.Bool().Draw(t,
						"contested"),
				},
			},
			[]string{"start 1"},
		}
		if again, err := parseIntent(in.marshal()); err != nil || !reflect.DeepEqual(in, again) {
			t.Fatalf("%+v, %v", again, err)
		}
	})
}

func FuzzParseIntent(f *testing.F) {
	f.Add([]byte(formatOne))
	f.Fuzz(func(t *testing.T, data []byte) {
		if in, err := parseIntent(data); err == nil {
			if again, err := parseIntent(in.marshal()); err != nil || !reflect.DeepEqual(in.steps, again.steps) {
				t.Fatalf("%+v, %v", again, err)
			}
		}
	})
}
