package pullrequest

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// subject is what a call may act on.
type subject uint8

const (
	ownRepository subject = iota
	// anyPull is a pull request to one of the workspace's repositories.
	anyPull
	// usersPull is one of those that the user's account has opened, and usersComment is its comment on any of them.
	usersPull
	usersComment
)

// route is a call of GitHub's REST API. Its path follows /repos/OWNER/NAME/, with N for a number.
type route struct {
	method, path string
	on           subject
	fields       string
}

var routes = []route{
	{"POST", "pulls", ownRepository, "title body head head_repo base draft maintainer_can_modify"},
	{"PATCH", "pulls/N", usersPull, "title body base maintainer_can_modify"},
	{"POST", "pulls/N/requested_reviewers", usersPull, "reviewers team_reviewers"},
	{"DELETE", "pulls/N/requested_reviewers", usersPull, "reviewers team_reviewers"},
	{"POST", "issues/N/comments", anyPull, "body"},
	{"POST", "pulls/N/comments/N/replies", anyPull, "body"},
	{
		"POST", "pulls/N/comments", anyPull,
		"body commit_id path side line start_line start_side in_reply_to subject_type",
	},
}

var (
	restPath = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^/repos/([^/]+/[^/]+)/(.+)$`) })
	number   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b[1-9][0-9]{0,14}\b`) })
)

// call judges all that is not for one of git's services.
func (s *server) call(request *http.Request) (*http.Response, error) {
	rest, graphQL := "", "/graphql"
	if !strings.HasPrefix(s.target.Name, "api.") { // GitHub Enterprise Server has its API beside the repositories
		rest, graphQL = "/api/v3", "/api/graphql"
	}
	api := &apiCall{server: s, request: request, graphQL: graphQL}
	path, isREST := strings.CutPrefix(request.URL.Path, rest)
	var err error
	switch {
	case isRead(request) && isOnlyRead(request):
	case !hasPlainPath(request):
		err = s.unlisted(request)
	case request.Method == http.MethodPost && request.URL.Path == graphQL:
		err = api.checkGraphQL()
	case isREST:
		err = api.checkREST(path)
	default:
		err = s.unlisted(request)
	}
	if err != nil {
		return nil, err
	}
	return s.next.RoundTrip(request)
}

// isOnlyRead reports whether a GET has none of the means by which a server could take it for a write.
func isOnlyRead(request *http.Request) bool {
	query, err := url.QueryUnescape(request.URL.RawQuery)
	isGraphQL := strings.Contains(strings.ToLower(request.URL.Path), "graphql") && hasMutation(query)
	return err == nil && request.ContentLength == 0 && request.Header.Get("Upgrade") == "" && !isGraphQL &&
		!methodParameter().MatchString(query)
}

var methodParameter = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(^|[&;]) *_method\b`) })

// apiCall judges one request to GitHub's API.
type apiCall struct {
	*server
	request *http.Request
	// graphQL is the path of that API.
	graphQL string
}

// repositories returns the workspace's that this API is for.
func (a *apiCall) repositories() []repository {
	return slices.DeleteFunc(slices.Clone(a.repos), func(r repository) bool {
		return r.server != a.target && "api."+r.server.Name != a.target.Name
	})
}

func (a *apiCall) checkREST(path string) error {
	match := restPath().FindStringSubmatch(path)
	if match == nil {
		return a.unlisted(a.request)
	}
	shape := number().ReplaceAllString(match[2], "N")
	at := slices.IndexFunc(routes, func(r route) bool { return r.method == a.request.Method && r.path == shape })
	if at < 0 || strings.Contains(match[2], "N") {
		return a.unlisted(a.request)
	}
	what, repos := a.describe(a.request), a.repositories()
	own := slices.IndexFunc(repos, func(r repository) bool { return strings.EqualFold(r.path, match[1]) })
	if own < 0 {
		return &refusal{what, notOwn}
	}
	fields, err := a.readObject(a.request)
	switch {
	case err != nil:
		return err
	case !hasOnly(fields, routes[at].fields):
		return onlyFields(what, routes[at].fields)
	case routes[at].on == ownRepository:
		return nil
	}
	pull, _ := strconv.Atoi(number().FindString(match[2]))
	return a.checkNode(what, a.lookUpPull(repos[own], pull), routes[at].on, fields["base"])
}

// readObject reads a body in JSON. It puts back its own spelling of that, with no key twice, so that the server reads
// what was judged.
func (s *server) readObject(request *http.Request) (fields map[string]any, err error) {
	const largest = 1 << 20
	body, err := plainBody(request)
	if err == nil {
		decoder := json.NewDecoder(io.LimitReader(body, largest))
		decoder.UseNumber()
		err = decoder.Decode(&fields)
	}
	if err == nil {
		_, err = io.Copy(io.Discard, request.Body) // the check for somebody else's key ends with the body
	}
	if err != nil {
		return nil, &refusal{s.describe(request), "its body is not a JSON object of at most 1 MiB"}
	}
	var spelled bytes.Buffer
	encoder := json.NewEncoder(&spelled)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(fields)
	setBody(request, spelled.Bytes())
	if !strings.HasPrefix(request.Header.Get("Content-Type"), lfsType) {
		request.Header.Set("Content-Type", "application/json; charset=utf-8")
	}
	return fields, err
}

// hasOnly reports whether each key of an object is one of some words.
func hasOnly(fields map[string]any, words string) bool {
	for key := range fields {
		if !slices.Contains(strings.Fields(words), key) {
			return false
		}
	}
	return true
}

func onlyFields(what, words string) error {
	return &refusal{what, "it may set only " + strings.ReplaceAll(words, " ", ", ")}
}
