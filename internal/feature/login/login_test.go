package login

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/test/testenv"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sampleKind() *Kind {
	return &Kind{
		Provider: "p", File: "~/.agent/auth.json", At: "login",
		Token: "access", RefreshToken: "refresh", Expires: "expires", Keep: []string{"plan"},
		Refresh: Refresh{URL: "https://auth.test/token", Fields: map[string]string{"client_id": "{client|=ours}"}},
		Locks:   []string{"mkdir {file}.lock"}, WriteLocks: []string{"flock {folder}/write.lock"},
	}
}

const sampleFile = `{
	// a comment
	"z": 1.50, "login": {"refresh": "refresh-0", "access": "access-0", "expires": 1, "plan": "max", "hook": "run"}
}`

func finderIn(home string, kinds ...*Kind) *Finder {
	return &Finder{
		Kinds: kinds, Store: Store{Dir: home + "/state/logins/v1", Agent: "agent", Kinds: kinds}, Home: home,
		OnHost:    func(name string) string { return home + name[1:] },
		IsHostile: func(string) bool { return false },
	}
}

func find(t testing.TB, home string, k *Kind) *Login {
	t.Helper()
	check(t, k.Check())
	found, err := finderIn(home, k).ForProvider("p")
	if len(found) != 1 {
		t.Fatalf("found %d logins: %v", len(found), err)
	}
	return found[0]
}

func read(name string) string {
	text, _ := os.ReadFile(name)
	return string(text)
}

// issuer rotates its tokens, and refuses a second use.
type issuer struct {
	mu                 sync.Mutex
	requests, renewals int
	last               *http.Request
	// during runs before the answer.
	during func(http.ResponseWriter) (hasAnswered bool)
}

func (i *issuer) RoundTrip(r *http.Request) (*http.Response, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	w := httptest.NewRecorder()
	i.requests, i.last = i.requests+1, r
	sent := r.FormValue("refresh_token") + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	switch {
	case r.URL.Path == "/.well-known/oauth-protected-resource/mcp":
		fmt.Fprint(w, `{"authorization_servers": ["https://auth.test/tenant"]}`)
	case r.URL.String() == "https://auth.test/.well-known/oauth-authorization-server/tenant":
		fmt.Fprint(w, `{"token_endpoint": "https://auth.test/token"}`)
	case i.during != nil && i.during(w):
	case sent != fmt.Sprint("refresh-", i.renewals):
		http.Error(w, `{"error": "invalid_grant", "error_description": "`+sent+`"}`, http.StatusBadRequest)
	default:
		i.renewals++
		const answer = `{"access_token": "access-%d", "refresh_token": "refresh-%[1]d", "expires_in": 3600}`
		fmt.Fprintf(w, answer, i.renewals)
	}
	return w.Result(), nil
}

func wantToken(t *testing.T, l *Login, client Client, rejected, want string) {
	t.Helper()
	if got, err := l.Token(client, rejected); got != want || err != nil {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
}

func TestConcurrentRunsRefreshOnce(t *testing.T) {
	home := testenv.Tree(t, map[string]string{".agent/auth.json": sampleFile})
	server := &issuer{during: func(http.ResponseWriter) bool {
		if hostfs.Lstat(home+"/.agent/auth.json.lock").Mode == 0 {
			t.Error("the agent's lock is not held")
		}
		return false
	}}
	var runs sync.WaitGroup
	for _, l := range []*Login{find(t, home, sampleKind()), find(t, home, sampleKind()), find(t, home, sampleKind())} {
		for range 4 {
			runs.Go(func() { wantToken(t, l, server, "", "access-1") })
		}
	}
	runs.Wait()
	if server.requests != 1 || server.last.FormValue("client_id") != "ours" {
		t.Errorf("%d requests, the last with %v", server.requests, server.last.Form)
	}
	if hostfs.Lstat(home+"/.agent/auth.json.lock").Mode != 0 {
		t.Error("the agent's lock was left")
	}
}

func TestWriteBackKeepsTheRestAndTheLinks(t *testing.T) {
	for _, link := range []func(string, string) error{os.Symlink, os.Link} {
		home := testenv.Tree(t, map[string]string{".agent/": "", "dotfiles/auth.json": sampleFile})
		name := home + "/dotfiles/auth.json"
		check(t, errors.Join(os.Chmod(name, 0o640), link(name, home+"/.agent/auth.json")))
		l := find(t, home, sampleKind())
		wantToken(t, l, &issuer{}, "", "access-1")
		fields, err := l.load(true)
		check(t, err)
		want := strings.NewReplacer("-0", "-1", `s": 1,`, `s": `+textOf(fields, "expires")+",").Replace(sampleFile)
		if read(name) != want || read(home+"/.agent/auth.json") != want || hostfs.Lstat(name).Mode&0o777 != 0o640 {
			t.Errorf("mode %o, and the text %s", hostfs.Lstat(name).Mode, read(name))
		}
		if l.endsWithin(fields, 59*time.Minute) || !l.endsWithin(fields, 61*time.Minute) {
			t.Errorf("it ends at %s", fields["expires"])
		}
	}
}

var afterOwnRefresh = strings.NewReplacer("-0", "-1", `s": 1,`, `s": 9999999999999,`).Replace(sampleFile)

func TestWaitsForTheAgentsOwnRefresh(t *testing.T) {
	home := testenv.Tree(t, map[string]string{".agent/auth.json": sampleFile, ".agent/auth.json.lock/": ""})
	l, server := find(t, home, sampleKind()), &issuer{renewals: 1}
	var run sync.WaitGroup
	run.Go(func() { wantToken(t, l, server, "", "access-1") })
	for !hostfs.IsLocked(home + "/.agent") {
		time.Sleep(time.Millisecond)
	}
	check(t, os.WriteFile(home+"/.agent/auth.json", []byte(afterOwnRefresh), 0o600))
	check(t, os.Remove(home+"/.agent/auth.json.lock"))
	run.Wait()
	if server.requests != 0 {
		t.Error("a spent token was sent")
	}
}

func TestLosesARaceToAnAgentWithNoLock(t *testing.T) {
	home := testenv.Tree(t, map[string]string{".agent/auth.json": sampleFile})
	k := sampleKind()
	k.Locks = nil
	server := &issuer{renewals: 1, during: func(http.ResponseWriter) bool {
		return os.WriteFile(home+"/.agent/auth.json", []byte(afterOwnRefresh), 0o600) != nil
	}}
	wantToken(t, find(t, home, k), server, "", "access-1")
}

type stalling struct{}

func (stalling) RoundTrip(*http.Request) (*http.Response, error) {
	fmt.Println("stalled")
	_, err := io.ReadAll(os.Stdin)
	return nil, errors.Join(err, io.EOF)
}

func TestAKilledRunLeavesTheLoginUsable(t *testing.T) {
	if home := os.Getenv("CORDON_TEST_STALL_IN"); home != "" {
		_, _ = find(t, home, sampleKind()).Token(stalling{}, "")
		return
	}
	home := testenv.Tree(t, map[string]string{".agent/auth.json": sampleFile})
	run := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	run.Env = append(os.Environ(), "CORDON_TEST_STALL_IN="+home)
	_, inErr := run.StdinPipe()
	output, outErr := run.StdoutPipe()
	check(t, errors.Join(inErr, outErr, run.Start()))
	_, err := bufio.NewReader(output).ReadString('\n')
	check(t, errors.Join(err, run.Process.Kill()))
	_ = run.Wait()
	past := time.Now().Add(-2 * staleAfter)
	check(t, os.Chtimes(home+"/.agent/auth.json.lock", past, past))
	wantToken(t, find(t, home, sampleKind()), &issuer{}, "", "access-1")
}

func TestRejectionsCannotForceManyRefreshes(t *testing.T) {
	home := testenv.Tree(t, map[string]string{".agent/auth.json": afterOwnRefresh})
	l, server := find(t, home, sampleKind()), &issuer{renewals: 1}
	wantToken(t, l, server, "", "access-1")
	wantToken(t, l, server, "access-1", "access-2")
	l.tried = time.Now().Add(time.Hour) // however slow the machine
	wantToken(t, l, server, "access-2", "access-2")
	l.tried = time.Now().Add(-calm)
	wantToken(t, l, server, "access-2", "access-3")
}

func TestAnEndedLogin(t *testing.T) {
	home := testenv.Tree(t, map[string]string{".agent/auth.json": sampleFile})
	name := home + "/.agent/auth.json"
	l, server := find(t, home, sampleKind()), &issuer{renewals: 1}
	for range 2 {
		l.tried = time.Time{}
		_, err := l.Token(server, "")
		if !errors.Is(err, config.ErrLoggedOut) || strings.Contains(err.Error(), "refresh-0") || server.requests != 1 {
			t.Errorf("%v, after %d requests", err, server.requests)
		}
	}
	if read(name) != sampleFile {
		t.Error("the file was changed")
	}
	check(t, os.WriteFile(name, []byte(afterOwnRefresh), 0o600))
	wantToken(t, l, server, "", "access-1")
	for _, half := range []string{"", `{"login": {`} {
		check(t, os.WriteFile(name, []byte(half), 0o600))
		wantToken(t, l, server, "", "access-1")
	}
	check(t, os.Remove(name))
	if _, err := l.Token(server, ""); !errors.Is(err, config.ErrLoggedOut) {
		t.Errorf("after a logout: %v", err)
	}
}

func TestALogoutDuringARefreshStands(t *testing.T) {
	home := testenv.Tree(t, map[string]string{".agent/auth.json": sampleFile})
	name := home + "/.agent/auth.json"
	server := &issuer{during: func(http.ResponseWriter) bool { return os.Remove(name) != nil }}
	if _, err := find(t, home, sampleKind()).Token(server, ""); err == nil || read(name) != "" {
		t.Errorf("%v, and the file has %q", err, read(name))
	}
}

func TestARefreshThatCannotBeWrittenIsKept(t *testing.T) {
	home := testenv.Tree(t, map[string]string{".agent/auth.json": sampleFile, ".agent/write.lock/": ""})
	l, server := find(t, home, sampleKind()), &issuer{}
	wantToken(t, l, server, "", "access-1")
	wantToken(t, l, server, "", "access-1")
	if l.Close() == nil {
		t.Error("the loss was not reported")
	}
	check(t, errors.Join(os.Remove(home+"/.agent/write.lock"), l.Close()))
	if !strings.Contains(read(home+"/.agent/auth.json"), "refresh-1") || server.requests != 1 {
		t.Errorf("%d requests left %s", server.requests, read(home+"/.agent/auth.json"))
	}
}

func TestWaysToRefresh(t *testing.T) {
	newLogin := func(change func(*Kind)) *Login {
		k := sampleKind()
		change(k)
		return find(t, testenv.Tree(t, map[string]string{".agent/auth.json": sampleFile}), k)
	}
	server := &issuer{}
	wantToken(t, newLogin(func(k *Kind) { k.Refresh.Format = asBearer }), server, "", "access-1")
	if server.last.Method != http.MethodGet {
		t.Errorf("a bearer went by %s", server.last.Method)
	}

	// With no fields, only the agent knows its client.
	l := newLogin(func(k *Kind) { k.Refresh.Fields = nil })
	server = &issuer{}
	wantToken(t, l, server, "", "access-0")
	answer, err := l.Answer(server, map[string]string{"client_secret": "s", "scope": "more"})
	fields, _ := parse(answer)
	if err != nil || !l.IsToken(textOf(fields, "access_token")) || strings.Contains(string(answer), "-1\"") ||
		server.last.PostForm.Encode() != "client_secret=s&grant_type=refresh_token&refresh_token=refresh-0" {
		t.Errorf("%s (%v), for %v", answer, err, server.last.PostForm)
	}

	k := sampleKind()
	k.Server, k.At, k.Refresh.URL, k.Refresh.Issuer = "url", "*", "", "{url}"
	text := strings.Replace(sampleFile, `"plan"`, `"url": "https://mcp.test/mcp", "plan"`, 1)
	home := testenv.Tree(t, map[string]string{".agent/auth.json": text})
	found, err := finderIn(home, k).ForServers()
	check(t, err)
	wantToken(t, found[0], &issuer{}, "", "access-1")
	check(t, os.WriteFile(home+"/.agent/auth.json", []byte(strings.Replace(text, "mcp.test", "other.test", 1)), 0o600))
	if token, _ := found[0].Token(&issuer{}, ""); token != "" {
		t.Error("another server's token was given")
	}
}

func TestAFileThatASandboxCanWriteIsNoLogin(t *testing.T) {
	finder := finderIn(testenv.Tree(t, map[string]string{".agent/auth.json": sampleFile}), sampleKind())
	finder.IsHostile = func(string) bool { return true }
	if found, err := finder.ForProvider("p"); len(found) > 0 || err == nil {
		t.Errorf("%d logins, and %v", len(found), err)
	}
}

func TestRunsShareAHomesPlaceholders(t *testing.T) {
	root := testenv.Tree(t, map[string]string{".agent/auth.json": sampleFile, "home/": "", "victim/auth.json": "{}"})
	check(t, os.Symlink(root+"/victim", root+"/home/.agent"))
	start := func(withLogin bool) (*Login, *Lease, string) {
		l := find(t, root, sampleKind())
		lease, err := NewLease(root + "/side/key")
		check(t, err)
		_, err = Home(root+"/home").Fill([]*Kind{l.Kind}, map[bool][]*Login{true: {l}}[withLogin], lease)
		check(t, err)
		content, _ := parse([]byte(read(root + "/home/.agent/auth.json")))
		return l, lease, textOf(content, "login.access")
	}
	first, firstLease, _ := start(true)
	_, secondLease, placeholder := start(true)
	_, thirdLease, kept := start(false)
	text := read(root + "/home/.agent/auth.json")
	if !first.IsToken(placeholder) || kept != placeholder || !strings.Contains(text, "max") ||
		strings.Contains(text, `-0"`) || strings.Contains(text, "hook") || read(root+"/victim/auth.json") != "{}" {
		t.Errorf("the home has %s", text)
	}
	check(t, errors.Join(firstLease.Close(), secondLease.Close(), thirdLease.Close()))
	later, lease, _ := start(true)
	defer lease.Close()
	if later.IsToken(placeholder) {
		t.Error("a placeholder outlived its runs")
	}
}

func TestUpgradeEmptiesEveryHome(t *testing.T) {
	shared := &Kind{Provider: "p", File: "~/.agent.json", Shared: true, Token: "key"}
	files := map[string]string{"state/logins/v1/agent.json": `{".agent/auth.json": ` + afterOwnRefresh + "}"}
	for _, home := range []string{"state/homes/v1/a/launch-agent", "state/homes/v1/b/launch-agent"} {
		files[home+".login"] = "stale"
		files[home+"/.agent/auth.json"] = sampleFile
		files[home+"/.agent.json"] = `{"key": "access-0", "theme": "dark"}`
		files[home+"/.agent.json.backup"] = `{"key": "access-0"}`
	}
	root := testenv.Tree(t, files)
	finder := finderIn(root, sampleKind(), shared)
	check(t, finder.Store.Upgrade(Home(root+"/state/homes/v1/a/launch-agent"), []string{"~/.agent.json.*"}))
	left := testenv.Shell(t, root, "find state/homes -type f | xargs cat")
	if strings.Contains(left, "access") || strings.Contains(left, "stale") || strings.Count(left, "dark") != 2 {
		t.Errorf("the homes have %s", left)
	}
	wantToken(t, find(t, root, sampleKind()), &issuer{}, "", "access-1")
}

func TestTheStoreComesFirstAndIsRenewed(t *testing.T) {
	root := testenv.Tree(t, map[string]string{
		".agent/auth.json": afterOwnRefresh, "made/.agent/auth.json": sampleFile,
		"state/logins/v1/agent.json": `{".agent/auth.json": {"other": {"key": "kept"}, "p": {"key": "replaced"}}}`,
	})
	store := finderIn(root, sampleKind(), &Kind{File: "~/.agent/auth.json", At: "*", Token: "key"}).Store
	check(t, store.Take(Home(root+"/made")))
	server := &issuer{}
	wantToken(t, find(t, root, sampleKind()), server, "", "access-1")
	text := read(store.File())
	if server.requests != 1 || !strings.Contains(text, "refresh-1") || !strings.Contains(text, "kept") ||
		strings.Contains(text, "replaced") || strings.Contains(text, "hook") {
		t.Errorf("the store has %s", text)
	}
}

func TestBadKinds(t *testing.T) {
	for want, change := range map[string]func(*Kind){
		"plain path":     func(k *Kind) { k.File = "~/../auth.json" },
		"needs token":    func(k *Kind) { k.Token = "" },
		"at its end":     func(k *Kind) { k.At = "*.login" },
		"needs provider": func(k *Kind) { k.Provider = "" },
		"https://":       func(k *Kind) { k.Refresh.URL = "http://auth.test" },
		"refresh_token":  func(k *Kind) { k.RefreshToken = "" },
		"format":         func(k *Kind) { k.Refresh.Format = "xml" },
		"holds a token":  func(k *Kind) { k.Keep = []string{"refresh"} },
		"mkdir PATH":     func(k *Kind) { k.Locks = []string{"/lock"} },
	} {
		k := sampleKind()
		change(k)
		if err := k.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// checkShown has a token in each secret field, and in one that the kind does not name.
func checkShown(t interface{ Fatalf(string, ...any) }, start string) {
	const secret = "TheSecretPart"
	fields := object{"access": start + secret, "refresh": secret + start, "other": secret, "plan": object{"a": secret}}
	l := sampleKind().loginAt(object{"login": fields}, []string{"login"})[0]
	shown := l.shown(fields)
	access, refresh := textOf(shown, "access"), textOf(shown, "refresh")
	if strings.Contains(string(encode(shown)), secret) || !l.IsToken(access) || !l.IsPlaceholder(refresh) ||
		l.IsPlaceholder(start+"x"+access) || (l.IsToken(refresh) && fields["access"] != fields["refresh"]) {
		t.Fatalf("%q is shown as %v", start, shown)
	}
}

// checkPatch changes one field, whatever its name.
func checkPatch(t interface{ Fatalf(string, ...any) }, name, value string) {
	name, value = strings.ToValidUTF8(name, "?"), strings.ToValidUTF8(value, "?")
	content := object{name: object{"a": "old", "b": "kept"}}
	text, err := patch(encode(content), []change{{[]string{name, "a"}, value}, {[]string{name, "c"}, value}})
	got, _ := parse(text)
	want := object{name: object{"a": value, "b": "kept", "c": value}}
	if string(encode(got)) != string(encode(want)) {
		t.Fatalf("got %s (%v)", text, err)
	}
}

func TestProperties(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		starts := rapid.SampledFrom([]string{"sk-ant-oat01-", "e30.eyJleHAiOjF9.", "a.b."})
		text := rapid.OneOf(starts, rapid.String()).Draw(t, "text")
		checkShown(t, text)
		checkPatch(t, text, rapid.String().Draw(t, "value"))
		if joined := strings.Join(splitPath(text), "."); joined != text {
			t.Fatalf("%q splits into %q", text, splitPath(text))
		}
	})
}

func FuzzLogin(f *testing.F) {
	f.Add("e30.eyJleHAiOjF9.", sampleFile)
	f.Fuzz(func(t *testing.T, text, file string) {
		checkShown(t, text)
		checkPatch(t, text, file)
		k := sampleKind()
		k.At, k.Shared = text, true
		content, _ := parse([]byte(file))
		if k.Check() == nil {
			contentOf(k.loginsIn(content))
			withoutLogins(content, []*Kind{k})
		}
	})
}

func TestLoginsInAList(t *testing.T) {
	const item = `{"name": %q, "url": "https://mcp.test", "at": "https://auth.test/token", "more": 1.50,
		"token": {"access": "access-0", "refresh": "refresh-0", "expires": 1}}`
	home := testenv.Tree(t, map[string]string{
		"tokens.json": "[" + fmt.Sprintf(item, "z") + `, {"name": "a"}]`, "private/tokens.json": `[{"name": "old"}]`,
	})
	k := &Kind{
		Server: "url", File: "~/tokens.json", List: "name", At: "*",
		Token: "token.access", RefreshToken: "token.refresh", Expires: "token.expires",
		Refresh: Refresh{URL: "{at}", Fields: map[string]string{"client_id": "c"}},
	}
	check(t, k.Check())
	found, err := finderIn(home, k).ForServers()
	if len(found) != 1 {
		t.Fatalf("found %d logins: %v", len(found), err)
	}
	wantToken(t, found[0], &issuer{}, "", "access-1")
	lease, err := NewLease(home + "/side/key")
	check(t, err)
	defer lease.Close()
	_, err = Home(home+"/private").Fill([]*Kind{k}, found, lease)
	check(t, err)
	for name, pattern := range map[string]string{
		"/tokens.json":         `^\[\{"at":"[^"]+","more":1.50,"name":"z",.*"refresh-1".*\{"name":"a"\}\]$`,
		"/private/tokens.json": `^\[\{"name":"z","token":\{"access":"cordon-\w+",[^{]*"cordon-\w+"\},[^{]+$`,
	} {
		if text := strings.Join(strings.Fields(read(home+name)), ""); !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("%s has %s", name, text)
		}
	}
}
