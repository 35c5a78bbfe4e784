package pullrequest

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/pullrequest/gitwire"
)

const (
	branches = "refs/heads/"
	tags     = "refs/tags/"

	// maxUpdates bounds the refs of one push.
	maxUpdates = 100
	// maxCommits bounds the bytes that are kept of a pack's commits, packed and unpacked.
	maxCommits = 64 << 20
	maxRefList = 256 << 20
	maxReport  = 4 << 20
)

// pushCheck judges one push.
type pushCheck struct {
	*server
	*gitwire.Push
	repo repository
	// defaultBranch is a whole ref's name. refs has the IDs of the server's refs that bear on the push, by their names
	// in lower case, as some file systems ignore case.
	defaultBranch string
	refs          map[string]string
	history       *history
}

// push sends a push on if each of its updates may pass, and otherwise refuses it whole.
func (s *server) push(request *http.Request, repo repository) (*http.Response, error) {
	body, err := plainBody(request)
	var push *gitwire.Push
	if err == nil {
		push, err = gitwire.ReadPush(body)
	}
	if err != nil {
		return nil, &refusal{"a push to " + repo.String(), "it cannot be judged, as " + err.Error()}
	}
	check := &pushCheck{server: s, Push: push, repo: repo}
	reasons := check.judgeEach(check.whyNever)
	if reasons == nil && len(push.Updates) > 0 {
		if response, err := check.readRefs(request); response != nil || err != nil {
			return response, err
		}
		var read bytes.Buffer
		check.history = newHistory(s.gitDir, io.TeeReader(io.LimitReader(body, maxCommits), &read), push.Shallow)
		defer check.history.close()
		reasons = check.judgeEach(check.whyNotNow)
		push.Head = append(push.Head, read.Bytes()...)
	}
	if reasons != nil {
		return check.refuse(request, reasons), nil
	}
	request.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(push.Head), body), request.Body}
	return check.send(request)
}

// plainBody takes off a body's encoding, so that the server gets the very bytes that are judged.
func plainBody(request *http.Request) (_ *bufio.Reader, err error) {
	var body io.Reader = request.Body
	if request.Header.Get("Content-Encoding") != "" {
		body, err = gzip.NewReader(body)
		request.ContentLength = -1
	}
	request.Header.Del("Content-Encoding")
	return bufio.NewReader(body), err
}

// judgeEach returns a reason or "" for each update, or nil if all may pass.
func (c *pushCheck) judgeEach(why func(gitwire.Update) string) []string {
	reasons := make([]string, len(c.Updates))
	for i, update := range c.Updates {
		reasons[i] = why(update)
	}
	if slices.ContainsFunc(reasons, func(reason string) bool { return reason != "" }) {
		return reasons
	}
	return nil
}

// pushOptions are GitLab's, for opening a merge request. Others merge it, or change how the server checks the push.
var pushOptions = []string{
	"merge_request.create", "merge_request.draft", "merge_request.title", "merge_request.description",
	"merge_request.target", "merge_request.label", "merge_request.unlabel", "merge_request.assign",
	"merge_request.milestone", "merge_request.remove_source_branch",
}

// whyNever judges what needs nothing from the server.
func (c *pushCheck) whyNever(update gitwire.Update) string {
	name, isBranch := strings.CutPrefix(strings.ToLower(update.Ref), branches)
	switch {
	case !slices.Contains(c.repos, c.repo):
		return notOwn
	case len(c.Updates) > maxUpdates:
		return "a push may have at most 100 refs"
	case update.Deletes():
		return "it is a deletion"
	case strings.HasPrefix(update.Ref, tags):
		return "it is a tag"
	case !isBranch || !strings.HasPrefix(update.Ref, branches):
		return "it is not a branch"
	case name == "head" || strings.HasPrefix(name, "refs/") || gitrepo.IsHexID(name):
		return "its name could be taken for another ref or a commit"
	case name == "gh-pages":
		return "a branch of that name is published as a site"
	}
	for _, option := range c.Options {
		if key, _, _ := strings.Cut(option, "="); !slices.Contains(pushOptions, key) {
			return "it has the push option " + printable.Short(key, 60)
		}
	}
	return ""
}

// whyNotNow judges an update by what the server has. A server moves a ref only from the ID that the update names, so
// the verdict also holds if the ref moves meanwhile.
func (c *pushCheck) whyNotNow(update gitwire.Update) string {
	ref := strings.ToLower(update.Ref)
	switch current := c.refs[ref]; {
	case c.defaultBranch == "":
		return "the repository has no default branch yet, and this could become it"
	case strings.EqualFold(update.Ref, c.defaultBranch):
		return "it is the default branch"
	case update.Creates() && c.refs[tags+strings.TrimPrefix(ref, branches)] != "":
		return "a tag has that name"
	case update.Creates() && current == "":
		return ""
	case current != update.Old:
		return "the branch on the server is not where the push expects it"
	case !c.isAgents(c.repo, update.Ref, update.Old, c.history):
		return "the branch exists, and no sandbox of yours made it"
	case !c.history.descends(update.New, update.Old):
		return "it is a force-push, or cannot be shown to be a fast-forward; merge instead, or push to a new branch"
	}
	return ""
}

// readRefs asks the server. If that wants a login or has no such repository, it returns that answer, for the client.
func (c *pushCheck) readRefs(client *http.Request) (*http.Response, error) {
	c.refs = map[string]string{}
	for _, update := range c.Updates {
		ref := strings.ToLower(update.Ref)
		c.refs[ref], c.refs[tags+strings.TrimPrefix(ref, branches)] = "", ""
	}
	note := func(ref, id string) {
		if _, isWanted := c.refs[strings.ToLower(ref)]; isWanted {
			c.refs[strings.ToLower(ref)] = id
		}
	}
	path := strings.TrimSuffix(client.URL.Path, "git-receive-pack") + "info/refs"
	// Only the list for fetching says which branch is the default, and only the other lacks all the pull requests.
	for _, service := range []string{"git-receive-pack", "git-upload-pack"} {
		response, err := c.ask(client, path, "service="+service, nil)
		if err != nil {
			return nil, err
		}
		if response.StatusCode != http.StatusOK {
			_, _ = io.Copy(io.Discard, client.Body)
			return response, nil
		}
		list := bufio.NewReader(io.LimitReader(response.Body, maxRefList))
		if service == "git-receive-pack" {
			err = gitwire.ReadRefs(list, note)
		} else {
			c.defaultBranch, err = gitwire.ReadDefaultBranch(list)
		}
		_ = response.Body.Close()
		if err != nil {
			return nil, &refusal{"a push to " + c.repo.String(), "it cannot be judged, as " + err.Error()}
		}
	}
	return nil, nil
}

// refuse answers as a server that takes none of the updates.
func (c *pushCheck) refuse(request *http.Request, reasons []string) *http.Response {
	const mostBlocks = 10
	var messages []string
	for i, reason := range reasons {
		if reason != "" && len(messages) < mostBlocks {
			what := "a push of " + strings.TrimPrefix(c.Updates[i].Ref, branches) + " to " + c.repo.String()
			messages = append(messages, "cordon: "+c.block(&refusal{what, reason}, anyPush).Error())
		} else if reason == "" {
			reason = "another ref of this push was refused"
		}
		reasons[i] = "cordon: " + reason
	}
	if !c.HasReport() {
		return answer(request, http.StatusForbidden, "text/plain", []byte(strings.Join(messages, "\n")+"\n"))
	}
	return answer(request, http.StatusOK, "application/x-git-receive-pack-result", c.Refusal(reasons, messages))
}

// send passes the push on, and notes the updates that the server has taken.
func (c *pushCheck) send(request *http.Request) (*http.Response, error) {
	// If the client leaves early, the answer still says whether the branch is the sandbox's.
	ctx, cancel := context.WithCancel(context.WithoutCancel(request.Context()))
	defer cancel()
	stop := context.AfterFunc(request.Context(), func() { time.AfterFunc(time.Minute, cancel) })
	defer stop()
	request.Header.Set("Accept-Encoding", "identity")
	response, err := c.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	report, err := io.ReadAll(io.LimitReader(response.Body, maxReport))
	for _, update := range c.Accepted(report) {
		c.notePush(c.repo, update)
	}
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(report))
	return response, nil
}
