package transfer

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

// newLiveSite has no hidden file, so that the two trees can be compared.
func newLiveSite(t testing.TB, before string) *site {
	s := newSite(t, before)
	s.mounts = s.mounts[:3]
	s.when = WhileRunning
	s.send()
	return s
}

func (s *site) difference() string {
	if near, far := describe(s.ws), describe(s.base+s.ws); near != far {
		return "the host has\n" + near + "and the sandbox\n" + far
	}
	return ""
}

func TestOnlyChangesTravelAgain(t *testing.T) {
	s := newLiveSite(t, mixedTree+"; echo untouched > still; echo 1 > quick")
	s.check(s.bringBack(s.change("echo returned > back")))
	s.onHost(mixedWork + "; touch -r quick .then; echo 2 > quick; touch -r .then quick")
	if stream := string(s.sendAgain()); strings.Contains(stream, "untouched") || strings.Contains(stream, "returned") ||
		s.difference() != "" {
		t.Errorf("sent %q\n%s", stream, s.difference())
	}
	if stream := s.change("true"); !bytes.Equal(stream, forge()) {
		t.Errorf("what the host sent comes back: %q", stream)
	}
}

func TestWhatIsRefusedIsUndoneAtTheFarEnd(t *testing.T) {
	s := newLiveSite(t, "echo old > .envrc")
	stream := s.change("echo new > .envrc; echo x > .mcp.json; echo theirs > file")
	s.onHost("echo ours > file")
	s.check(s.bringBack(stream))
	s.sendAgain()
	if s.difference() != "" || !s.holds("grep old .envrc && grep ours file && test ! -e .mcp.json") {
		t.Error(s.difference(), s.said)
	}
}

func TestAChangeAtTheFarEndIsNeverReplacedUnseen(t *testing.T) {
	s := newLiveSite(t, "mkdir out; echo old > out/old; echo old > edited")
	testenv.Shell(t, s.base+s.ws, "echo theirs | tee file both out/new > edited")
	s.onHost("echo ours | tee file > both; rm -r out edited")
	s.sendAgain()
	s.check(s.bringBack(s.change("true")))
	s.sendAgain()
	if !s.holds("grep ours file && grep ours both && grep theirs out/new && grep theirs edited && test ! -e out/old") ||
		s.difference() != "" ||
		!s.holds("test $(grep -r theirs "+s.run.Aside()+" | wc -l) = 2") {
		t.Error(s.said, s.difference())
	}
}

func TestTheHostsOwnChangesAreNotUndone(t *testing.T) {
	s := newLiveSite(t, "mkdir out")
	s.check(s.bringBack(s.change("echo x > a; ln a b; sleep 0.03")))
	testenv.Shell(t, s.base+s.ws, "rmdir out")
	s.onHost("rm a b; echo x > out/new")
	s.sendAgain()
	s.check(s.bringBack(s.change("true")))
	if !s.holds("test ! -e a -a ! -e b -a -s out/new") {
		t.Error(s.said, describe(s.ws))
	}
}

func TestThePlanIsCheckedBeforeANewFileTravels(t *testing.T) {
	s := newLiveSite(t, "mkdir later")
	time.Sleep(3 * longestTick)
	s.original.Recheck = func() error {
		if s.holds("test -e later/key") {
			return os.ErrInvalid
		}
		s.onHost("echo too-new > later/key") // just after the first answer
		return nil
	}
	var stream bytes.Buffer
	if err := s.original.Send(&stream, s.run.RecordsDir); !errors.Is(err, os.ErrInvalid) ||
		strings.Contains(stream.String(), "too-new") {
		t.Error(err)
	}
}

func TestGitIsNotDisturbedAsItRuns(t *testing.T) {
	s := newLiveSite(t, repository)
	s.check(s.bringBack(s.change("git status; : > .git/index.lock")))
	if stream := s.sendAgain(); bytes.Contains(stream, []byte("index")) ||
		!s.holds("test ! -e .git/index.lock -a -e "+s.base+s.ws+"/.git/index.lock") {
		t.Errorf("sent %q", stream)
	}
}

func TestARepeatSendsNothingNew(t *testing.T) {
	s := newLiveSite(t, "echo plain > edited; echo untouched > still")
	s.onHost("echo later > edited; echo later > .env; mkdir new; echo later > new/key")
	seed, err := Repeat(PlacesOf(s.mounts), s.original.Manifest())
	s.check(err)
	s.original, s.base = seed, s.root+"/seeded"
	s.copy = NewCopy(PlacesOf(s.mounts), func(name string) string { return s.base + name })
	if stream := string(s.sendAgain()); strings.Contains(stream, "later") || !strings.Contains(stream, "untouched") {
		t.Errorf("sent %q", stream)
	}
	s.original, err = Measure(s.mounts, s.rules)
	s.check(err)
	s.check(s.original.Assume(bytes.NewReader(seed.Manifest())))
	if stream := string(s.sendAgain()); strings.Contains(stream, "untouched") || s.difference() != "" {
		t.Errorf("sent %q\n%s", stream, s.difference())
	}
	s.check(s.bringBack(s.change("echo more >> still")))
	if !s.holds("grep more still") {
		t.Error(s.said)
	}
}

func TestBothEndsComeToAgree(t *testing.T) {
	name := rapid.SampledFrom([]string{"a", "b", "a/a", "a/b", "b/a"})
	edit := rapid.Custom(func(t *rapid.T) string {
		act := rapid.SampledFrom([]string{
			"echo 1 > $1", "echo 2 > $1", "rm -rf $1", "rm -f $1; mkdir -p $1", "chmod 700 $1", "mv $1 $2",
			"rm -rf $1; ln -s nowhere/x $1",
		})
		return "set -- " + name.Draw(t, "first") + " " + name.Draw(t, "second") + "; (" + act.Draw(t,
			"act") + ") 2>/dev/null || true\n"
	})
	script := rapid.Map(rapid.SliceOfN(edit, 1, 4), func(edits []string) string { return strings.Join(edits, "") })
	testenv.CheckSlowly(t, func(r *rapid.T) {
		s := newLiveSite(t, script.Draw(r, "before"))
		for range 2 {
			stream := s.change(script.Draw(r, "far"))
			s.onHost(script.Draw(r, "near"))
			s.check(s.bringBack(stream))
			s.sendAgain()
			if s.difference() != "" {
				r.Fatal(s.difference())
			}
		}
	})
}

// A command may write between the host's last look and its next change.
func TestNoLateEditIsLost(t *testing.T) {
	testenv.Slow(t)
	starts := []string{"", "echo old > a", "mkdir -p a/b; echo old | tee a/old > a/b/old"}
	edits := []string{"rm -rf a; echo $who > a", "test -d a || rm -f a; mkdir -p a/b; echo $who > a/b/new", "rm -rf a"}
	for _, start := range starts {
		for _, far := range edits {
			for _, near := range edits {
				s := newLiveSite(t, start)
				testenv.Shell(t, s.base+s.ws, "who=theirs; "+far)
				s.onHost("who=ours; " + near)
				s.sendAgain()
				s.check(s.bringBack(s.change("true")))
				s.sendAgain()
				isKept := func(edit, test string) bool { return !strings.Contains(edit, "$who") || s.holds(test) }
				if !isKept(far, "grep -qrs theirs . "+s.run.Aside()) || !isKept(near, "grep -r ours .") ||
					s.difference() != "" {
					t.Errorf("from %q, with %q there and %q here: %q\n%s", start, far, near, s.said, s.difference())
				}
			}
		}
	}
}
