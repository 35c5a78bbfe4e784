package server

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/test/testenv"
)

const (
	callerToken = "the-token-of-a-caller"
	adminToken  = "the-token-of-the-admin"
)

// contract is openapi.yaml, made strict: an answer may have only the fields that the contract lists.
var contract = sync.OnceValue(func() *openapi3.T {
	doc, err := openapi3.NewLoader().LoadFromFile("openapi.yaml")
	if err = cmp.Or(err, doc.Validate(context.Background())); err != nil {
		panic(err)
	}
	for _, item := range doc.Paths.Map() {
		for _, operation := range item.Operations() {
			for _, response := range operation.Responses.Map() {
				for _, media := range response.Value.Content {
					forbidOtherFields(media.Schema)
				}
			}
		}
	}
	for kind, prefix := range map[string]string{"application/x-ndjson": "", "text/event-stream": "data: "} {
		openapi3filter.RegisterBodyDecoder(kind, func(body io.Reader, _ http.Header, _ *openapi3.SchemaRef,
			_ openapi3filter.EncodingFn) (any, error) {
			text, err := io.ReadAll(body)
			items := []any{}
			for line := range strings.Lines(string(text)) {
				if data, found := strings.CutPrefix(line, prefix); found {
					items = append(items, nil)
					err = errors.Join(err, json.Unmarshal([]byte(data), &items[len(items)-1]))
				}
			}
			return items, err
		})
	}
	doc.Servers = nil
	return doc
})

// contractRouter is made once, as that validates the whole contract.
var contractRouter = sync.OnceValues(func() (routers.Router, error) { return legacy.NewRouter(contract()) })

func forbidOtherFields(schema *openapi3.SchemaRef) {
	if schema == nil {
		return
	}
	forbidOtherFields(schema.Value.Items)
	for _, property := range schema.Value.Properties {
		schema.Value.AdditionalProperties.Has = new(false)
		forbidOtherFields(property)
	}
}

// client calls a real server, and holds each answer to the contract.
type client struct {
	*testing.T
	server           *Server
	root, url, token string
}

// start serves root/ws, with a home beside it.
func start(t *testing.T, userConfig string, changes ...func(*Options)) client {
	root := testenv.Tree(t, map[string]string{
		"ws/.git/hooks/": "", "ws/.git/HEAD": "ref: refs/heads/main\n", "ws/.git/objects/": "", "ws/.git/refs/": "",
		"ws/notes.txt": "old\n", "all/": "",
		"home/.ssh/id_test": "a private key", "home/.config/cordon/config.toml": userConfig,
	})
	for _, name := range []string{"CONFIG", "STATE", "DATA", "CACHE"} {
		t.Setenv("XDG_"+name+"_HOME", "")
	}
	t.Setenv("HOME", root+"/home")
	t.Setenv("CORDON_ADMIN_TOKEN", adminToken)
	c := client{T: t, root: root, token: callerToken}
	host, err := config.CurrentHost(root + "/ws")
	c.check(err)
	options := Options{
		Host: host, Tokens: Tokens{Caller: callerToken, Admin: adminToken}, MaxSandboxes: 8, MaxOutput: 1 << 20,
		Say: func(string) {},
	}
	for _, change := range changes {
		change(&options)
	}
	c.server, err = New(options)
	c.check(err)
	if err := config.Wrap[cordon.Policy](c.server.operator.announced).Command("true").Run(); errors.Is(err,
		cordon.ErrUnavailable) {
		testenv.Lacks(t, "this test needs a sandbox: "+err.Error())
	}
	listener, err := c.server.Listen("127.0.0.1:0")
	c.check(err)
	c.url = "http://" + listener.Addr().String()
	var served sync.WaitGroup
	served.Go(func() {
		if err := c.server.Serve(t.Context(), []net.Listener{listener}); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(served.Wait)
	return c
}

func (c client) admin() client {
	c.token = adminToken
	return c
}

func (c client) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// holds checks a text against patterns. One that starts with ! must not be found.
func (c client) holds(text string, patterns ...string) {
	c.Helper()
	for _, pattern := range patterns {
		if rest, isUnwanted := strings.CutPrefix(pattern,
			"!"); regexp.MustCompile("(?m)"+rest).MatchString(text) == isUnwanted {
			c.Errorf("%q does not fit:\n%.3000s", pattern, text)
		}
	}
}

func (c client) await(what string, happened func() bool) {
	c.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatal("gave up waiting for " + what)
		}
	}
}

func (c client) onDisk(name string) string {
	data, _ := os.ReadFile(c.root + "/" + name)
	return string(data)
}

// answer is a response that may still be coming.
type answer struct {
	client
	*http.Response
	sent  string
	lines *bufio.Reader
	seen  strings.Builder
}

// open takes a route as "METHOD PATH", and headers as "Name: value".
func (c client) open(route, body string, headers ...string) *answer {
	c.Helper()
	method, name, _ := strings.Cut(route, " ")
	ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
	c.Cleanup(cancel)
	request, err := http.NewRequestWithContext(ctx, method, c.url+name, strings.NewReader(body))
	c.check(err)
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	if strings.Contains(name, "/file") || strings.Contains(name, "/stdin") {
		request.Header.Set("Content-Type", "application/octet-stream")
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
		if name == "Host" {
			request.Host = value
		}
	}
	response, err := http.DefaultClient.Do(request) //nolint:bodyclose // end does
	c.check(err)
	return &answer{client: c, Response: response, sent: body, lines: bufio.NewReader(response.Body)}
}

// until reads to a line that fits, and returns the pattern's last group.
func (a *answer) until(pattern string) string {
	a.Helper()
	for wanted := regexp.MustCompile(pattern); ; {
		line, err := a.lines.ReadString('\n')
		a.seen.WriteString(line)
		if found := wanted.FindStringSubmatch(line); found != nil {
			return found[len(found)-1]
		}
		if err != nil {
			a.Fatalf("no line fits %q (%v):\n%.3000s", pattern, err, &a.seen)
		}
	}
}

// end hangs up, and returns what has been read.
func (a *answer) end() string {
	a.Helper()
	_ = a.Body.Close()
	router, err := contractRouter()
	a.check(err)
	route, parameters, err := router.FindRoute(a.Request)
	if err != nil && a.StatusCode >= 400 {
		return a.seen.String()
	}
	a.check(err)
	options := &openapi3filter.Options{
		IncludeResponseStatus: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc,
	}
	asked := &openapi3filter.RequestValidationInput{
		Request: a.Request, PathParams: parameters, Route: route, Options: options,
	}
	a.Request.Body = io.NopCloser(strings.NewReader(a.sent))
	if a.StatusCode < 400 {
		a.check(openapi3filter.ValidateRequest(a.Context(), asked))
	}
	a.check(openapi3filter.ValidateResponse(a.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: asked, Status: a.StatusCode, Header: a.Header,
		Body: io.NopCloser(strings.NewReader(a.seen.String())), Options: options,
	}))
	return a.seen.String()
}

func (a *answer) want(status int, patterns ...string) string {
	a.Helper()
	_, err := io.Copy(&a.seen, a.lines)
	a.check(err)
	if a.StatusCode != status {
		a.Fatalf("%s %s %.200s: got %d, want %d: %.3000s", a.Request.Method, a.Request.URL.RequestURI(), a.sent,
			a.StatusCode, status, &a.seen)
	}
	a.holds(a.seen.String(), patterns...)
	return a.end()
}

func (c client) call(route, body string, status int, patterns ...string) string {
	c.Helper()
	return c.open(route, body).want(status, patterns...)
}

func (c client) field(text, name string) string {
	c.Helper()
	var fields map[string]any
	c.check(json.Unmarshal([]byte(text), &fields))
	value, _ := fields[name].(string)
	return value
}

// create returns the sandbox's path.
func (c client) create(body string) string {
	c.Helper()
	return "/v1/sandboxes/" + c.field(c.call("POST /v1/sandboxes", body, http.StatusCreated), "id")
}

// script is the body of an exec. Each of more is a JSON member.
func script(command string, more ...string) string {
	var quoted bytes.Buffer
	_ = json.NewEncoder(&quoted).Encode(command)
	return "{" + strings.Join(append(more, `"command":`+quoted.String()), ",") + "}"
}

func (c client) run(box, command string, patterns ...string) string {
	c.Helper()
	return c.call("POST "+box+"/exec", script(command), http.StatusOK, patterns...)
}
