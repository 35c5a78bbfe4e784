package main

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
	"github.com/cordon/cordon/internal/app/wrap"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/feature/files"
)

// answerPlugin judges a call of one of OpenCode's own tools.
func answerPlugin(in *wrap.Install, input io.Reader, output io.Writer) error {
	var question wrap.PluginQuestion
	if err := json.NewDecoder(io.LimitReader(input, 16<<20)).Decode(&question); err != nil {
		return err
	}
	project, err := in.ProjectAt(question.Project)
	if err != nil {
		return err
	}
	c, isOff, err := in.Load(project)
	if word := question.Switch; word != "" {
		if !slices.Contains([]string{"on", "off", "toggle"}, word) {
			return errors.New("/sandbox takes on, off, or nothing")
		} else if err := in.Switch(project.Workspace(), word == "on" || (word == "toggle" && isOff)); err != nil {
			return err
		}
		c, isOff, err = in.Load(project)
	}
	if err != nil {
		return err
	}
	answer := wrap.PluginAnswer{On: !isOff, Blocked: map[string]string{}}
	if answer.On {
		err = judgeForPlugin(&answer, c, question)
	}
	if err == nil && question.Fetch != "" {
		err = fetchForPlugin(&answer, c, question)
	}
	if err != nil {
		return err
	}
	answer.Advice = advice(in, slices.Collect(maps.Values(answer.Blocked))...)
	return json.NewEncoder(output).Encode(answer)
}

func judgeForPlugin(a *wrap.PluginAnswer, c *config.Config, question wrap.PluginQuestion) error {
	refuse := func(key string, block supervisor.Block) { a.Blocked[key] = blockLine(block.Shown(c.Policy.Hint())) }
	guard := files.New(c)
	for i, name := range slices.Concat(question.Read, question.Write) {
		err := guard.Check(name, i >= len(question.Read))
		if refusal, ok := errors.AsType[*files.Refusal](err); ok {
			refuse(name, supervisor.Block{Category: refusal.Category, What: refusal.Path, Hint: refusal.Hint})
		} else if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	for _, host := range question.Hosts {
		if target, err := policy.ParseTarget(host, 443); err != nil || !c.Policy.Reaches(target) {
			refuse(host, supervisor.Block{Category: "network", What: host + ":443", Hint: "allow it with --allow " + host})
		}
	}
	return nil
}

func fetchForPlugin(a *wrap.PluginAnswer, c *config.Config, question wrap.PluginQuestion) error {
	const largest = 5 << 20 // as for OpenCode's own
	// The script has fixed where the config is, whatever this process was told.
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
	response, err := (&http.Client{Transport: &cordon.Transport{Policy: loaded, MaxBytes: largest}, CheckRedirect: limitRedirects}).Do(request)
	if blocked, ok := errors.AsType[*cordon.BlockedError](err); ok {
		a.Blocked[question.Fetch] = blocked.Error()
		return nil
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	a.Status, a.Type = response.StatusCode, response.Header.Get("Content-Type")
	a.Body, err = io.ReadAll(response.Body)
	return err
}
