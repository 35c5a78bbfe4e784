package wrap

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/fetch"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/feature/files"
)

// answerPlugin judges a call of one of OpenCode's own tools.
func (in *Install) answerPlugin(input io.Reader, output io.Writer) error {
	var question PluginQuestion
	if err := json.NewDecoder(io.LimitReader(input, maxEvent)).Decode(&question); err != nil {
		return err
	}
	project, err := in.projectAt(question.Project)
	if err != nil {
		return err
	}
	if question.Switch != "" {
		if err := in.switchForPlugin(project, question.Switch); err != nil {
			return err
		}
	}
	c, isOff, err := in.Load(project)
	if err != nil {
		return err
	}
	answer := PluginAnswer{On: !isOff, Blocked: map[string]string{}}
	if answer.On {
		if err := answer.moveToCopies(in, c, question); err != nil {
			return err
		}
		if err := answer.judge(c, question); err != nil {
			return err
		}
	}
	if question.Fetch != "" {
		if err := answer.fetch(c, question); err != nil {
			return err
		}
	}
	answer.Advice = in.advice(slices.Collect(maps.Values(answer.Blocked)))
	return json.NewEncoder(output).Encode(answer)
}

// switchForPlugin serves the plugin's /sandbox command.
func (in *Install) switchForPlugin(project Project, word string) error {
	state := State(word)
	if word == "toggle" {
		state = Off
		if _, isOff, _ := in.Load(project); isOff {
			state = On
		}
	}
	if state != On && state != Off {
		return errors.New("/sandbox takes on, off, or nothing")
	}
	return in.setState(project.workspace(), state)
}

func (a *PluginAnswer) judge(c *config.Config, question PluginQuestion) error {
	refuse := func(key string, block supervisor.Block) {
		a.Blocked[key] = console.BlockLine(block.Shown(c.Policy.Hint()))
	}
	rules := files.New(c)
	for i, name := range slices.Concat(question.Read, question.Write) {
		if a.Moved[name] != "" {
			continue
		}
		check := rules.CheckRead
		if i >= len(question.Read) {
			check = rules.CheckWrite
		}
		err := check(name)
		if refusal, ok := errors.AsType[*files.DeniedError](err); ok {
			refuse(name, supervisor.Block{Category: refusal.Category, What: refusal.Path, Hint: refusal.Hint})
		} else if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	for _, host := range question.Hosts {
		if target, err := policy.ParseTarget(host, 443); err != nil || !c.Policy.Reaches(target) {
			hint := "allow it with --allow " + host
			refuse(host, supervisor.Block{Category: "network", What: host + ":443", Hint: hint})
		}
	}
	return nil
}

func (a *PluginAnswer) fetch(c *config.Config, question PluginQuestion) error {
	const largest = 5 << 20 // the limit of OpenCode's own tool
	// The script has fixed where the config is, whatever this process's variables say.
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"} {
		value, _ := c.Host.Getenv(name)
		_ = os.Setenv(name, value)
	}
	loaded, err := cordon.Load(cordon.Options{Dir: c.Workspace, Workspace: c.Workspace, Agent: c.Agent, Wrapped: true})
	if err != nil {
		return err
	}
	request, err := http.NewRequest(http.MethodGet, question.Fetch, nil)
	if err != nil {
		return err
	}
	request.Header = http.Header{"User-Agent": {"opencode"}, "Accept": {question.Accept}}
	response, err := fetch.Client(&cordon.Transport{Policy: loaded, MaxBytes: largest}).Do(request)
	if blocked, ok := errors.AsType[*cordon.BlockedError](err); ok {
		a.Blocked[question.Fetch] = blocked.Error()
		return nil
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	a.Status = response.StatusCode
	a.Type = response.Header.Get("Content-Type")
	a.Body, err = io.ReadAll(response.Body)
	return err
}
