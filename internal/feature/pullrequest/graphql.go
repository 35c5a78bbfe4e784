package pullrequest

import (
	"regexp"
	"strings"
	"sync"
)

// mutation is one of GitHub's GraphQL API. The first of its input's fields has the ID of its subject.
type mutation struct {
	on     subject
	fields string
}

var mutations = map[string]mutation{
	"createPullRequest": {
		ownRepository, "repositoryId title body draft baseRefName headRefName headRepositoryId maintainerCanModify",
	},
	"updatePullRequest": {
		usersPull, "pullRequestId title body baseRefName assigneeIds labelIds milestoneId maintainerCanModify",
	},
	"markPullRequestReadyForReview": {usersPull, "pullRequestId"},
	"convertPullRequestToDraft":     {usersPull, "pullRequestId"},
	"requestReviews":                {usersPull, "pullRequestId userIds teamIds botIds union"},
	"requestReviewsByLogin":         {usersPull, "pullRequestId userLogins teamSlugs botLogins union"},
	"addLabelsToLabelable":          {usersPull, "labelableId labelIds"},
	"removeLabelsFromLabelable":     {usersPull, "labelableId labelIds"},
	"replaceActorsForAssignable":    {usersPull, "assignableId actorIds actorLogins"},
	"addComment":                    {anyPull, "subjectId body"},
	"updateIssueComment":            {usersComment, "id body"},
}

// A GraphQL document can write only if it has one of two keywords, which it has no way to escape. So one without them
// needs no parser. One with them must have the form that gh gives it: one operation with one field, whose input is a
// variable, and no string, comment, directive or fragment that parsers could disagree on.
var (
	writingKeyword = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(^|[^A-Za-z_])(mutation|subscription)\b`)
	})
	plainMutation = sync.OnceValue(func() *regexp.Regexp {
		const form = `^ mutation\b \w* \( \$input : \w+ !? \) \{ (\w+) \( input : \$input \) (\{[\w\s,{}]*\}) \} $`
		return regexp.MustCompile(strings.ReplaceAll(form, " ", `[ \t\r\n]*`))
	})
)

func hasMutation(document string) bool { return writingKeyword().MatchString(document) }

// mutationName returns the field of a document that has the plain form, or "".
func mutationName(document string) string {
	match := plainMutation().FindStringSubmatch(document)
	if match == nil {
		return ""
	}
	// The field's selection must end with its last brace, or more fields or operations follow it.
	depth, selection := 0, match[2]
	for i, c := range selection {
		switch c {
		case '{':
			depth++
		case '}':
			depth--
		}
		if (depth == 0) != (i == len(selection)-1) {
			return ""
		}
	}
	return match[1]
}

func (a *apiCall) checkGraphQL() error {
	const known = "query variables operationName"
	body, err := a.readObject(a.request)
	if err != nil {
		return err
	}
	document, isText := body["query"].(string)
	if !isText || !hasOnly(body, known) {
		return onlyFields(a.describe(a.request), known)
	}
	if !hasMutation(document) {
		return nil
	}
	name := mutationName(document)
	if name == "" {
		const form = "mutation($input: TYPE!) { NAME(input: $input) { … } }"
		return &refusal{"a mutation at " + a.target.Pattern(), "only the form `" + form + "` can be judged"}
	}
	what := name + " at " + a.target.Pattern()
	allowed, isListed := mutations[name]
	variables, _ := body["variables"].(map[string]any)
	input, _ := variables["input"].(map[string]any)
	switch {
	case !isListed:
		return &refusal{what, "it is not a step of a pull request"}
	case !hasOnly(input, allowed.fields+" clientMutationId"):
		return onlyFields(what, allowed.fields)
	}
	id, _ := input[strings.Fields(allowed.fields)[0]].(string)
	if allowed.on == ownRepository {
		return a.checkRepositoryID(what, id)
	}
	return a.checkNode(what, a.lookUpNode(id), allowed.on, input["baseRefName"])
}
