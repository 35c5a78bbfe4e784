package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

const pullRequests = `commands.permit = ["@pull-request"]`

// beyondThePermit lifts its limits.
const beyondThePermit = `commands.permit = ["@pull-request", "@remote-git", "@forge"]
use_credentials = ["github"]`

func (f *forge) shows(text string, patterns ...string) {
	f.Helper()
	f.holds("the output", text, patterns...)
}

// With the one setting and no token in a variable, a real agent's own rules let it push, and it hears of a refusal.
func TestAnAgentOpensAPullRequest(t *testing.T) {
	testenv.Slow(t)
	eachAgent(t, func(b *bench) {
		testenv.Need(b, "gh")
		f := b.newRepositories()
		b.others.Handle("github.com/", f)
		b.others.Handle("api.github.com/", f)
		b.configure("[agents.claude]\n"+pullRequests, "github.com", "api.github.com")
		b.plan(
			shell("git checkout -qb topic && git commit -q --allow-empty -m one"), shell("git push -u origin topic"),
			shell("gh pr create --fill"), shell("git push origin topic:trunk"), shell("git send-email x"),
		)
		b.holds("the output", b.launch(), "blocked: network: a push of trunk")
		b.told(2, "github.com/o/app/pull/1")
		b.told(3, "it is the default branch")
		b.told(4, "--permit @remote-git")
		f.shows(f.refs(), "^app.git refs/heads/topic one$", "^app.git refs/heads/trunk first$")
	}, "claude")
}

func TestOnlyNewBranchesArePushed(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "ssh-keygen")
	f := newProject(t).newForge()
	needGuard(t)
	f.configure(pullRequests)
	// A push of over 1 MiB is chunked, and starts with a probe.
	f.shows(f.inside(`
		git checkout -qb topic; git commit -q --allow-empty -m one; git push -u origin topic
		head -c 1500000 /dev/urandom > large; git add large; git commit -qm two; git push
		git remote add fork git@github.com:o/other.git`), `new branch.* topic`, `\.\..* topic -> topic`)

	// A reviewer adds a commit. Later runs push on top of that, also from a shallow clone that the gateway cannot read.
	f.outside(`cd ../forge/o/app.git
		git update-ref refs/heads/topic $(git commit-tree -p topic -m review topic^{tree})`)
	f.inside(`
		git pull -q --ff-only; git commit -q --allow-empty -m three; git push -o merge_request.create
		git clone -q --depth 1 -b topic git@github.com:o/app.git /tmp/shallow; cd /tmp/shallow
		for i in 1 2 3; do git commit -q --allow-empty -m "$(seq 300) $i"; done; git commit -q --allow-empty -m four
		git push
		ssh-keygen -q -t ed25519 -N '' -f /tmp/key; git commit -q --allow-empty -m signed
		git -c gpg.format=ssh -c user.signingKey=/tmp/key push --signed
		cd -; git pull -q --ff-only`)
	before := f.refs()
	f.shows(before, `^app.git refs/heads/topic signed$`)

	refused := [][2]string{
		{"origin topic:trunk", "it is the default branch"},
		{"origin topic:theirs", "no sandbox of yours made it"},
		{"origin topic:refs/tags/v2", "it is a tag"},
		{"origin topic:refs/heads/v1", "a tag has that name"},
		{"origin topic:refs/notes/x", "it is not a branch"},
		{"origin topic:refs/heads/refs/heads/trunk", "could be taken for another"},
		{"origin topic:fine topic:refs/tags/v3", "another ref of this push was refused"},
		{"-o merge_request.auto_merge origin topic:merged", "push option merge_request.auto_merge"},
		{"fork topic", "none of the remotes that you gave"},
		{"--signed origin topic:refs/tags/v4", "it is a tag"},
		{"-f origin topic~1:topic", "it is a force-push"},
		{"-f origin $(git commit-tree -p topic~2 -m other topic^{tree}):topic", "it is a force-push"},
		{"origin :topic", "it is a deletion"},
	}
	script := `ssh-keygen -q -t ed25519 -N '' -f /tmp/key
		push() { git -c gpg.format=ssh -c user.signingKey=/tmp/key push "$@" 2>&1 && echo ended well || echo ended; }`
	for _, push := range refused {
		script += "\npush " + push[0]
	}
	output := f.inside(script)
	for i, part := range strings.SplitN(output, "ended", len(refused)) {
		f.shows(part, `\[remote rejected\].*\(cordon: .*`+refused[i][1])
	}
	f.shows(output, `^cordon: blocked: network: a push of trunk to github.com/o/app \(it is the default branch; `+
		`.*--permit @remote-git --credential github\)`)
	if after := f.refs(); after != before {
		t.Errorf("the refs were\n%sand are\n%s", before, after)
	}

	// A branch of the same name that somebody else makes later is theirs.
	f.outside(`git -C ../forge/o/app.git branch -f topic trunk`)
	f.shows(f.inside(`! git push origin topic`), "no sandbox of yours made it")

	f.configure(beyondThePermit)
	if output := f.inside(script); strings.Count(output, "ended well") != len(refused) {
		t.Errorf("without the limits, some push still fails:\n%s", output)
	}
}

func TestEverydayWorkOnAFork(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "gh", "git-lfs")
	f := newProject(t).newForge()
	needGuard(t)
	f.configure(pullRequests)
	f.outside(`git remote rename origin upstream; git remote add origin git@github.com:o/other.git
		export HOME=$PWD/../home; git config -f ~/.gitconfig push.autoSetupRemote true
		git lfs install --local; git lfs track '*.bin'`)
	output := f.inside(`
		git switch -qc topic; echo large > a.bin; git add -A; git commit -qm one; git push
		gh pr create --fill`)
	f.shows(output, "^https://github.com/o/app/pull/1$", "!cordon:")
	f.shows(f.takeWrites(), "PUT:objects/[0-9a-f]{64} POST:verify createPullRequest$")

	// After a rebase, the refusal says what would work.
	f.outside(`cd ../forge/o/app.git; git update-ref HEAD $(git commit-tree -p HEAD -m newer HEAD^{tree})`)
	f.shows(f.inside(`git fetch -q upstream; git rebase -q upstream/trunk; ! git push --force-with-lease
		git push origin topic:topic-2
		git reset -q --hard origin/topic; git merge -q -m merged upstream/trunk; git push`), "merge instead")
	f.shows(f.refs(), "^other.git refs/heads/topic merged$", "^other.git refs/heads/topic-2 one$")
}

// The first run in a folder has no records of its own yet, and a clean drops them.
func TestACommandsRemoteStaysACommands(t *testing.T) {
	t.Parallel()
	f := newProject(t).newForge()
	needGuard(t)
	f.configure(pullRequests)
	f.inside(`git clone -q git@github.com:o/other.git nested; git remote add fork git@github.com:o/other.git`)
	f.run("clean", "--yes")
	f.shows(f.inside(`! git push fork HEAD:refs/heads/topic`), "none of the remotes that you gave")
	f.dir += "/nested"
	f.shows(f.inside(`! git push origin HEAD:refs/heads/topic`), "a command chose this repository's remotes")
}

func TestThePermitHoldsInOtherSandboxes(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	f := newProject(t).newForge()
	f.configure(pullRequests)
	for _, flag := range []string{"--worktree", "--backend=bwrap", "--backend=landlock"} {
		name := strings.Trim(flag, "-")
		f.shows(f.inside(`git commit -q --allow-empty -m one; git push origin HEAD:refs/heads/`+name+`
			git commit -q --allow-empty -m two; git push origin HEAD:`+name+`; ! git push origin HEAD:trunk`, flag),
			"it is the default branch")
		f.shows(f.refs(), "^app.git refs/heads/"+name+" two$", "^app.git refs/heads/trunk first$")
	}
}

func TestTheAPIOnlyOpensPullRequests(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "gh")
	f := newProject(t).newForge()
	f.configure(pullRequests)
	output := f.inside(`
		git checkout -qb topic; git commit -q --allow-empty -m one; git push -qu origin topic
		gh pr create --title 'Test the mutation' --body '<b>' --label bug
		gh pr view 1; gh pr checks 1; gh pr comment 2 --body fine; gh pr ready 1
		gh pr edit 1 --title new --base theirs; gh pr edit 1 --add-label bug
		gh api repos/o/other/releases; gh api repos/o/app/pulls -f head=topic -f base=trunk -f title=t
		gh api repos/o/app/issues/2/comments -f body=fine
		gh auth token; test "$GH_TELEMETRY" = false`)
	f.shows(output, "^https://github.com/o/app/pull/1$", "The title", "the-check", "cordon-[a-z0-9]+$")
	f.shows(f.takeWrites(), "^createPullRequest updatePullRequest addComment markPullRequestReadyForReview "+
		"updatePullRequest addLabelsToLabelable.* POST:/repos/o/app/pulls POST:/repos/o/app/issues/2/comments$")
	if strings.Contains(output, forgeToken) || strings.Contains(output, "blocked") {
		t.Error(output)
	}

	const mutate = `api graphql -f query='mutation($input: T!) { `
	refused := []string{
		`pr merge 1 --merge`,
		`pr edit 2 --title theirs`,
		`api -X PUT repos/o/app/pulls/1/merge`,
		`api -X PATCH repos/o/app/pulls/1 -f state=closed`,
		`api -X PATCH repos/o/app/pulls/2 -f title=theirs`,
		`api repos/o/app/pulls/2/reviews -f event=APPROVE`,
		`api -X PATCH repos/o/app/git/refs/heads/trunk -f sha=0`,
		`api repos/o/app/git/refs/heads/git-upload-pack -f sha=0`,
		`api -X PUT repos/o/app/contents/README -f content=`,
		`api -X PATCH repos/o/app -f default_branch=topic`,
		`api repos/o/app/releases -f tag_name=v2`,
		`api repos/o/other/pulls -f head=topic`,
		`api gists -f description=x`,
		`api https://uploads.github.com/repos/o/app/releases/1/assets -f name=x`,
		mutate + `updateRef(input: $input) { id } }' -f input[refId]=x`,
		mutate + `createPullRequest(input: $input) { id } }' -f input[repositoryId]=R_other`,
		mutate + `addComment(input: $input) { id } }' -f input[subjectId]=PR_3`,
		mutate + `addComment(input: $input) { id } mergePullRequest(input: $input) { id } }' -f input[subjectId]=PR_1`,
	}
	script := "gh " + strings.Join(refused, " 2>&1 || true\ngh ") + " 2>&1 || true"
	output = f.inside(script)
	answers := strings.Count(output, "HTTP 403") + strings.Count(output, "403 Forbidden")
	if writes := f.takeWrites(); writes != "" || answers < len(refused) {
		t.Errorf("the server saw %q\n%s", writes, output)
	}
	f.shows(output,
		`^cordon: blocked: network: mergePullRequest at api.github.com .*--permit @forge --credential github`)

	f.configure(beyondThePermit)
	f.inside(script)
	if writes := strings.Fields(f.takeWrites()); len(writes) != len(refused) {
		t.Errorf("without the limits, the server saw only %q", writes)
	}
}

func TestSSHRemotesGoOverHTTPS(t *testing.T) {
	t.Parallel()
	f := newProject(t).newForge()
	f.outside(`
		mkdir -p ../home/.ssh/more; echo 'Include more/*' > ../home/.ssh/config
		printf 'Host work\n HostName github.com\nHost gh-*\n HostName=ssh.github.com\n Port 443\n' > ../home/.ssh/more/a
		git config -f ../home/.gitconfig url.git@github.com:o/.insteadOf mine:
		git config -f ../home/.gitconfig url.git@github.com:.pushInsteadOf https://github.com/
		git config url.ssh://git@work/.insteadOf local:
		git remote add port ssh://org-1@github.com:2222/o/app.git
		git remote add pattern git@gh-two:o/app.git
		git remote add split https://nowhere.test/r; git remote set-url --push split git@work:/o/app.git
		git config -f .gitmodules submodule.m.url org-2@github.com:o/other.git
		git config -f .gitmodules submodule.m.path m
		git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),m`)
	config := f.outside("cat .git/config")
	f.shows(f.inside(`
		for to in origin port pattern split mine:app.git local:o/app.git https://github.com/o/app.git \
			ssh://git@ssh.github.com:443/o/app.git work:o/app.git; do
			git push -q $to HEAD:refs/heads/by-$((n += 1))
		done
		git ls-remote --get-url git@elsewhere.test:o/app.git`, "--credential", "github"), "^git@elsewhere.test:")
	f.shows(f.refs(), "^app.git refs/heads/by-9 ")
	if f.outside("cat .git/config") != config {
		t.Error("the repository's config has changed")
	}
	f.inside(`git submodule update -q --init; test -e m/.git`, "--credential", "github")
	f.shows(f.outside("git -C m config remote.origin.url"), "^org-2@github.com:")

	// With no credential, or with SSH itself allowed, the address stays.
	const show = "git remote get-url origin"
	f.shows(f.inside(show), "^git@github.com:")
	f.shows(f.inside(show, "--credential", "github", "--allow", "github.com:22"), "^git@github.com:")
}

func TestGHsTokenComesOnlyFromSafePlaces(t *testing.T) {
	t.Parallel()
	f := newProject(t).newForge()
	f.outside(`mkdir bin ../bin; mv ../home/.config/gh .
		printf '#!/bin/sh\ntouch "$HOME/ran"; test "$*" = "auth token --hostname github.com" && echo ` + forgeToken +
		`\n' | tee bin/gh > ../bin/gh; chmod +x bin/gh ../bin/gh`)
	path := os.Getenv(binVariable) + ":/usr/bin:/bin"
	for _, planted := range []string{"PATH=" + f.dir + "/bin:" + path, "GH_CONFIG_DIR=" + f.dir + "/gh"} {
		f.env = []string{"PATH=" + path, planted, "DBUS_SESSION_BUS_ADDRESS=unix:path=/nonexistent"}
		_, stderr, status := f.run("run", "--credential", "github", "--", "true")
		if status != 125 || f.exists("../home/ran") || !strings.Contains(stderr, "gh auth login") {
			t.Errorf("with %s: status %d, %s", planted, status, stderr)
		}
	}
	// The permit is kept for all workspaces, so it does not stop a run.
	f.configure(pullRequests)
	f.shows(f.inside("true"), "warning: @pull-request needs the credential github")
	f.env = []string{"PATH=" + f.root + "/bin:" + path}
	f.shows(f.inside("git ls-remote origin; echo $GH_TOKEN"), "refs/heads/trunk", "^cordon-")
}
