package pullrequest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// A code host's token may come with an agent's set-up, such as for an MCP server. Nobody has granted it to the run, and
// every command can use it. So it only reads, until a permit lifts the default denial of pushes or of the API.

// IsCodeHost judges by a host's name, and by the hosts that the user has given the credential for GitHub.
func IsCodeHost(p *policy.Policy, target policy.Target) bool {
	isKnown := func(label string) bool {
		return wordlist.Has("github githubcopilot gitlab gitea forgejo codeberg bitbucket", label)
	}
	return slices.ContainsFunc(strings.Split(target.Name, "."), isKnown) || isGitHub(p, target)
}

func isGitHub(p *policy.Policy, target policy.Target) bool {
	return slices.ContainsFunc(p.KnownCredentials(), func(c policy.Credential) bool {
		return c.Name == "github" && c.Covers(target)
	})
}

// KeepToReads refuses a request that could write with such a token.
func KeepToReads(p *policy.Policy, target policy.Target, request *http.Request) error {
	name, host := request.URL.Path, target.Name
	isAPI := layout.IsAPIHost(host) || strings.HasPrefix(strings.ToLower(name), "/api/")
	isPlainPost := request.Method == http.MethodPost && hasPlainPath(request)
	set := anyCall
	if !isAPI && hasPlainPath(request) && gitPath().MatchString(name) {
		set = anyPush
	}
	// Scope.Limit judges each request to GitHub, whichever token it has.
	if p.Permits(set) || (p.Permits(paths.PullRequest) && isGitHub(p, target)) {
		return nil
	}
	for header := range request.Header {
		if overrideHeader().MatchString(header) {
			delete(request.Header, header)
		}
	}
	switch {
	case isMCP(host, request.URL):
		request.Header.Del("Connection") // it could have the next header dropped
		request.Header.Set("X-MCP-Readonly", "true")
	case isRead(request) && isOnlyRead(request):
	case isPlainPost && set == anyPush && strings.HasSuffix(name, "/git-upload-pack"):
	case isPlainPost && (name == "/graphql" || name == "/api/graphql") && isQuery(request):
	default:
		return errors.New("it comes with your set-up, and so only reads; allow more with --permit " + set)
	}
	return nil
}

// isMCP is true for GitHub's and GitLab's own MCP servers, which take each call as a POST.
func isMCP(host string, address *url.URL) bool {
	name := strings.TrimSuffix(address.EscapedPath(), "/")
	isGitHubs := strings.Contains(host, "copilot") && paths.Within(name, "/mcp")
	return name == path.Clean(address.Path) && (isGitHubs || name == "/api/v4/mcp")
}

// isQuery leaves the request with exactly the GraphQL that it has judged.
func isQuery(request *http.Request) bool {
	const largest = 1 << 20
	var body struct {
		Query     string          `json:"query"`
		Variables json.RawMessage `json:"variables,omitempty"`
		Operation *string         `json:"operationName,omitempty"`
	}
	data, err := io.ReadAll(io.LimitReader(request.Body, largest))
	if err != nil || json.NewDecoder(bytes.NewReader(data)).Decode(&body) != nil || hasMutation(body.Query) {
		return false
	}
	data, _ = json.Marshal(body) // it has just been decoded
	request.Header.Set("Content-Type", "application/json")
	request.Header.Del("Content-Encoding")
	setBody(request, data)
	return true
}
