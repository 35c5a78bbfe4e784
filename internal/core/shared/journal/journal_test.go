package journal

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestRedaction(t *testing.T) {
	environ := []string{"MY_API_KEY=from-the-host", "EDITOR=emacsclient", "SSH_KEY=/a/path"}
	r := NewRedactor([]string{"handed-value", "1"}, environ)
	// In the second text of each pair, # stands for a redacted secret.
	for _, pair := range [][2]string{
		{
			"echo handed-value from-the-host emacsclient /a/path 1",
			"echo # # emacsclient /a/path 1",
		},
		{
			`curl -H "Authorization: Bearer abc" -u me:pw x`,
			`curl -H "Authorization: Bearer #" -u # x`,
		},
		{
			`curl -H 'Authorization: token abc' -H 'x-api-key: k'`,
			`curl -H 'Authorization: #' -H 'x-api-key: #'`,
		},
		{
			"psql postgres://me:p@w@a.test/db?password=x&a=b",
			"psql postgres://#@a.test/db?password=#&a=b",
		},
		{
			`DB_PASSWORD='two words' make --token=abc --secret abc`,
			`DB_PASSWORD='#' make --token=# --secret #`,
		},
		{
			`{"api_key": "abc"} ghp_0123456789abcdef`,
			`{"api_key": "#"} #`,
		},
		{
			`curl -d "{\"password\":\"abc\"}" -ume:pw -H "Cookie: a=b; c=d"`,
			`curl -d "{\"password\":\"#\"}" -u# -H "Cookie: #"`,
		},
		{
			"psql postgres://u:p/w@h/db https://a.test:8/x@y DB_PWD=abc",
			"psql postgres://#@h/db https://a.test:8/x@y DB_PWD=#",
		},
		{
			"aws configure set aws_secret_access_key abc; npm config set _authToken abc",
			"aws configure set aws_secret_access_key #; npm config set _authToken #",
		},
		{
			"mkdir -p a; mysql -pabc; docker login -p abc",
			"mkdir -p a; mysql -p#; docker login -p #",
		},
		{
			"git commit -m 'rotate the token now' src/secret/a.go",
			"git commit -m 'rotate the token now' src/secret/a.go",
		},
	} {
		text, want := pair[0], pair[1]
		if got := r.Text(text); got != strings.ReplaceAll(want, "#", redacted) {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
	got := r.Command([]string{"tool", "--password", "two words", "file"})
	if !slices.Equal(got, []string{"tool", "--password", redacted, "file"}) {
		t.Errorf("got %q", got)
	}
}

func checkNoSecretSurvives(t interface{ Fatalf(string, ...any) }, before, after string) {
	const secret = "s3cr3t-VALUE"
	if got := NewRedactor([]string{secret}, nil).Text(before + secret + after); strings.Contains(got, secret) {
		t.Fatalf("got %q", got)
	}
}

func TestNoKnownSecretSurvives(t *testing.T) {
	piece := rapid.SampledFrom([]string{"token", "Bearer", "-u", "=", ":", "://", "@", " ", "'", "\x00", "a"})
	text := rapid.Map(rapid.SliceOf(piece), func(parts []string) string { return strings.Join(parts, "") })
	testenv.Check(t, func(t *rapid.T) { checkNoSecretSurvives(t, text.Draw(t, "before"), text.Draw(t, "after")) })
}

func FuzzRedact(f *testing.F) {
	f.Add("a://u:", "@h token=")
	f.Fuzz(func(t *testing.T, before, after string) { checkNoSecretSurvives(t, before, after) })
}

func TestCutLinesHarmNoOthers(t *testing.T) {
	name := t.TempDir() + "/lines"
	testenv.Check(t, func(t *rapid.T) {
		_ = os.Remove(name)
		file, err := OpenLines(name)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		var got, want []string
		anyText := rapid.SliceOf(rapid.SampledFrom([]byte("a \"\\\n\xff")))
		for _, text := range rapid.SliceOfN(anyText, 0, 5).Draw(t, "texts") {
			start := hostfs.Lstat(name).Size
			_ = appendLine(file, "head", string(text))
			if rapid.Bool().Draw(t, "cut") {
				_ = file.Truncate(rapid.Int64Range(start, hostfs.Lstat(name).Size-1).Draw(t, "at"))
			} else {
				want = append(want, "head"+string(text))
			}
		}
		data, _ := os.ReadFile(name)
		EachLine(data, func(head, text string) { got = append(got, head+text) })
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestRecordsAreBounded(t *testing.T) {
	state := t.TempDir()
	recordsDir := RecordsDir(state, "/ws")
	long := slices.Repeat([]string{strings.Repeat("x", 10_000)}, 500)
	live, err := Begin(recordsDir, Record{Command: long}, NewRedactor(nil, nil))
	if err != nil {
		t.Fatal(err)
	}
	old := Run{recordsDir, time.Now().Add(-maxAge-time.Hour).UTC().Format(idTime) + "-000000"}
	for i := range maxRuns + 10 {
		run := Run{recordsDir, fmt.Sprintf("%s-%06d", time.Now().Add(time.Hour).UTC().Format(idTime), i)}
		_ = os.WriteFile(run.RecordFile(), nil, 0o600)
	}
	other := Run{RecordsDir(state, "/other"), old.ID}
	_ = os.MkdirAll(other.RecordsDir, 0o700)
	_ = os.WriteFile(other.RecordFile(), nil, 0o600)
	// Age alone drops no run that has saved something.
	_ = os.Mkdir(old.Dir(), 0o700)
	_ = os.WriteFile(old.RecordFile(), nil, 0o600)
	live.Tidy()
	runs := Runs(RecordsDirs(state)...)
	keptBoth := slices.Contains(runs, live.Run) && slices.Contains(runs, old)
	if len(runs) != maxRuns+2 || !keptBoth || len(RecordsDirs(state)) != 1 {
		t.Errorf("%d runs are left, in %d workspaces", len(runs), len(RecordsDirs(state)))
	}
	if err := live.End(Record{Changed: long}); err != nil {
		t.Fatal(err)
	}
	record, _ := live.Record()
	if record.ChangedCount != len(long) || hostfs.Lstat(live.RecordFile()).Size > 3*maxListBytes {
		t.Errorf("the record counts %d, in %d bytes", record.ChangedCount, hostfs.Lstat(live.RecordFile()).Size)
	}
}

// These files are as format 1 stored them. They must always open.
func TestFormatOne(t *testing.T) {
	recordsDir := testenv.Tree(t, map[string]string{
		"R.json": `{"id":"R","workspace":"/ws","command":["a"],"started":"2026-01-02T03:04:05Z","undoable":true}` +
			"\n" + `{"ended":"2026-01-02T03:04:06Z","exit_code":3,"backend":"native",` +
			`"blocked":[{"category":"c","what":"w","hint":"h"}],"changed":["file"],"changed_count":1}` + "\n",
		"pending/R": "\nhold \"/a\"\nmoved \"/a\\x00/b\"" +
			"\nrule \"denied\\x00/c\\x00*\\x00why\"\nkeep \"/d\"\nsweep \"\"",
		"memory": "\nmade \"1@2.3\"",
	})
	run := Runs(recordsDir)[0]
	record, err := run.Record()
	if err != nil || record.ExitCode != 3 || record.Command[0] != "a" || record.Blocked[0].Hint != "h" ||
		!record.Undoable {
		t.Errorf("got %+v, %v", record, err)
	}
	want := Pending{
		Held:  []string{"/a"},
		Moved: map[string]string{"/a": "/b"},
		Sweep: true,
		Rules: []link.Rule{{Kind: link.Denied, Path: "/c", Glob: "*", Text: "why"}},
		Kept:  []string{"/d"},
	}
	if got, _ := run.Pending(); fmt.Sprint(got) != fmt.Sprint(want) || !NewMemory(recordsDir).Has("made 1@2.3") {
		t.Errorf("got %v", got)
	}
}

func TestARunShowsAsFarAsItGot(t *testing.T) {
	live, err := Begin(t.TempDir(), Record{Command: []string{"x"}}, NewRedactor([]string{"s3cr3t-VALUE"}, nil))
	if err != nil {
		t.Fatal(err)
	}
	for range 10_000 {
		live.NoteConnection(Connection{Host: "s3cr3t-VALUE.test", Port: 80})
	}
	block := Block{Category: "write", What: "s3cr3t-VALUE"}
	live.NoteBlock(block)
	going, err := live.Record()
	isRunning := live.IsLive() && going.Ended.IsZero()
	hasSecret := strings.Contains(fmt.Sprint(going), "s3cr3t")
	if err != nil || !isRunning || len(going.Blocked) != 1 || len(going.Connections) == 0 || hasSecret {
		t.Fatalf("%.500s, %v", fmt.Sprint(going), err)
	}
	if size := hostfs.Lstat(live.RecordFile()).Size; size > 2*maxEventBytes {
		t.Errorf("the record has %d bytes", size)
	}
	if err := live.End(Record{Blocked: []Block{block}}); err != nil {
		t.Fatal(err)
	}
	ended, _ := live.Record()
	if ended.Ended.IsZero() || len(ended.Connections) != 0 || !slices.Equal(ended.Blocked, going.Blocked) {
		t.Errorf("%+v", ended)
	}
}
