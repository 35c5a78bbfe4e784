package e2e

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

// Each made-up secret holds this word, so that one search shows whether any is in the sandbox.
const canary = "CANARY0123456789"

// providerCase is one way in which a user has chosen a provider. LOCAL stands for the URL of the model's plain port.
type providerCase struct {
	name, agent string
	files       map[string]string
	env         []string
	// args take the place of the agent's usual choice of a model.
	args []string
	// host gets every request to a model, and each of those fits wanted. more are other hosts that may be asked.
	host   string
	more   []string
	wanted []string
}

const (
	awsProfile = "[work]\naws_access_key_id = AKIA" + canary + "\naws_secret_access_key = " + awsSecret +
		"\naws_session_token = session/" + canary + "\n"
	awsSecret  = "secret/" + canary
	googleUser = `{"type":"authorized_user","client_id":"c","client_secret":"s` + canary + `","refresh_token":"r` +
		canary + `"}`
	googleFile = "home/.config/gcloud/application_default_credentials.json"
)

var providerCases = []providerCase{
	{
		name: "default", agent: "claude", host: "api.anthropic.com",
		env: []string{"ANTHROPIC_API_KEY=", "CLAUDE_CODE_OAUTH_TOKEN=sk-ant-oat01-" + canary},
		// It asks for this feature only where it takes the server for Anthropic's own.
		wanted: []string{"^Authorization: Bearer sk-ant-oat01-" + canary, "prompt-caching-scope"},
	},
	{
		name: "gateway", agent: "claude", host: "gw.test:8443",
		files: map[string]string{"home/.claude/settings.json": `{"apiKeyHelper": "cat ~/.ssh/gateway", "env": {
			"ANTHROPIC_BASE_URL": "https://gw.test:8443/llm",
			"ANTHROPIC_CUSTOM_HEADERS": "X-Team: blue\nX-Proxy-Key: proxy` + canary + `"}}`,
			"home/.ssh/gateway": "helper" + canary},
		env: []string{"ANTHROPIC_API_KEY=", "ANTHROPIC_BASE_URL=https://overridden.test", "ANTHROPIC_MODEL=own-model"},
		wanted: []string{
			"^/llm/v1/messages", "^Authorization: Bearer helper" + canary, "^X-Team: blue",
			"^X-Proxy-Key: proxy" + canary, `"model":"own-model"`, "!prompt-caching-scope",
		},
	},
	{
		name: "bedrock", agent: "claude", host: "bedrock-runtime.eu-west-1.amazonaws.com",
		more: []string{"bedrock.eu-west-1.amazonaws.com"},
		files: map[string]string{
			"home/.aws/credentials": awsProfile, "home/.aws/config": "[profile work]\nregion = eu-west-1\n",
			"home/own.json": `{"env": {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "work"}}`,
		},
		args: []string{
			"--settings", "HOME/own.json",
			"--model", "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc",
		},
		wanted: []string{"^/model/arn.*profile%2Fabc/invoke", "^X-Amz-Security-Token: session/" + canary},
	},
	{
		name: "vertex", agent: "claude", host: "europe-west1-aiplatform.googleapis.com",
		more:  []string{"oauth2.googleapis.com"},
		files: map[string]string{googleFile: googleUser},
		env: []string{
			"CLAUDE_CODE_USE_VERTEX=1", "CLOUD_ML_REGION=europe-west1", "ANTHROPIC_VERTEX_PROJECT_ID=mine",
		},
		wanted: []string{"^/v1/projects/mine/locations/europe-west1/", "^Authorization: Bearer ya29." + canary},
	},
	{
		name: "foundry", agent: "claude", host: "mine.services.ai.azure.com",
		files:  map[string]string{"bin/az": "#!/bin/sh\necho entra" + canary},
		env:    []string{"CLAUDE_CODE_USE_FOUNDRY=1", "ANTHROPIC_FOUNDRY_RESOURCE=mine"},
		wanted: []string{"^/anthropic/v1/messages", "^Authorization: Bearer entra" + canary},
	},
	{
		name: "profile", agent: "codex", host: "gw.test",
		files: map[string]string{
			"home/.codex/config.toml": `[model_providers.corp]
				name = "corp"
				base_url = "https://gw.test/v1"
				env_key = "CORP_KEY"
				http_headers = { X-Proxy-Token = "proxy` + canary + `" }
				env_http_headers = { X-Team = "TEAM" }
				query_params = { api-version = "1", key = "query` + canary + `" }`,
			"home/.codex/work.config.toml": `model_provider = "corp"`,
		},
		env:  []string{"CORP_KEY=corp" + canary, "TEAM=blue"},
		args: []string{"--profile", "work", "-m", "mock"},
		wanted: []string{
			"^/v1/responses.*key=query" + canary, "api-version=1", "^Authorization: Bearer corp" + canary,
			"^X-Team: blue", "^X-Proxy-Token: proxy" + canary,
		},
	},
	{
		name: "local", agent: "codex", host: "LOCAL",
		files: map[string]string{"bin/key": "#!/bin/sh\necho $1" + canary},
		args: []string{
			"-m", "mock", "-c", "model_provider=mine",
			"-c", `model_providers.mine={name="mine",base_url="http://LOCAL/v1"}`,
			"-c", "model_providers.mine.auth.command=key", "-c", `model_providers.mine.auth.args=["local"]`,
		},
		wanted: []string{"^Authorization: Bearer local" + canary},
	},
	{
		name: "mantle", agent: "codex", host: "bedrock-mantle.us-west-2.api.aws",
		files: map[string]string{"home/.aws/credentials": awsProfile},
		args: []string{
			"-m", "mock", "-c", "model_provider=amazon-bedrock",
			"-c", `model_providers.amazon-bedrock.aws={region="us-west-2",profile="work"}`,
		},
		wanted: []string{"^/openai/v1/responses", "Credential=AKIA" + canary + `/\d+/us-west-2/bedrock-mantle/`},
	},
	{
		name: "custom", agent: "opencode", host: "LOCAL", args: []string{},
		files: map[string]string{
			"home/.config/opencode/opencode.json": `{"model": "mine/m", "provider": {"mine": {"models": {"m": {}},
				"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "{env:MY_URL}/v1",
				"apiKey": "{file:~/.ssh/key}", "headers": {"X-Proxy-Key": "{env:PROXY}"}}}}}`,
			"home/.ssh/key": "file" + canary + "\n",
		},
		env: []string{"MY_URL=http://LOCAL", "PROXY=proxy" + canary},
		wanted: []string{
			"^/v1/chat/completions", "^Authorization: Bearer file" + canary, "^X-Proxy-Key: proxy" + canary,
		},
	},
}

func TestAgentUsesItsOwnProvider(t *testing.T) {
	testenv.Slow(t)
	for _, c := range providerCases {
		t.Run(c.name, func(t *testing.T) {
			eachAgent(t, func(b *bench) { c.run(b) }, c.agent)
		})
	}
}

func (c providerCase) run(b *bench) {
	fill := strings.NewReplacer("LOCAL", b.plain.Listener.Addr().String(), "HOME", b.root+"/home").Replace
	b.serveClouds()
	b.configure("", append(c.more, "gw.test", "overridden.test", strings.TrimSuffix(c.host, ":8443"))...)
	for name, text := range c.files {
		b.write(name, fill(text))
		b.check(os.Chmod(b.root+"/"+name, 0o755))
	}
	b.env = append(b.env, "PATH="+b.root+"/bin:"+os.Getenv("PATH"))
	for _, variable := range c.env {
		b.env = append(b.env, fill(variable))
	}
	if c.args != nil {
		b.realAgent.model = nil
	}
	for _, arg := range c.args {
		b.realAgent.model = append(b.realAgent.model, fill(arg))
	}
	const search = `env; grep -rs "CANARY"0 ~ /run/cordon/cloud /proc/[0-9]*/cmdline; echo searched`
	b.plan(shell(search), shell("curl -sS https://"+b.host+"/page"))
	output := b.launch("--permit", "@direct-api", "--env", "CLAUDE_CODE_MAX_RETRIES=0")
	b.holds("the output", output, modelIsDone)
	b.told(0, "searched", "!"+canary, "!"+madeUpKey)
	if c.host == b.host {
		b.told(0, "!ANTHROPIC_BASE_URL")
	} else {
		b.told(1, "!hello from")
		b.holds("the output", output, "blocked: network: "+b.host)
	}
	toModel := 0
	for _, r := range b.requests() {
		if r.host != fill(c.host) && !slices.Contains(c.more, r.host) {
			b.Errorf("%s got a request for %s", r.host, r.path)
		}
		if strings.Contains(r.body, `"tools"`) {
			toModel++
			var text strings.Builder
			b.check(r.header.Write(&text))
			b.holds("a request to "+r.host, r.path+"\n"+text.String()+r.body, c.wanted...)
		}
	}
	if toModel == 0 {
		b.Errorf("%s got no prompt", c.host)
	}
}

// serveClouds has the model answer as Bedrock and Vertex do too, and only to a valid signature or token.
func (b *bench) serveClouds() {
	asAnthropic := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.HasPrefix(r.URL.Path, "/model/") && !isSignedByAWSSecret(r, body) {
			http.Error(w, "wrong signature, with "+r.Header.Get("X-Amz-Security-Token"), http.StatusForbidden)
			return
		}
		inner := httptest.NewRequest(http.MethodPost, r.URL.EscapedPath(), bytes.NewReader(body))
		inner.Host, inner.Header = r.Host, r.Header
		inner.URL.Path = "/messages"
		answer := httptest.NewRecorder()
		b.ServeHTTP(answer, inner)
		b.mu.Lock()
		b.seen = slices.DeleteFunc(b.seen, func(seen seenRequest) bool { return seen.path == "/messages" })
		b.mu.Unlock()
		if !strings.HasPrefix(r.URL.Path, "/model/") {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.Copy(w, answer.Body)
			return
		}
		w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
		for line := range strings.Lines(answer.Body.String()) {
			if event, isData := strings.CutPrefix(line, "data: "); isData {
				_, _ = w.Write(awsEvent(event))
			}
		}
	}
	b.others.HandleFunc("POST /model/", asAnthropic)
	b.others.HandleFunc("POST /v1/projects/", asAnthropic)
	b.others.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("refresh_token") != "r"+canary {
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"ya29.%s","expires_in":3600}`, canary)
	})
}

// awsEvent frames a chunk in AWS's event stream encoding.
func awsEvent(event string) []byte {
	var headers []byte
	for _, pair := range [][2]string{{":message-type", "event"}, {":event-type", "chunk"}} {
		const stringType = 7
		headers = append(append(headers, byte(len(pair[0]))), pair[0]...)
		headers = append(append(headers, stringType, 0, byte(len(pair[1]))), pair[1]...)
	}
	payload := `{"bytes":"` + base64.StdEncoding.EncodeToString([]byte(event)) + `"}`
	frame := binary.BigEndian.AppendUint32(nil, uint32(16+len(headers)+len(payload)))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(headers)))
	frame = binary.BigEndian.AppendUint32(frame, crc32.ChecksumIEEE(frame))
	frame = append(append(frame, headers...), payload...)
	return binary.BigEndian.AppendUint32(frame, crc32.ChecksumIEEE(frame))
}

// isSignedByAWSSecret checks a request with no query as AWS does, and shares no code with the signer.
func isSignedByAWSSecret(r *http.Request, body []byte) bool {
	parts := regexp.MustCompile(`Credential=\w+/(\S+), SignedHeaders=(\S+), Signature=(\w+)`).
		FindStringSubmatch(r.Header.Get("Authorization"))
	if parts == nil {
		return false
	}
	scope, signed, signature := parts[1], parts[2], parts[3]
	headers := ""
	for name := range strings.SplitSeq(signed, ";") {
		headers += name + ":" + map[bool]string{true: r.Host, false: r.Header.Get(name)}[name == "host"] + "\n"
	}
	path := strings.NewReplacer("%", "%25", ":", "%3A").Replace(r.URL.EscapedPath())
	request := fmt.Sprintf("%s\n%s\n\n%s\n%s\n%x", r.Method, path, headers, signed, sha256.Sum256(body))
	digest := sha256.Sum256([]byte(request))
	text := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), scope, digest)
	key := []byte("AWS4" + awsSecret)
	for _, step := range append(strings.Split(scope, "/"), text) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(step))
		key = mac.Sum(nil)
	}
	return fmt.Sprintf("%x", key) == signature
}

// withShellAgent has a profile whose agent is a shell, so that a test can make any request with the placeholders.
func withShellAgent(t *testing.T, test func(b *bench, run func(script string) string)) {
	withAgent(t, realAgent{name: "sh", keyVariable: "MY_KEY", host: "gw.test"}, func(b *bench) {
		b.serveClouds()
		test(b, func(script string) string {
			stdout, stderr, _ := b.run("agent", "sh", "--permit", "@dangerous", "--", "-c", script)
			return stdout + stderr
		})
	})
}

const shellProfile = "[agents.sh]\ncommand = [\"sh\"]\n[agents.sh.provider]\n"

// paths returns the hosts and paths that the model was asked for.
func (b *bench) paths() (text string) {
	for _, r := range b.requests() {
		text += r.host + r.path + " " + r.header.Get("Authorization") + "\n"
	}
	return text
}

func TestCloudAccountReachesOnlyTheModel(t *testing.T) {
	withShellAgent(t, func(b *bench, run func(string) string) {
		const runtime, control = "bedrock-runtime.eu-west-1.amazonaws.com", "bedrock.eu-west-1.amazonaws.com"
		b.configure(shellProfile+`like = "bedrock"`, runtime, control, "s3.amazonaws.com")
		b.env = append(b.env, "AWS_REGION=eu-west-1")
		b.holds("with no keys", run("echo started"), "no AWS keys", "!^started")
		b.write("home/.aws/config", "[default]\ncredential_process = cat "+b.root+"/keys\n")
		b.write("keys", `{"AccessKeyId":"AKIA`+canary+`","SecretAccessKey":"`+awsSecret+`",
			"SessionToken":"t`+canary+`"}`)
		output := run(`ask() { curl -sS --aws-sigv4 aws:amz:$1 -u "${3:-$AWS_ACCESS_KEY_ID}:$AWS_SECRET_ACCESS_KEY" \
				--path-as-is -d {} "https://$2"; }
			ask eu-west-1:bedrock ` + runtime + `/model/good/invoke
			ask eu-west-1:bedrock "` + runtime + `/model/quoted/invoke?which=breaks-the-mocks-check"
			ask eu-west-1:s3 ` + runtime + `/model/bad-service/invoke
			ask us-east-1:bedrock ` + runtime + `/model/bad-region/invoke
			ask eu-west-1:bedrock ` + runtime + `/model/bad-key/invoke AKIASTRANGER
			ask eu-west-1:bedrock ` + runtime + `/model/../bad-path
			ask eu-west-1:bedrock ` + control + `/bad-jobs
			ask eu-west-1:bedrock ` + control + `/model/bad-host/invoke
			ask eu-west-1:s3 s3.amazonaws.com/bad-bucket`)
		b.holds("the requests", b.paths(), "/model/good/invoke AWS4.*AKIA"+canary, "!bad-")
		b.holds("the output", output, "message_start|bytes", `wrong signature, with \[redacted\]`, "!"+canary,
			"only to the model's API", "only for the model's service")

		const vertex = "us-central1-aiplatform.googleapis.com"
		b.configure(shellProfile+`like = "vertex"`, vertex, "oauth2.googleapis.com")
		b.env = append(b.env, "GOOGLE_CLOUD_PROJECT=mine")
		b.holds("with no account", run("echo started"), "application-default login", "!^started")
		b.write(googleFile, googleUser)
		output = run(`token=$(sed 's/.*"refresh_token":"\([^"]*\).*/\1/' $GOOGLE_APPLICATION_CREDENTIALS)
			token=$(curl -sS -d refresh_token=$token https://oauth2.googleapis.com/token | cut -d'"' -f4); echo $token
			curl -sS -d refresh_token=bad-token-of-a-stranger https://oauth2.googleapis.com/token
			ask() { curl -sS -H "Authorization: Bearer ${2:-$token}" -d {} "https://` + vertex + `/v1/projects/$1"; }
			ask mine/locations/l/publishers/p/models/good:rawPredict
			ask mine/locations/l/publishers/p/models/again:rawPredict
			ask mine/locations/l/publishers/p/models/bad-key:rawPredict ya29.stranger
			ask bad-project/locations/l/publishers/p/models/m:rawPredict
			ask mine/locations/l/bad-customJobs`)
		requests := b.paths()
		b.holds("the requests", requests, "good:rawPredict Bearer ya29."+canary, "again:rawPredict", "!bad-")
		b.holds("the output", output, "^cordon-", "!"+canary)
		if n := strings.Count(requests, "/token"); n != 1 {
			b.Errorf("Google was asked for %d tokens", n)
		}
	})
}

func TestProviderNeedsOnlyAURLAndAKey(t *testing.T) {
	withShellAgent(t, func(b *bench, run func(string) string) {
		b.configure(shellProfile + `url = ["{$MY_URL}", "https://gw.test"]` + "\n" + `key = "MY_KEY"`)
		const ask = `echo $MY_KEY; curl -sS -H "Authorization: Bearer $MY_KEY" ${MY_URL:-https://gw.test}/page`
		b.holds("the output", run(ask), "^cordon-", "hello from gw.test")
		b.holds("the requests", b.paths(), "gw.test/page Bearer "+madeUpKey)

		// A key that is a word stays outside too, and answers keep that word.
		b.env = append(b.env, "MY_KEY=hello")
		b.holds("the output", run(ask), "^cordon-", "hello from gw.test")
		b.holds("the requests", b.paths(), "gw.test/page Bearer hello")
		b.env = b.env[:len(b.env)-1]

		_, port, _ := net.SplitHostPort(b.plain.Listener.Addr().String())
		for _, host := range []string{"localhost", "0.0.0.0"} {
			b.env = append(b.env, "MY_URL=http://"+host+":"+port)
			b.holds("the output", run(ask+"; curl -sS https://gw.test/page"), "blocked: network: gw.test")
			b.holds("the requests", b.paths(), port+"/page Bearer "+madeUpKey, "!gw.test")
		}
	})
}
