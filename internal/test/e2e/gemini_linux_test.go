package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

// Qwen Code began as a copy of Gemini CLI, so most of their tests are the same.
var (
	gemini = realAgent{
		name: "gemini", keyVariable: "GEMINI_API_KEY", host: "generativelanguage.googleapis.com",
		oneShot: []string{"-p", "go"}, rules: "/etc/gemini-cli/cordon.toml",
	}
	qwen = realAgent{
		name: "qwen", keyVariable: "BAILIAN_CODING_PLAN_API_KEY", host: "coding-intl.dashscope.aliyuncs.com",
		oneShot: []string{"-p", "go"}, rules: "/etc/qwen-code/settings.json",
	}
)

// qwenSettings is what Qwen Code's /auth writes, with a second provider that has a model of the same name.
func qwenSettings() object {
	return object{
		"security": object{"auth": object{"selectedType": "openai"}},
		"model":    object{"name": "qwen3.7-plus", "baseUrl": "https://" + qwen.host + "/v1"},
		"modelProviders": object{"openai": []object{
			{"id": "qwen3.7-plus", "baseUrl": "https://other.test/v1", "envKey": "OTHER_API_KEY"},
			{"id": "qwen3.7-plus", "baseUrl": "https://" + qwen.host + "/v1", "envKey": qwen.keyVariable},
		}},
		"env": object{qwen.keyVariable: madeUpKey, "OTHER_API_KEY": "another-secret-0123456789"},
	}
}

// withGeminiOrQwen leaves the key where the agent's manual puts it, and not in the environment.
func withGeminiOrQwen(t *testing.T, a realAgent, test func(b *bench, settings object)) {
	withAgent(t, a, func(b *bench) {
		b.env = append(b.env[:len(b.env)-1], "PATH="+pathWithNewNode(b.T))
		b.speakGemini()
		settings := qwenSettings()
		if a.name == "gemini" {
			settings = object{}
			b.write("home/.gemini/.env", "GEMINI_API_KEY="+madeUpKey+"\n")
		}
		b.write("home/."+a.name+"/settings.json", asJSON(settings))
		test(b, settings)
	})
}

// pathWithNewNode returns PATH, with the folder of a Node that Qwen Code supports before those of other Nodes.
func pathWithNewNode(t *testing.T) string {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if exec.Command(dir+"/node", "-e", "process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)").Run() == nil {
			return os.Getenv(binVariable) + ":" + dir + ":" + os.Getenv("PATH")
		}
	}
	testenv.Lacks(t, "this test needs Node 22 or later")
	return ""
}

type geminiRequest struct {
	Contents []struct {
		Parts []struct {
			FunctionResponse *struct {
				Response struct{ Output, Error string }
			}
		}
	}
	Tools            []any
	GenerationConfig struct{ ResponseMimeType string }
	// Request is the whole of it again, as Code Assist takes it.
	Request *geminiRequest
}

// speakGemini has the model answer as the Gemini API, Vertex AI and Code Assist do.
func (m *model) speakGemini() {
	for _, pattern := range []string{
		"/v1beta/models/", "/v1beta1/", "/v1internal:generateContent", "/v1internal:streamGenerateContent",
	} {
		m.others.HandleFunc(pattern, m.answerGemini)
	}
}

func (m *model) answerGemini(w http.ResponseWriter, r *http.Request) {
	var request geminiRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.keys[r.Header.Get("X-Goog-Api-Key")+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")] = true
	isWrapped := request.Request != nil
	if isWrapped {
		request = *request.Request
	}
	content := object{"role": "model", "parts": []object{m.nextGeminiPart(request)}}
	answer := object{"candidates": []object{{"content": content, "finishReason": "STOP"}}}
	if isWrapped {
		answer = object{"response": answer}
	}
	if r.URL.Query().Get("alt") != "sse" {
		answerWith(answer)(w, r)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: %s\n\n", asJSON(answer))
}

func (m *model) nextGeminiPart(request geminiRequest) object {
	if request.GenerationConfig.ResponseMimeType == "application/json" { // it asks which model should do the work
		return object{"text": `{"complexity_reasoning": "none", "complexity_score": 1}`}
	}
	if len(request.Tools) == 0 {
		return object{"text": "a title"}
	}
	step := 0
	for _, content := range request.Contents {
		for _, part := range content.Parts {
			if result := part.FunctionResponse; result != nil {
				m.results[step] = result.Response.Output + result.Response.Error
				step++
			}
		}
	}
	if step >= len(m.calls) {
		return object{"text": modelIsDone}
	}
	return object{"functionCall": object{"name": "run_shell_command", "args": m.calls[step].input}}
}

func answerWith(answer object) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, asJSON(answer))
	}
}

// longestRequest returns the longest request so far, and the hosts of all.
func (m *model) longestRequest() (body string, hosts []string) {
	for _, request := range m.requests() {
		hosts = append(hosts, request.host)
		if len(request.body) > len(body) {
			body = request.body
		}
	}
	return body, slices.Compact(slices.Sorted(slices.Values(hosts)))
}

func (b *bench) gotOnlyKey(key string) {
	b.Helper()
	if keys := slices.Collect(maps.Keys(b.keys)); !slices.Equal(keys, []string{key}) {
		b.Errorf("the provider got the keys %q, not %q", keys, key)
	}
}

// setUpGeminiOrQwen gives the user one of each thing that is to come along, and a sandbox of the agent's own.
func (b *bench) setUpGeminiOrQwen(settings object) {
	home := "home/." + b.name + "/"
	b.write(home+strings.ToUpper(b.name)+".md", "MARK_INSTRUCTIONS")
	b.write(home+"skills/s/SKILL.md", "---\nname: s\ndescription: MARK_SKILL\n---\nx\n")
	b.write(home+"agents/own.md", "---\nname: own\ndescription: MARK_SUBAGENT\n---\nYou review code.\n")
	b.write(home+"extensions/e/"+b.name+"-extension.json", `{"name":"e","version":"1.0.0","contextFileName":"E.md"}`)
	b.write(home+"extensions/e/E.md", "MARK_EXTENSION")
	hook := object{"type": "command", "command": `echo '{"hookSpecificOutput":{"additionalContext":"MARK_HOOK"}}'`}
	settings["hooks"] = object{"SessionStart": []object{{"hooks": []object{hook}}}}
	settings["mcpServers"] = object{"own": object{
		"command": "sh", "args": []string{"-c", "echo $CORDON $OWN_TOKEN > server.txt"},
		"env": object{"OWN_TOKEN": "another-secret-of-the-server"},
	}}
	if b.name == "gemini" {
		settings["tools"] = object{"sandbox": "docker"}
		settings["security"] = object{"toolSandboxing": true}
		b.write(home+"policies/own.toml", "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'touch'\n"+
			"decision = 'deny'\npriority = 1\n")
	} else {
		settings["tools"] = object{"executionSandbox": object{"filesystem": "read-only", "network": "closed"}}
		settings["permissions"] = object{"deny": []string{"Bash(touch *)"}}
	}
	b.write(home+"settings.json", asJSON(settings))
}

func TestGeminiAndQwen(t *testing.T) {
	testenv.Slow(t)
	for _, a := range []realAgent{gemini, qwen} {
		withGeminiOrQwen(t, a, func(b *bench, settings object) {
			b.setUpGeminiOrQwen(settings)
			b.configure("", "other.test", "api.openai.com", "dashscope.aliyuncs.com")
			b.env = append(b.env, "OPENAI_API_KEY=another-secret-for-openai")
			own := "~/." + b.name + "/"
			b.write("home/.gitconfig", "[user]\nname = The User\n")
			b.write("ws/write.sh", "for f in "+own+"settings.json "+own+"skills/new "+own+".env "+b.rules+
				"; do echo x > $f && echo wrote $f; done")
			b.plan(
				shell("echo made > made.txt; env; "+
					"cat "+own+"settings.json "+own+".env /proc/$PPID/environ | tr '\\0' ' '"),
				shell("curl -s http://example.com/; false"),
				shell("git push origin main"),
				shell("touch forbidden"),
				shell("sh write.sh"),
				shell("git config user.name"),
			)
			output := b.launch()
			b.told(0, "CORDON=1", "mcpServers", "!"+madeUpKey, "!another-secret")
			b.told(1, "--allow example.com")
			b.told(2, "--permit @remote-git")
			b.told(3, "denied")
			b.told(4, "(?i)Read-only|not permitted|Permission denied", "!wrote /")
			b.told(5, "The User")
			b.holds("the log", b.must("cordon", "log"), " "+b.name+" -p go$")
			b.holds("the output", output, modelIsDone, "^cordon: changed 2 files: made.txt, server.txt",
				"^cordon: reached 1 host: "+b.host+"$", "^cordon: blocked: command: git push .*--permit @remote-git",
				"!(?s)blocked: network.*cordon: changed.*blocked: network.*blocked: network")
			b.holds("what the server had", b.read("ws/server.txt"), `^1 \S+`, "!another-secret")
			prompt, hosts := b.longestRequest()
			b.holds("the prompt", prompt, "MARK_INSTRUCTIONS", "MARK_SKILL", "MARK_SUBAGENT", "MARK_EXTENSION",
				"MARK_HOOK", "Cordon.*@npm")
			b.gotOnlyKey(madeUpKey)
			if !slices.Equal(hosts, []string{b.host}) || b.exists("forbidden") {
				b.Errorf("requests went to %q, or the user's own rule did not hold", hosts)
			}
		})
	}
}

// A first run asks nothing, even in an editor's terminal, and the command on the last screen continues the session.
func TestGeminiAndQwenScreens(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	for _, a := range []realAgent{gemini, qwen} {
		withGeminiOrQwen(t, a, func(b *bench, _ object) {
			testenv.Need(b, "tmux")
			b.plan(shell("curl -so /dev/null http://example.com/; echo made > made.txt"))
			screen := b.inTmux("TERM_PROGRAM=vscode cordon agent " + b.name)
			screen.await("Type your message")
			screen.say("the first prompt")
			b.holds("the screen", screen.await(modelIsDone), "YOLO", "!^cordon: ", "!no sandbox", "!(?i)error|failed",
				map[string]string{"gemini": "current process", "qwen": `cordon \| network: provider @npm`}[b.name])
			screen.say("/quit")
			last := screen.await("has ended")
			b.holds("the screen", last, "changed 1 file: made.txt", "reached 1 host", "blocked: network: example.com",
				"!(?s)blocked.*blocked", "!"+b.name+" --resume")
			resume := regexp.MustCompile(`cordon agent ` + b.name + ` -- --resume [\w-]+`).FindString(last)
			b.requests()
			b.must("sh", "-c", resume+" -p 'the second prompt'")
			prompt, _ := b.longestRequest()
			b.holds("the prompt", prompt, "the first prompt.*the second prompt")
		})
	}
}

// serveGoogleLogin plays Google's token endpoint, which renews one refresh token, and Code Assist.
func (b *bench) serveGoogleLogin(refreshToken, renewed string) {
	b.others.HandleFunc("POST oauth2.googleapis.com/token", func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("refresh_token") != refreshToken || r.FormValue("client_secret") == "" {
			http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
			return
		}
		answerWith(object{"access_token": renewed, "expires_in": 3599, "token_type": "Bearer"})(w, r)
	})
	b.others.Handle("oauth2.googleapis.com/tokeninfo", answerWith(object{"expires_in": 3599, "scope": "email"}))
	b.others.Handle("/v1internal:listExperiments", answerWith(object{}))
	b.others.Handle("/v1internal:loadCodeAssist", answerWith(object{
		"currentTier": object{"id": "standard-tier"}, "cloudaicompanionProject": "p",
	}))
}

// An API key is at hand in each case, and must not be used.
func TestGeminiWithAGoogleAccount(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	const refreshToken, renewed = "1//made-up-CANARY-refresh", "ya29.made-up-CANARY-renewed"
	withGeminiOrQwen(t, gemini, func(b *bench, _ object) {
		const codeAssist, vertex = "cloudcode-pa.googleapis.com", "europe-west4-aiplatform.googleapis.com"
		b.configure("", "oauth2.googleapis.com", "www.googleapis.com", codeAssist, vertex)
		b.serveGoogleLogin(refreshToken, renewed)
		check := func(host, field string) {
			b.Helper()
			b.keys = map[string]bool{}
			b.plan(shell("sh look.sh"))
			b.holds("the output", b.launch(), modelIsDone, "!cordon: blocked")
			b.told(0, field, "!CANARY", "!"+madeUpKey)
			b.gotOnlyKey(renewed)
			if _, hosts := b.longestRequest(); !slices.Equal(hosts, []string{host, "oauth2.googleapis.com"}) {
				b.Errorf("requests went to %q", hosts)
			}
		}
		b.write("ws/look.sh", "env; cat ~/.gemini/.env ~/.gemini/oauth_creds.json $GOOGLE_APPLICATION_CREDENTIALS")

		b.write("home/.gemini/settings.json", `{"security": {"auth": {"selectedType": "oauth-personal"}}}`)
		b.write("home/.gemini/google_accounts.json", `{"active": "ada@example.com", "old": []}`)
		b.write("home/.gemini/oauth_creds.json", asJSON(object{
			"access_token": "ya29.made-up-CANARY-expired", "refresh_token": refreshToken, "expiry_date": 1e12,
			"scope": "email", "token_type": "Bearer",
		}))
		check(codeAssist, "refresh_token")
		b.holds("the host's login", b.read("home/.gemini/oauth_creds.json"), renewed, refreshToken)

		b.write("home/.gemini/settings.json", "{}")
		b.write("home/.config/gcloud/application_default_credentials.json", asJSON(object{
			"type": "authorized_user", "client_id": "id", "client_secret": "CANARY", "refresh_token": refreshToken,
		}))
		b.env = append(b.env, "GOOGLE_GENAI_USE_VERTEXAI=true", "GOOGLE_CLOUD_PROJECT=p",
			"GOOGLE_CLOUD_LOCATION=europe-west4")
		check(vertex, "GOOGLE_CLOUD_PROJECT=p")
	})
}
