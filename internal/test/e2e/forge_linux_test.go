package e2e

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/test/testenv"
)

const forgeToken = "gho_madeUpForTheTests0123456789"

// forge stands for GitHub: real git behind `git http-backend`, and as much of the API as gh asks for. It does all that
// the token asks, so whatever is refused was refused by Cordon.
type forge struct {
	project
	address string

	mu sync.Mutex
	// writes has each call of the API that is no read.
	writes []string
}

// newForge is newRepositories with a server of its own, and a config that leads there.
func (p project) newForge() *forge {
	f := p.newRepositories()
	root, err := newCertificate(p.root)
	p.check(err)
	server := httptest.NewUnstartedServer(f)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{p.issue(root, "api.github.com", "uploads.github.com")}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	p.Cleanup(server.Close)
	f.address = server.Listener.Addr().String()
	f.configure("")
	return f
}

// newRepositories makes o/app and o/other, and clones o/app into the workspace by its SSH address.
func (p project) newRepositories() *forge {
	testenv.Need(p, "git")
	testenv.Shell(p, p.root, `
		mkdir -p home/.config/cordon home/.config/gh
		printf '[user]\nname = T\nemail = t@example.test\n' > home/.gitconfig
		printf 'github.com:\n  user: me\n  oauth_token: `+forgeToken+`\n' > home/.config/gh/hosts.yml
		git init -q -b trunk seed; git -C seed commit -q --allow-empty -m first
		git -C seed branch theirs; git -C seed tag v1
		for name in app other; do
			git clone -q --bare seed forge/o/$name.git
			git -C forge/o/$name.git config receive.advertisePushOptions true
			git -C forge/o/$name.git config receive.certNonceSeed seed
		done
		rm -rf ws/.git; git clone -q forge/o/app.git ws; git -C ws remote set-url origin git@github.com:o/app.git`)
	return &forge{project: p}
}

// configure writes the user's config, which starts with some settings.
func (f *forge) configure(settings string) {
	text := fmt.Sprintf("%s\n[network]\nca_files = [%q]\n[network.resolve]\n", settings, f.root+"/server.pem")
	for _, host := range []string{"github.com", "api.github.com", "uploads.github.com"} {
		text += fmt.Sprintf("%q = %q\n", host, f.address)
	}
	f.check(os.WriteFile(f.root+"/home/.config/cordon/config.toml", []byte(text), 0o600))
}

// inside runs a script in a sandbox, and returns all that it and Cordon print.
func (f *forge) inside(script string, flags ...string) string {
	f.Helper()
	stdout, stderr, status := f.run(append(append([]string{"run"}, flags...), "--", "sh", "-ec", script)...)
	if status != 0 {
		f.Fatalf("status %d\n%s%s", status, stdout, stderr)
	}
	return stdout + stderr
}

func (f *forge) outside(script string) string { return testenv.Shell(f, f.dir, script) }

// refs lists the refs of all the repositories, with their subjects.
func (f *forge) refs() string {
	return f.outside(`cd ../forge/o; for name in *; do
		git -C $name for-each-ref --format="$name %(refname) %(subject)"; done`)
}

func (f *forge) takeWrites() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer func() { f.writes = nil }()
	return strings.Join(f.writes, " ")
}

func (f *forge) noteWrite(what string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.writes = append(f.writes, what)
}

func (f *forge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	_, password, _ := r.BasicAuth()
	switch {
	case err != nil:
	case password != forgeToken && !strings.HasSuffix(r.Header.Get("Authorization"), " "+forgeToken):
		w.Header().Set("WWW-Authenticate", `Basic realm="forge"`)
		w.WriteHeader(http.StatusUnauthorized)
	case strings.Contains(r.URL.Path, "/info/lfs/"):
		f.serveLFS(w, r, body)
	case r.Host == "github.com":
		git, _ := exec.LookPath("git")
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		env := []string{"GIT_PROJECT_ROOT=" + f.root + "/forge", "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me"}
		(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: env, Stderr: io.Discard}).ServeHTTP(w, r)
	case r.URL.Path == "/graphql":
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"data": %s}`, f.graphQL(body))
	default:
		if r.Method != http.MethodGet {
			f.noteWrite(r.Method + ":" + r.URL.Path)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, "{}")
	}
}

// serveLFS takes uploads as Forgejo does, on the repositories' own host.
func (f *forge) serveLFS(w http.ResponseWriter, r *http.Request, body []byte) {
	repo, step, _ := strings.Cut(r.URL.Path, "/info/lfs/")
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	var batch struct{ Objects []object }
	if step != "objects/batch" || json.Unmarshal(body, &batch) != nil {
		f.noteWrite(r.Method + ":" + step)
		fmt.Fprint(w, "{}")
		return
	}
	base := "https://github.com" + repo + "/info/lfs/"
	for _, each := range batch.Objects {
		each["actions"] = object{
			"upload": object{"href": fmt.Sprint(base, "objects/", each["oid"])},
			"verify": object{"href": base + "verify"},
		}
	}
	fmt.Fprint(w, asJSON(object{"objects": batch.Objects}))
}

// pull returns pull request 1, which is the user's, 2, which is somebody else's, or 3, which is in o/other.
func (f *forge) pull(number int) string {
	repo := map[bool]string{true: "R_app", false: "R_other"}[number < 3]
	tip, _ := os.ReadFile(f.root + "/forge/o/app.git/refs/heads/topic")
	return fmt.Sprintf(`{"__typename": "PullRequest", "id": "PR_%d", "number": %[1]d, "title": "The title",
		"url": "https://github.com/o/app/pull/%[1]d", "state": "OPEN", "viewerDidAuthor": %t, "isDraft": true,
		"baseRefName": "trunk", "headRefName": "topic", "headRefOid": %q, "mergeStateStatus": "CLEAN",
		"repository": {"id": %q}, "headRepository": {"id": %[4]q},
		"statusCheckRollup": {"nodes": [{"commit": {"statusCheckRollup": {"contexts": {"nodes": [
			{"__typename": "StatusContext", "context": "the-check", "state": "SUCCESS"}]}}}}]}}`,
		number, number != 2, bytes.TrimSpace(tip), repo)
}

func (f *forge) graphQL(body []byte) string {
	var request struct {
		Query     string
		Variables struct {
			ID, Name string
			Number   int
			PR       int `json:"pr_number"`
		}
	}
	_ = json.Unmarshal(body, &request)
	has, given := func(text string) bool { return strings.Contains(request.Query, text) }, request.Variables
	if match := regexp.MustCompile(`^\s*mutation[^{]*\{\s*(\w+)`).FindStringSubmatch(request.Query); match != nil {
		f.noteWrite(match[1])
		return map[bool]string{
			true:  `{"createPullRequest": {"pullRequest": {"id": "PR_1", "url": "https://github.com/o/app/pull/1"}}}`,
			false: "{}",
		}[match[1] == "createPullRequest"]
	}
	switch {
	case has("node(id"):
		var number int
		_, _ = fmt.Sscanf(given.ID, "PR_%d", &number)
		return `{"node": ` + f.pull(number) + `}`
	case has("pullRequests("):
		return `{"repository": {"pullRequests": {"nodes": []}}}`
	case has("query PullRequestByNumber"), has("query Subject"):
		return `{"repository": {"pullRequest": ` + f.pull(given.Number+given.PR) + `}}`
	case has("query RepositoryInfo"):
		return fmt.Sprintf(`{"repository": {"id": "R_%s", "name": %[1]q, "owner": {"login": "o"},
			"viewerPermission": "WRITE", "defaultBranchRef": {"name": "trunk"}}}`, given.Name)
	case has("labels(") && has("query Repository"):
		return `{"repository": {"labels": {"nodes": [{"id": "L_1", "name": "bug"}]}}}`
	}
	return "{}"
}
