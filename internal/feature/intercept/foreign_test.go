package intercept

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/test/testenv"
)

const (
	theirs           = "their0Key1For2Their3Account"
	ours             = "Authorization: Bearer " + placeholder
	asJSON, asForm   = "Content-Type: application/json", "Content-Type: application/x-www-form-urlencoded"
	asParts          = "Content-Type: multipart/form-data; boundary=b"
	credentialsHost  = "example.com"
	hostWithoutCheck = "free.example.com"
)

// request is "METHOD /path", a body, and headers as they are written.
type request struct {
	line, body string
	headers    []string
}

func get(path string, headers ...string) request { return request{"GET " + path, "", headers} }

func post(path, body string, headers ...string) request {
	return request{"POST " + path, body, headers}
}

// passes reports whether the server got all of a request, and checks that the user hears of it otherwise.
func (s *site) passes(host string, r request) bool {
	s.t.Helper()
	method, path, _ := strings.Cut(r.line, " ")
	out, err := http.NewRequestWithContext(s.t.Context(), method, "https://"+host+path, strings.NewReader(r.body))
	check(s.t, err)
	for _, header := range r.headers {
		name, value, _ := strings.Cut(header, ": ")
		if header == "Transfer-Encoding: chunked" {
			out.ContentLength = -1
		} else {
			out.Header.Add(name, value)
		}
	}
	if response, err := s.client.Transport.RoundTrip(out); err == nil {
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}
	seen, blocks := s.take(&s.seen), s.take(&s.blocks)
	hasPassed := seen != "" && strings.HasSuffix(seen, r.body)
	if hasPassed == strings.Contains(blocks, "somebody else's key") || strings.Contains(blocks, theirs) {
		s.t.Errorf("%.200q: passed is %v, and the blocks are %q", r, hasPassed, blocks)
	}
	return hasPassed
}

// eachVersion runs a test with HTTP/1 and with HTTP/2.
func eachVersion(t *testing.T, handler http.HandlerFunc, test func(*site)) {
	for _, isHTTP2 := range []bool{false, true} {
		t.Run(fmt.Sprint("http2=", isHTTP2), func(t *testing.T) {
			s := newSite(t, handler)
			s.client.Transport.(*http.Transport).ForceAttemptHTTP2 = isHTTP2
			test(s)
		})
	}
}

func gzipped(text string) string {
	var out strings.Builder
	packer := gzip.NewWriter(&out)
	_, _ = io.WriteString(packer, text)
	_ = packer.Close()
	return out.String()
}

func TestSomebodyElsesKeyIsRefused(t *testing.T) {
	filler := strings.Repeat("x", 2*maxBuffered)
	eachVersion(t, func(http.ResponseWriter, *http.Request) {}, func(s *site) {
		for _, r := range []request{
			get("/", "Authorization: Bearer "+theirs),
			get("/", "Authorization: Bearer evil"),
			get("/", "Authorization: "+theirs),
			get("/", "Authorization: AWS4-HMAC-SHA256 Credential=a, Signature=b"),
			get("/", "Authorization: "+theirs+" "+placeholder),
			get("/", "Authorization: Bearer "+placeholder+","+theirs),
			get("/", "Authorization: "+basic("them", "their-password")),
			get("/", "Authorization: "+basic(theirs, "")),
			get("/", "Authorization: "+basic(theirs, placeholder)),
			get("/", "Authorization: "+basic(placeholder, theirs)),
			get("/", ours, "Authorization: Bearer "+theirs),
			get("/", ours, "X-Api-Key: "+theirs),
			get("/", ours, "x_goog_api_key: "+theirs),
			get("/", "Job-Token: "+theirs),
			get("/", "Cookie: theme=dark", "Cookie: user_session="+theirs),
			get("/", "Sec-WebSocket-Protocol: realtime, openai-insecure-api-key."+theirs),
			get("/", "Sec-WebSocket-Protocol: bearer", "Sec-WebSocket-Protocol: short"),
			get("/", "Sec-WebSocket-Protocol: chat, "+theirs),
			get("/bot1234567890:AA"+theirs+"Bot4567/sendMessage", ours),
			get("/a/%67hp_" + theirs + "0123456789/b"),
			get("/a;jsessionid="+theirs+"/b", ours),
			post("/", `{"params": {"auth": {"token": "`+theirs+`"}}}`, asJSON),
			get("/?key="+theirs, ours),
			get("/?a=%zz;private%5Ftoken="+theirs, ours),
			get("/?access_token=" + placeholder + "&access_token[]=" + theirs),
			post("/", "text=a&token="+theirs, asForm),
			post("/", `{"token": "`+theirs+`"}`, asForm),
			post("/", `{"a": "&private_token=`+theirs+`&"}`, asForm),
			post("/", `{"private\u005ftoken": "`+theirs+`"}`, asJSON, ours),
			post("/", ` {"api_key": "`+theirs+`"}`, "Content-Type: text/plain"),
			post("/", `{/*"*/"api_key": "`+theirs+`"}`, asJSON, ours),
			post("/", gzipped(`{"api_key": "`+theirs+`"}`), asJSON, "Content-Encoding: gzip"),
			post("/", "unreadable", asJSON, "Content-Encoding: br"),
			post("/", "--b\r\nContent-Disposition: form-data; name=token\r\n\r\n"+theirs+"\r\n--b--\r\n", asParts),
			post("/", `{"a": "`+filler+`", "api_key": "`+theirs+`"}`, asJSON),
			post("/", "a="+filler+"&access_token="+theirs, asForm, ours),
			post("/", "access_token="+theirs, asForm, "Transfer-Encoding: chunked"),
			post("/oauth/token", "grant_type=refresh_token&refresh_token="+theirs, asForm, ours),
			post("/login/oauth/access_token", "client_id=a&device_code="+theirs, asForm),
			post("/api/v1/auth/keys", `{"code": "`+theirs+`"}`, asJSON, ours),
			post("/session", "login=them&password="+theirs, asForm, ours),
		} {
			if !s.passes(hostWithoutCheck, r) || s.passes(credentialsHost, r) {
				s.t.Errorf("%.200q should pass only to a host that has no credential", r)
			}
		}
	})
}

func TestAnAddressDoesNotLeadPastTheCheck(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "seen")
	}))
	defer server.Close()
	credential := Credential{Credential: policy.Credential{Name: "test", Hosts: []string{"a.test:*"}}}
	r := newRig(t, Options{Credentials: []Credential{credential}}, "allow=*:*", "allow=127.0.0.1:*",
		"private=127.0.0.1")
	for host, want := range map[string]string{"b.test": "seen", "a.test": "403 Forbidden"} {
		got := r.exchange(connectRequest(server.Listener.Addr().String()), "GET / HTTP/1.1\r\nHost: "+host+"\r\n\r\n")
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q", host, got)
		}
	}
}

func TestOrdinaryRequestsPass(t *testing.T) {
	filler := strings.Repeat("x", 2*maxBuffered)
	eachVersion(t, func(http.ResponseWriter, *http.Request) {}, func(s *site) {
		for _, r := range []request{
			get("/"),
			get("/", "Authorization: Bearer"),
			get("/", "Authorization: Bearer QQ=="),
			get("/", "Authorization: Bearer "+realValue),
			get("/", "Authorization: "+basic("x-access-token", placeholder)),
			get("/", "Authorization: "+basic("someone@example.com", placeholder)),
			get("/", "Authorization: "+basic(placeholder, "x-oauth-basic")),
			get("/", ours, "Idempotency-Key: "+theirs, "X-Csrf-Token: "+theirs, "Session_id: "+theirs),
			get("/", ours, "Sec-WebSocket-Protocol: realtime, openai-beta.realtime-v1, openai-project.proj_"+theirs),
			get("/v1/files/file_"+theirs+"/commits/"+strings.Repeat("0a", 20)+";v=1", ours),
			post("/events", `{"attributes": [{"key": "`+theirs+`"}]}`, asJSON),
			get("/?pageToken="+theirs+"&key=PROJ-1&q=token", ours),
			post("/v1/messages", `{"max_tokens": 1, "messages": [{"input": {"api_key": "`+theirs+`"}}]}`, asJSON, ours),
			post("/v1/responses", `{"prompt_cache_key": "`+theirs+`", "input": "`+filler+`"}`, asJSON, ours),
			post("/hooks", `{"token": "`+theirs+`"}`, asJSON, ours),
			post("/graphql", `{"query": "a(b: \"c&d=e\")"}`, asForm),
			post("/git-receive-pack", "0000"+filler, "Content-Type: application/x-git", "Transfer-Encoding: chunked"),
			post("/files", "--b\r\nContent-Disposition: form-data; name=key; filename=a\r\n\r\n"+filler+"\r\n--b--",
				asParts),
		} {
			if !s.passes(credentialsHost, r) {
				s.t.Errorf("%.200q was refused", r)
			}
		}
		s.ask("https://example.com/", "Cookie", "remember="+theirs)
		if seen := s.take(&s.seen); seen == "" || strings.Contains(seen, theirs) {
			s.t.Errorf("an unknown cookie should be dropped, and the server saw %q", seen)
		}
	})
}

func TestOnlyWhatTheHostIssuesIsLearned(t *testing.T) {
	const token, lfs = `{"token": "KEY"}`, "Content-Type: application/vnd.git-lfs+json"
	bearer := get("/v2/", "Authorization: Bearer KEY")
	cookie := get("/", "Cookie: session=KEY")
	batch := `{"objects": [{"actions": {"upload": {"href": "https://example.com/o?sig=KEY", ` +
		`"header": {"Authorization": "RemoteAuth KEY"}}}}]}`
	for name, c := range map[string]struct {
		ask          request
		status       int
		header, body string
		use          request
		isIssued     bool
	}{
		"a registry's token": {get("/token?scope=a&service=b"), 200, asJSON, token, bearer, true},
		"one for our login": {
			get("/jwt/auth", "Authorization: "+basic("me", placeholder)), 200, asJSON, token, bearer, true,
		},
		"one from the realm": {get("/the/realm"), 200, asJSON, token, bearer, true},
		"a runner's token": {
			post("/runners/registration-token", "", ours), 201, asJSON, token, bearer, true,
		},
		"a client secret": {
			post("/v1/realtime/client_secrets", "{}", asJSON, ours), 200, asJSON, `{"value": "KEY"}`,
			get("/", "Sec-WebSocket-Protocol: openai-insecure-api-key.KEY"), true,
		},
		"LFS's header": {
			post("/a/objects/batch", "{}", lfs, ours), 200, lfs, batch,
			get("/", "Authorization: RemoteAuth KEY"), true,
		},
		"LFS's URL": {
			post("/a/objects/batch", "{}", lfs, ours), 200, lfs, batch, request{line: "PUT /o?sig=KEY"}, true,
		},
		"a redirect": {
			get("/zip", ours), 302, "Location: /o?token=KEY", "", get("/o?token=KEY"), true,
		},
		"a download": {
			get("/repos/a/b/contents/c", ours), 200, asJSON, `{"download_url": "https://example.com/c?token=KEY"}`,
			get("/c?token=KEY"), true,
		},
		"a cookie":      {get("/"), 200, "Set-Cookie: session=KEY; Secure", "", cookie, true},
		"a gist":        {get("/gists/1", ours), 200, asJSON, token, bearer, false},
		"a stored file": {get("/them/repo/raw/token", ours), 200, asJSON, token, bearer, false},
		"a path in disguise": {
			post("/gists/1/..;/token", "", ours), 200, asJSON, token, bearer, false,
		},
		"a model's answer": {
			post("/v1/messages", "{}", asJSON, ours), 200, asJSON, token, bearer, false,
		},
		"text":     {get("/token"), 200, "Content-Type: text/plain", token, bearer, false},
		"an error": {get("/token"), 400, asJSON, token, bearer, false},
		"an echo": {
			post("/token", `{"name": "KEY"}`, asJSON, ours), 200, asJSON, token, bearer, false,
		},
		"an unknown login": {
			post("/token", "magic=word", asForm), 200, asJSON, token, bearer, false,
		},
		"an unreadable login": {
			post("/token", "<a/>", "Content-Type: text/xml"), 200, asJSON, token, bearer, false,
		},
		"a cookie for a code": {
			get("/callback?code=abc"), 200, "Set-Cookie: session=KEY", "", cookie, false,
		},
		"an echoed cookie": {
			get("/set?to=KEY"), 200, "Set-Cookie: session=KEY", "", cookie, false,
		},
		"a cookie as a token": {get("/"), 200, "Set-Cookie: session=KEY", "", bearer, false},
		"an open redirect": {
			get("/go?to=%2Fo%3Ftoken%3DKEY"), 302, "Location: /o?token=KEY", "", get("/o?token=KEY"), false,
		},
		"an upload to a redirect": {
			get("/zip"), 302, "Location: /o?token=KEY", "", post("/o?token=KEY", "data"), false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			fill := strings.NewReplacer("KEY", theirs).Replace
			filled := func(r request) request {
				return request{fill(r.line), fill(r.body), strings.FieldsFunc(fill(strings.Join(r.headers, "\n")),
					func(r rune) bool { return r == '\n' })}
			}
			s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/v2/" {
					w.Header().Set("WWW-Authenticate", `Bearer realm="https://example.com/the/realm",service="b"`)
					w.WriteHeader(http.StatusUnauthorized)
					return
				}
				header, value, _ := strings.Cut(fill(c.header), ": ")
				w.Header().Set(header, value)
				w.WriteHeader(c.status)
				_, _ = io.WriteString(w, fill(c.body))
			})
			if s.passes(credentialsHost, filled(c.use)) {
				t.Fatal("the key passed before it was issued")
			}
			if !s.passes(credentialsHost, get("/v2/")) || !s.passes(credentialsHost, filled(c.ask)) {
				t.Fatal("the request for the key was refused")
			}
			if s.passes(credentialsHost, filled(c.use)) != c.isIssued {
				t.Errorf("issued should be %v", c.isIssued)
			}
		})
	}
}

func TestTheKeyringKeepsWhatIsInUse(t *testing.T) {
	var ring keyring
	ring.add("a", asToken, "used")
	for i := range 3 * keyringSize {
		ring.add("a", asToken, strconv.Itoa(i))
		if i%(keyringSize/2) == 0 && !ring.has("a", asToken, "used") {
			t.Fatalf("a key in use was forgotten after %d others", i)
		}
	}
	if len(ring.recent)+len(ring.older) > 2*keyringSize ||
		ring.has("a", asToken, "0") || ring.has("b", asToken, "used") {
		t.Error("the keyring holds too much")
	}
}

func topFields(body, contentType string) (map[string]string, error) {
	found := map[string]string{}
	return found, scanBody(strings.NewReader(body), contentType, func(f field) error {
		if f.parent == "" && f.name != "" {
			found[f.name] = f.value
		}
		return nil
	})
}

func TestTheScannersFindWhatAnEncoderWrote(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		want := rapid.MapOf(rapid.StringMatching(`[a-c][a"\\{}:,&=;% é]{0,4}`), rapid.String()).Draw(t, "fields")
		object, form := map[string]any{"nested": []any{want, map[string]any{"deeper": want}}}, url.Values{}
		for name, value := range want {
			object[name] = value
			form.Set(name, value)
		}
		encoded, _ := json.Marshal(object)
		for contentType, body := range map[string]string{"application/json": string(encoded), "": form.Encode()} {
			if got, err := topFields(body, contentType); err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("%s: got %q, %v", body, got, err)
			}
		}
	})
}

func TestAKeysNameIsKnownInAnySpelling(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`(?i)(x[-_])?(api[-_.]?key|(access|private)[-_]?token|authorization)(\[\])?`).
			Draw(t, "name")
		if !namesKey(name) || namesKey(name+"-id") {
			t.Fatalf("%q was misjudged", name)
		}
	})
}

func FuzzBodyFields(f *testing.F) {
	f.Add(`{"a": [{"token": "b"}], "t\u006fken": "c"}`)
	f.Add("a=%zz&to%6ben=b")
	f.Fuzz(func(t *testing.T, body string) {
		var object map[string]any
		got, err := topFields(body, "application/json")
		hasToken := json.Unmarshal([]byte(body), &object) == nil && object["token"] == "c"
		if hasToken && (err != nil || got["token"] == "") {
			t.Errorf("the JSON's token was missed: %q, %v", got, err)
		}
		form, _ := url.ParseQuery(body)
		got, _ = topFields(body, "")
		if _, found := got["token"]; form.Has("token") && !found {
			t.Errorf("the form's token was missed: %q", got)
		}
		_ = (&keyCheck{in: new(interceptor)}).passesProtocols(body)
	})
}

func TestRedisCommandsAreRelayedButForLogins(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.StringMatching(`(?i:auth|hello)|[a*$\r\n1]{0,7}`), 1, 4).Draw(t, "words")
		var out bytes.Buffer
		login, err := relayCommand(&out, bufio.NewReader(bytes.NewReader(append(redisCommand(words...), '*'))))
		isLogin := strings.EqualFold(words[0], "auth") || strings.EqualFold(words[0], "hello")
		isRelayed := bytes.Equal(out.Bytes(), redisCommand(words...))
		if err != nil || isLogin != slices.Equal(login, words) || isLogin == isRelayed {
			t.Fatalf("got %q and %q, %v", login, out.String(), err)
		}
	})
	for _, line := range []string{"auth a\n", "\"\\x41UTH\" a\r\n", "*2\r\n$04\r\nAUTH\r\n$1\r\na\r\n"} {
		var out bytes.Buffer
		if _, _ = relayCommand(&out, bufio.NewReader(strings.NewReader(line))); out.Len() > 0 {
			t.Errorf("%q was relayed", line)
		}
	}
}
