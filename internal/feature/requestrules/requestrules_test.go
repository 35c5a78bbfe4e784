package requestrules

import (
	"net/url"
	"path"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/test/testenv"
)

var ruledHost = policy.Target{Name: "a.test", Port: 443}

func ruled(t interface{ Fatal(...any) }, rules ...string) *policy.Policy {
	var layer policy.Layer
	for _, rule := range rules {
		if err := layer.Set(policy.Base{}, "network.rules", "a.test="+rule, "test"); err != nil {
			t.Fatal(err)
		}
	}
	return policy.Defaults().Trusted(&layer)
}

func permits(p *policy.Policy, line string) bool {
	method, target, _ := strings.Cut(line, " ")
	escaped, query, _ := strings.Cut(target, "?")
	_, forbidden := Forbids(p, ruledHost, NewRequest(method, escaped, query))
	return !forbidden
}

func TestRules(t *testing.T) {
	p := ruled(t, "GET /repos/**", "* /files/*.json", "get /**/info/refs?service=git-upload-pack", "POST /")
	for line, want := range map[string]bool{
		"GET /repos": true, "GET /repos/a/b/": true, "GET //repos/./%61": true, "GET /x/../repos/a": true,
		"GET /repos/a%2Fb": true, "PUT /files/a.json": true,
		"GET /a/b.git/info/refs?service=git-upload-pack": true, "POST /": true,

		"POST /repos/a": false, "get /repos/a": false, "WEBSOCKET /repos/a": false, "GET /repository": false,
		"GET /REPOS/a": false, "GET /repos/a?_method=DELETE": false, "GET /repos/a?a=1;_method=PUT": false,
		"GET /repos/../admin": false, "GET /repos/%2e%2E/admin": false, "GET /repos/..%2fadmin": false,
		"GET /repos/%252e%252e/admin": false,
		"GET /repos/..;/admin":        false, "GET /repos/..%5cadmin": false, "GET /repos%2fa": false,
		"GET /repos/a%00": false, "GET /repos/%zz": false,
		"PUT /files/a/b.json": false, "PUT /files/a%2fb.json": false, "PUT /files/a;.json": false,
		"PUT /files/a%3f.json":                                              false,
		"GET /a/info/refs?service=git-receive-pack":                         false,
		"GET /a/info/refs?service=git-upload-pack&service=git-receive-pack": false,
		"GET /repos" + strings.Repeat("/a", maxSegments):                    false,
	} {
		if permits(p, line) != want {
			t.Errorf("%s: should be %v", line, want)
		}
	}
}

func TestAWorkspacesRulesApplyAsWell(t *testing.T) {
	var layer policy.Layer
	_ = layer.Set(policy.Base{}, "network.rules", "*.test=* /a/**", "workspace")
	p, _ := ruled(t, "GET /**").Untrusted(&layer)
	if !permits(p, "GET /a/b") || permits(p, "GET /b") || permits(p, "PUT /a/b") {
		t.Error("a request must pass both lists")
	}
}

// checkStaysWithin holds that no amount of decoding takes what is sent on out of the allowed folder.
func checkStaysWithin(t rapid.TB, escaped string) {
	request := NewRequest("GET", escaped, "")
	if _, forbidden := Forbids(ruled(t, "GET /ok/**"), ruledHost, request); forbidden {
		return
	}
	for sent, round := request.Path, 0; round < 3; round++ {
		if !paths.Within(path.Clean(strings.ReplaceAll(sent, `\`, "/")), "/ok") {
			t.Fatalf("%q is sent as %q, which can be read as %q", escaped, request.Path, sent)
		}
		if plain, err := url.PathUnescape(sent); err == nil {
			sent = plain
		}
	}
}

func TestNoPathClimbsOut(t *testing.T) {
	part := rapid.SampledFrom([]string{"/", "/", ".", "..", "%2e", "%2F", "%25", "2e", "%5c", ";", "ok", "%3f", "%"})
	testenv.Check(t, func(t *rapid.T) {
		checkStaysWithin(t, "/ok/"+strings.Join(rapid.SliceOfN(part, 0, 8).Draw(t, "path"), ""))
	})
}

func FuzzRequest(f *testing.F) {
	f.Add("/ok/a/%2e%2e/b;c")
	f.Fuzz(func(t *testing.T, escaped string) { checkStaysWithin(t, escaped) })
}
