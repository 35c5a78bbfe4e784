package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/feature/agent"
)

const (
	mostAddedToAnAgent = 100 // milliseconds
	skills             = 50
)

// agents times each installed agent from its start to its first request to a model on loopback.
func (b *bench) agents() error {
	asked := make(chan time.Time, 1)
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && strings.HasPrefix(r.RequestURI, "/v1/") {
			select {
			case asked <- time.Now():
			default:
			}
		}
		http.Error(w, `{"error": {"message": "no model"}}`, http.StatusBadRequest)
	}))
	defer model.Close()
	home := filepath.Join(b.scratch, "agents")
	if err := furnishForAgents(home, model.URL); err != nil {
		return err
	}
	for _, a := range []struct {
		name, baseURL string
		args          []string
	}{
		{"claude", model.URL, []string{"-p", "go"}},
		{"codex", "", []string{"exec", "go"}},
		{"opencode", model.URL + "/v1", []string{"run", "--title", "t", "-m", "anthropic/claude-sonnet-4-5", "go"}},
	} {
		if _, err := exec.LookPath(a.name); err != nil {
			fmt.Println(a.name, "is not installed, and is left out")
			continue
		}
		env, err := agentEnv(a.name, home, a.baseURL)
		if err != nil {
			return err
		}
		// The plain agent has no gateway, so a proxy that serves nothing keeps it off the network.
		plainEnv := append(slices.Clip(env), "HTTPS_PROXY="+model.URL, "NO_PROXY=127.0.0.1")
		var plain, inside []time.Duration
		for round := -1; round < max(b.rounds/20, 1); round++ {
			first, err := untilAsked(asked, home+"/project", plainEnv, append([]string{a.name}, a.args...))
			second, err2 := untilAsked(asked, home+"/project", env, append([]string{b.cordon, a.name, "--"}, a.args...))
			if err := errors.Join(err, err2); err != nil {
				return err
			}
			if round >= 0 {
				plain, inside = append(plain, first), append(inside, second)
			}
		}
		alone, sandboxed := median(plain).Seconds()*1000, median(inside).Seconds()*1000
		fmt.Printf("%s: plain %.0f ms, in Cordon %.0f ms, ratio %.2f\n", a.name, alone, sandboxed, sandboxed/alone)
		b.atMost("ms added to the start of "+a.name, sandboxed-alone, mostAddedToAnAgent)
	}
	return nil
}

// furnishForAgents makes a home with instructions and skills, and a project in it.
func furnishForAgents(home, modelURL string) (err error) {
	files := map[string]string{
		".claude/CLAUDE.md": "Be brief.\n", ".codex/AGENTS.md": "Be brief.\n",
		".codex/config.toml": "model = 'mock'\nmodel_provider = 'mock'\nfeatures.plugins = false\n" +
			"[model_providers.mock]\nname = 'mock'\nenv_key = 'OPENAI_API_KEY'\nbase_url = '" + modelURL + "/v1'\n",
	}
	for i := range skills {
		name := "skill-" + strconv.Itoa(i)
		text := "---\nname: " + name + "\ndescription: Does nothing.\n---\nNothing.\n"
		files[".claude/skills/"+name+"/SKILL.md"], files[".codex/skills/"+name+"/SKILL.md"] = text, text
	}
	for name, text := range files {
		name = filepath.Join(home, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(text), 0o600))
	}
	return errors.Join(err, command(home, "git", "init", "-q", "project"))
}

// agentEnv has made-up keys, and the profile's variables, so that the plain agent skips the same updates.
func agentEnv(name, home, baseURL string) ([]string, error) {
	const key = "sk-made-up-0123456789abcdefghij"
	profile, err := agent.Named(name)
	if err != nil {
		return nil, err
	}
	env := []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "SHELL=/bin/bash", "npm_config_offline=true",
		"ANTHROPIC_API_KEY=" + key, "OPENAI_API_KEY=" + key, "ANTHROPIC_BASE_URL=" + baseURL,
	}
	for variable, value := range profile.Variables {
		if !strings.Contains(value, "{") {
			env = append(env, variable+"="+value)
		}
	}
	return env, nil
}

// untilAsked starts an agent, and ends it at its first request.
func untilAsked(asked chan time.Time, dir string, env, argv []string) (time.Duration, error) {
	const settle = 300 * time.Millisecond
	time.Sleep(settle)
	if len(asked) > 0 {
		<-asked // a retry of the agent before
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	var output strings.Builder
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, env, &output
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	ended := make(chan error, 1)
	start := time.Now()
	go func() { ended <- cmd.Run() }()
	select {
	case at := <-asked:
		cancel()
		<-ended
		return at.Sub(start), nil
	case err := <-ended:
		return 0, errors.Join(fmt.Errorf("%s never asked the model: %s", strings.Join(argv, " "), &output), err)
	}
}
