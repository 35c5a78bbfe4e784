package pullrequest

import (
	"encoding/json"
	"io"
	"strings"
)

// GitHub's IDs are opaque, so the gateway asks the server what one stands for. If there is no answer, the result is
// zero, and passes no check.

// node is a repository, a pull request or a comment.
type node struct {
	ID                                   string
	Type                                 string `json:"__typename"`
	ViewerDidAuthor                      bool
	BaseRefName, HeadRefName, HeadRefOid string
	Repository, HeadRepository           struct{ ID string }
	PullRequest                          *node
}

const pullFields = "__typename viewerDidAuthor baseRefName headRefName headRefOid " +
	"repository { id } headRepository { id }"

// query returns the one field at the top of a query's result.
func (a *apiCall) query(document string, variables map[string]any) (found node) {
	const largest = 1 << 20
	body, _ := json.Marshal(map[string]any{"query": document, "variables": variables})
	response, err := a.ask(a.request, a.graphQL, "", body)
	if err != nil {
		return found
	}
	defer response.Body.Close()
	var result struct{ Data map[string]node }
	_ = json.NewDecoder(io.LimitReader(response.Body, largest)).Decode(&result)
	for _, found = range result.Data {
		break
	}
	return found
}

func (a *apiCall) lookUpNode(id string) node {
	return a.query("query Subject($id: ID!) { node(id: $id) { ... on PullRequest { "+pullFields+" } "+
		"... on IssueComment { __typename viewerDidAuthor repository { id } pullRequest { id } } } }",
		map[string]any{"id": id})
}

func (a *apiCall) lookUpPull(repo repository, number int) node {
	owner, name, _ := strings.Cut(repo.path, "/")
	found := a.query("query Subject($owner: String!, $name: String!, $number: Int!) { "+
		"repository(owner: $owner, name: $name) { pullRequest(number: $number) { "+pullFields+" } } }",
		map[string]any{"owner": owner, "name": name, "number": number})
	if found.PullRequest == nil {
		return node{}
	}
	return *found.PullRequest
}

// withID returns the workspace's repository that has an ID.
func (a *apiCall) withID(id string) (_ repository, found bool) {
	for _, repo := range a.repositories() {
		owner, name, _ := strings.Cut(repo.path, "/")
		const document = "query RepositoryInfo($owner: String!, $name: String!) { " +
			"repository(owner: $owner, name: $name) { id } }"
		if id != "" && a.query(document, map[string]any{"owner": owner, "name": name}).ID == id {
			return repo, true
		}
	}
	return repository{}, false
}

func (a *apiCall) checkRepositoryID(what, id string) error {
	if _, isOwn := a.withID(id); !isOwn {
		return &refusal{what, "the server does not show it to be for a remote that you gave this workspace"}
	}
	return nil
}

// checkNode judges the subject of a call. base is the branch that the call would have a pull request merge into, or
// nil. A pull request may be set to merge by itself, so only one of the sandbox's own branches gets a new base.
func (a *apiCall) checkNode(what string, subject node, wanted subject, base any) error {
	isComment := subject.Type == "IssueComment" && subject.PullRequest != nil
	if (wanted == usersComment && !isComment) || (wanted != usersComment && subject.Type != "PullRequest") {
		return &refusal{what, "the server does not show it to be about a pull request"}
	}
	if err := a.checkRepositoryID(what, subject.Repository.ID); err != nil {
		return err
	}
	if wanted != anyPull && !subject.ViewerDidAuthor {
		return &refusal{what, "somebody else wrote what it would change"}
	}
	if base == nil || base == subject.BaseRefName {
		return nil
	}
	history := newHistory(a.gitDir, nil, nil)
	defer history.close()
	head, isOwn := a.withID(subject.HeadRepository.ID)
	if !isOwn || !a.isAgents(head, branches+subject.HeadRefName, subject.HeadRefOid, history) {
		return &refusal{what, "it would change the base of a branch that no sandbox of yours made"}
	}
	return nil
}
