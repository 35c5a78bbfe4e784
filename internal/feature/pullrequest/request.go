package pullrequest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// server judges the requests to one host.
type server struct {
	*Scope
	next   http.RoundTripper
	target policy.Target
	report func(*gateway.BlockedError)
	// credential is the host's. isNamed says that the policy asks for it apart from the permit.
	credential string
	isNamed    bool
	// isCodeHost is false for the host of any other credential, where only pushes are judged.
	isCodeHost bool
}

// The sets of commands whose permits lift a limit, if the credential is named too.
const (
	anyPush = "@remote-git"
	anyCall = "@forge"
)

// refusal is an error that says what is refused, and why.
type refusal struct{ what, why string }

func (r *refusal) Error() string { return r.what + ": " + r.why }

func (s *server) isLifted(set string) bool { return s.isNamed && s.policy.Permits(set) }

// block tells the user of a refusal, which the permit for set would lift.
func (s *server) block(r *refusal, set string) *gateway.BlockedError {
	const longest = 300
	block := &gateway.BlockedError{
		Category: "network", What: printable.Short(r.what, longest),
		Hint: fmt.Sprintf("%s; do it yourself, or go beyond %s with --permit %s --credential %s",
			printable.Short(r.why, longest), paths.PullRequest, set, s.credential),
	}
	s.report(block)
	return block
}

// RoundTrip sends a request on, or answers it with a refusal.
func (s *server) RoundTrip(request *http.Request) (*http.Response, error) {
	isPush := !isRead(request) && strings.Contains(strings.ToLower(request.URL.Path), "git-receive-pack")
	if !s.isCodeHost && !isPush {
		return s.next.RoundTrip(request)
	}
	request = request.Clone(request.Context())
	if request.Body == nil {
		request.Body = http.NoBody
	}
	set, send := anyCall, s.call
	if repo, service := s.gitService(request); service != "" {
		set = anyPush
		send = func(request *http.Request) (*http.Response, error) { return s.serveGit(request, repo, service) }
	}
	for name := range request.Header {
		if overrideHeader().MatchString(name) {
			delete(request.Header, name)
		}
	}
	if s.isLifted(set) {
		return s.next.RoundTrip(request)
	}
	response, err := send(request)
	if refused, isRefused := errors.AsType[*refusal](err); isRefused {
		text := "cordon: " + s.block(refused, set).Error()
		if strings.HasPrefix(request.Header.Get("Content-Type"), "application/x-git-") {
			return answer(request, http.StatusForbidden, "text/plain", []byte(text+"\n")), nil
		}
		message, _ := json.Marshal(map[string]string{"message": text})
		return answer(request, http.StatusForbidden, "application/json", message), nil
	}
	return response, err
}

// overrideHeader matches those that make some servers use another method or path than the one that was judged.
var overrideHeader = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^x[-_](http[-_]method|method[-_]override|original[-_]|rewrite[-_]url)`)
})

// gitPath matches a repository's path, and a service of git's or of Git LFS's.
var gitPath = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(/.+?)/(git-upload-pack|git-receive-pack|(?:info/lfs|gitlab-lfs)/.+)$`)
})

// gitService returns "" unless a request writes to one of git's services. Anywhere in an API, the end of a path can be
// the name of a file or a branch.
func (s *server) gitService(request *http.Request) (repo repository, service string) {
	match := gitPath().FindStringSubmatch(request.URL.Path)
	isAPI := layout.IsAPIHost(s.target.Name) || strings.HasPrefix(strings.ToLower(request.URL.Path), "/api/")
	if match == nil || isAPI || !hasPlainPath(request) || isRead(request) {
		return repo, ""
	}
	return newRepository(s.target, match[1]), match[2]
}

// hasPlainPath reports whether all servers read a request's address in the same way, and it has no parameters.
func hasPlainPath(request *http.Request) bool {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.~/"
	name := request.URL.EscapedPath()
	return request.URL.RawQuery == "" && name == path.Clean(name) && strings.Trim(name, plain) == ""
}

func isRead(request *http.Request) bool {
	return request.Method == http.MethodGet || request.Method == http.MethodHead
}

func (s *server) serveGit(request *http.Request, repo repository, service string) (*http.Response, error) {
	isPost, isOwn := request.Method == http.MethodPost, slices.Contains(s.repos, repo)
	isLFSObject := strings.HasPrefix(service, "info/lfs/objects/") || strings.HasPrefix(service, "gitlab-lfs/objects/")
	// A path of any repository passes only with git's own type. With another, it may be a page that takes a form.
	kind, _, _ := strings.Cut(request.Header.Get("Content-Type"), ";")
	switch {
	case isPost && service == "git-receive-pack":
		return s.push(request, repo)
	case isPost && service == "git-upload-pack" && kind == "application/x-git-upload-pack-request":
	case isOwn && (isLFSObject || service == "info/lfs/verify") && (isPost || request.Method == http.MethodPut):
	case isPost && service == "info/lfs/locks/verify" && kind == lfsType:
	case isPost && service == "info/lfs/objects/batch":
		fields, err := s.readObject(request)
		if err != nil {
			return nil, err
		}
		if fields["operation"] != "download" || !hasOnly(fields, "operation objects transfers ref hash_algo") {
			return nil, &refusal{"an upload to " + repo.String(), notOwn}
		}
	default:
		return nil, s.unlisted(request)
	}
	return s.next.RoundTrip(request)
}

const (
	notOwn  = "that is none of the remotes that you gave this workspace"
	lfsType = "application/vnd.git-lfs+json"
)

func (s *server) describe(request *http.Request) string {
	return request.Method + " " + s.target.Pattern() + request.URL.EscapedPath()
}

func (s *server) unlisted(request *http.Request) error {
	return &refusal{s.describe(request), "it is neither a read nor a step of a pull request"}
}

// answer returns a response of the gateway's own. A client reads none until it has sent its whole request.
func answer(request *http.Request, status int, contentType string, body []byte) *http.Response {
	_, _ = io.Copy(io.Discard, request.Body)
	_ = request.Body.Close()
	return &http.Response{
		StatusCode: status, Request: request, Header: http.Header{"Content-Type": {contentType}},
		ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
	}
}

// ask sends a request of the gateway's own, with the client's login and nothing else that the client chose.
func (s *server) ask(client *http.Request, path, query string, body []byte) (*http.Response, error) {
	address := *client.URL
	address.Path, address.RawPath, address.RawQuery = path, "", query
	request := &http.Request{
		Method: http.MethodGet, URL: &address, Host: client.Host, Header: http.Header{"User-Agent": {"git/cordon"}},
	}
	if body != nil {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/json")
		setBody(request, body)
	}
	if login := client.Header.Get("Authorization"); login != "" {
		request.Header.Set("Authorization", login)
	}
	return s.next.RoundTrip(request.WithContext(client.Context()))
}

func setBody(request *http.Request, body []byte) {
	request.Body = io.NopCloser(bytes.NewReader(body))
	request.ContentLength = int64(len(body))
	request.TransferEncoding, request.GetBody = nil, nil
}
