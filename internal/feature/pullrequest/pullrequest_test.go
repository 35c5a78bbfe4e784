package pullrequest

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/feature/pullrequest/gitwire"
	"github.com/cordon/cordon/internal/test/testenv"
)

// rig stands on both sides of a Scope for github.com/o/app and ghe.test/o/app.
type rig struct {
	*Scope
	// refs are the server's, with "main" for its default branch unless it has none.
	refs map[string]string
	// sent is the body of the last request that passed, and blocked the last block.
	sent, blocked string
}

func newRig(t *testing.T) *rig {
	hosts := []string{"github.com", "api.github.com", "ghe.test"}
	app := func(host string) repository { return repository{policy.Target{Name: host, Port: 443}, "o/app"} }
	return &rig{Scope: &Scope{
		repos:   []repository{app("github.com"), app("ghe.test")},
		limited: []policy.Credential{{Name: "github", Hosts: hosts}},
		named:   []policy.Credential{{Name: "other", Hosts: []string{"other.test"}}},
		policy:  policy.Defaults(), ledger: origin.NewLedger(""), gitDir: t.TempDir(),
	}}
}

func packet(line string) string { return fmt.Sprintf("%04x%s", 4+len(line), line) }

func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	if !strings.HasPrefix(request.URL.RawQuery, "service=") {
		body, err := io.ReadAll(request.Body)
		r.sent = request.Header.Get("Content-Encoding") + request.Header.Get("X-Http-Method-Override") + string(body)
		return answer(request, http.StatusOK, "", nil), err
	}
	list := packet("# "+request.URL.RawQuery+"\n") + "0000"
	if r.refs["main"] != "" {
		list += packet(r.refs["main"] + " HEAD\x00symref=HEAD:refs/heads/main\n")
	}
	for name, id := range r.refs {
		list += packet(id + " refs/heads/" + name + "\n")
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(list + "0000"))}, nil
}

// passes sends "METHOD URL BODY", with a header's name and value.
func (r *rig) passes(t *testing.T, text string, header ...string) bool {
	parts := append(strings.SplitN(text, " ", 3), "")
	request := httptest.NewRequest(parts[0], "https://"+parts[1], strings.NewReader(parts[2]))
	if header != nil {
		request.Header.Set(header[0], header[1])
	}
	r.sent, r.blocked = "", ""
	report := func(block *gateway.BlockedError) { r.blocked = block.Error() }
	response, err := r.Limit(r, policy.Target{Name: request.URL.Host, Port: 443}, report).RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	_ = response.Body.Close()
	return r.blocked == ""
}

func TestWhatIsOnNoListIsRefused(t *testing.T) {
	r := newRig(t)
	for request, want := range map[string]bool{
		"GET api.github.com/repos/o/other/pulls?q=mutation":                            true,
		`POST ghe.test/o/app.git/info/lfs/verify {}`:                                   true,
		`POST other.test/v1/anything {}`:                                               true,
		"POST github.com/O/App/git-receive-pack 0000":                                  true,
		`POST github.com/o/app.git/info/lfs/objects/batch {"operation":"upload"}`:      true,
		`POST github.com/o/other.git/info/lfs/objects/batch {"operation":"download"}`:  true,
		`POST api.github.com/graphql {"query":"{a}","variables":{"q":"mutation {a}"}}`: true,
		`POST ghe.test/api/graphql {"query":"{__schema{mutationType{name}}}"}`:         true,
		`POST ghe.test/api/v3/repos/O/App/pulls {"title":"t"}`:                         true,

		`POST github.com/o/other.git/info/lfs/objects/batch {"operation":"upload"}`: false,
		"POST ghe.test/o/app/new/main/git-upload-pack a=b":                          false,
		"POST other.test/o/app.git/git-receive-%70ack 0000":                         false,
		"POST github.com/o/app.git/info/lfs/locks/1/unlock {}":                      false,
		"POST github.com/o/app.git/git-receive-pack?x 0000":                         false,
		"POST github.com/o/app.git/git-receive-%70ack 0000":                         false,
		"POST github.com/o/app.git/git-receive-pack/ 0000":                          false,
		"POST github.com/o/x/../app.git/git-upload-pack 0000":                       false,
		"PUT github.com/o/app.git/refs/heads/main x":                                false,
		"POST ghe.test/api/v3/repos/o/app/git/refs/heads/git-upload-pack {}":        false,
		"GET api.github.com/repos/o/app?_method=DELETE":                             false,
		"GET api.github.com/graphql?query=%6Dutation%7Ba%7D":                        false,
		"GET api.github.com/graphql {}":                                             false,
		`POST api.github.com/repos/o/app/pulls {"issue":1}`:                         false,
		`POST api.github.com/repos/o/app/pulls?issue=1 {}`:                          false,
		`POST api.github.com/repos/o/app/pulls title=t`:                             false,
		`POST api.github.com/repos/o/app/issues/1/comments {"body":"unknown"}`:      false,
		`POST api.github.com/graphql [{"query":"mutation{a}"}]`:                     false,
		`POST api.github.com/graphql {"query":"\u006dutation{a}"}`:                  false,
		`POST api.github.com/graphql {"query":"{a}","Query":"mutation{a}"}`:         false,
		`POST api.github.com/graphql {"query":"{a}#\rmutation{a}"}`:                 false,
	} {
		passes := r.passes(t, request)
		isOwnQuestion := strings.Contains(r.sent, "query Subject")
		if passes != want || (!want && r.sent != "" && !isOwnQuestion) {
			t.Errorf("%s: sent %q, blocked %q", request, r.sent, r.blocked)
		}
	}
	const fetch = "POST github.com/o/other.git/git-upload-pack 0000"
	if !r.passes(t, fetch, "Content-Type", "application/x-git-upload-pack-request") {
		t.Error("a fetch:", r.blocked)
	}
	deletion := packet(strings.Repeat("1", 40)+" "+strings.Repeat("0", 40)+" refs/heads/main\x00") + "0000"
	if r.passes(t, "POST other.test/o/app.git/git-receive-pack "+deletion) || !strings.Contains(r.blocked, notOwn) {
		t.Error("a push with another credential:", r.blocked)
	}
	const twice = `POST api.github.com/graphql {"query":"mutation{a}","query":"{a}"} {"query":"mutation{a}"}`
	if !r.passes(t, twice, "X-Http-Method-Override", "DELETE") || r.sent != `{"query":"{a}"}`+"\n" {
		t.Errorf("the server got %q", r.sent)
	}
}

func TestAFastForwardIsProvedFromThePack(t *testing.T) {
	testenv.Need(t, "git")
	dir := testenv.Tree(t, nil)
	ids := strings.Fields(testenv.Shell(t, dir, `git init -q
		for i in 1 2 3; do git commit -q --allow-empty -m $i; git rev-parse HEAD; done
		echo HEAD | git pack-objects -q --revs --stdout > pack`))
	pack, err := os.ReadFile(dir + "/pack")
	if err != nil {
		t.Fatal(err)
	}
	const post = "POST github.com/o/app.git/git-receive-pack "
	r := newRig(t)
	r.refs = map[string]string{"main": ids[0], "topic": ids[0]}
	r.notePush(r.repos[0], gitwire.Update{Ref: "refs/heads/topic", New: ids[0]})
	update := func(old, branch string) string {
		return packet(old+" "+ids[2]+" refs/heads/"+branch+"\x00 report-status") + "0000"
	}
	zero, forward := strings.Repeat("0", 40), update(ids[0], "topic")
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	_, _ = writer.Write(append([]byte(forward), pack...))
	_ = writer.Close()
	if !r.passes(t, post+zipped.String(), "Content-Encoding", "gzip") || r.sent != forward+string(pack) {
		t.Errorf("a fast-forward in gzip: sent %q, blocked %q", r.sent, r.blocked)
	}
	for body, why := range map[string]string{
		forward: "cannot be shown",
		packet("shallow "+ids[1]) + forward + string(pack): "cannot be shown",
		update(ids[1], "topic") + string(pack):             "not where the push expects",
		update(zero, "Topic") + string(pack):               "not where the push expects",
		update(zero, "MAIN") + string(pack):                "the default branch",
		zipped.String():                                    "cannot be judged",
	} {
		if r.passes(t, post+body) || r.sent != "" || !strings.Contains(r.blocked, why) {
			t.Errorf("%.120q: blocked %q, want %q", body, r.blocked, why)
		}
	}
	// The server has not reported this one as done, so the name does not become the sandbox's.
	if !r.passes(t, post+update(zero, "new")+string(pack)) ||
		r.isAgents(r.repos[0], "refs/heads/new", ids[2], newHistory(dir, nil, nil)) {
		t.Error("a push that failed counts", r.blocked)
	}
	r.refs = nil
	if r.passes(t, post+update(zero, "first")+string(pack)) {
		t.Error("an empty repository got its default branch")
	}
	r.gitDir, r.refs = dir+"/.git", map[string]string{"main": ids[0], "topic": ids[0]}
	if !r.passes(t, post+forward) {
		t.Error("the workspace's own commits prove nothing:", r.blocked)
	}
}

// checkMutation reads a document token by token. If that is taken for a plain mutation, it must have one operation,
// with only "field" in it.
func checkMutation(t rapid.TB, document string) {
	name := mutationName(document)
	if name == "" {
		return
	}
	var outer []string
	depth := 0
	for _, token := range regexp.MustCompile(`\w+|[^\s,]`).FindAllString(document, -1) {
		switch token {
		case "{", "(":
			depth++
		case "}", ")":
			depth--
		case "#", `"`, "@", ".":
			t.Fatalf("%q has %s", document, token)
		default:
			if depth <= 1 && (outer != nil || token == "field") {
				outer = append(outer, token)
			}
		}
	}
	if !hasMutation(document) || depth != 0 || len(outer) != 1 || name != "field" {
		t.Fatalf("%q is taken for %s, and has %q", document, name, outer)
	}
}

func TestAPlainMutationHasOneField(t *testing.T) {
	const start = "mutation M($input: T!) { field(input: $input) { id "
	if name := mutationName(start + "a { b, c } }\n}"); name != "field" {
		t.Fatalf("read %q", name)
	}
	pieces := rapid.SampledFrom([]string{"}", "}", "} }", "{", "other", "mutation", "#", `"`, "\n", "(input: $input)"})
	testenv.Check(t, func(t *rapid.T) {
		checkMutation(t, start+strings.Join(rapid.SliceOfN(pieces, 0, 8).Draw(t, "pieces"), " ")+"} }")
	})
}

func FuzzMutationName(f *testing.F) {
	f.Add("{ id } other { id }")
	f.Add("{ a { b } }")
	f.Fuzz(func(t *testing.T, selection string) {
		checkMutation(t, "mutation($input: T!) { field(input: $input) "+selection+" }")
	})
}
