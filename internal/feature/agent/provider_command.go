package agent

// These run the user's own commands that print a key, on the host.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/agent/provider"
	"github.com/cordon/cordon/internal/feature/cloud"
	"github.com/cordon/cordon/internal/feature/credentials"
	"github.com/cordon/cordon/internal/feature/program"
)

// printedKey returns a function that runs a command for its key, unless the last one is still fresh.
func (l *Launch) printedKey(owner string, argv []string) func() (string, error) {
	const lifetime = 5 * time.Minute
	var printed cloud.Renewing[string]
	fetch := func() (string, time.Time, error) {
		out, err := l.runOnHost(argv)
		value := strings.TrimSpace(string(out))
		if err == nil && (value == "" || !httpguts.ValidHeaderFieldValue(value)) {
			err = errors.New("it must print one line; try it outside Cordon")
		}
		if err != nil {
			err = fmt.Errorf("cannot get the key for %s from its command: %w", owner, err)
		}
		return value, time.Now().Add(lifetime), err
	}
	return func() (string, error) { return printed.Get(fetch) }
}

// givePrintedKey has the host run the command that prints the key, at the start and every few minutes of use.
func (l *Launch) givePrintedKey(p provider.Provider) (placeholder string, err error) {
	current := l.printedKey(p.Name, p.Command.Argv)
	key := config.Key{Placeholder: credentials.NewPlaceholder()}
	key.Value = func(context.Context, *http.Client) (string, error) { return current() }
	key.Name, key.Header = "of "+p.Name, p.Command.Header
	if p.Command.Variable != "" {
		key.Env = []string{p.Command.Variable}
	}
	if p.Command.Spelled != "" {
		l.provider.rewrites[p.Command.Spelled] = p.Command.Prefix + "echo " + key.Placeholder
	}
	l.checkAtStart(p, func() error {
		_, err := current()
		return err
	})
	return key.Placeholder, l.addProviderKey(p, key)
}

// runOnHost runs a command of the user's that prints a secret. Its errors quote none of its output.
func (l *Launch) runOnHost(argv []string, env ...string) ([]byte, error) {
	finder := program.NewFinder(l.own)
	found, err := finder.Find(argv[0])
	if errors.Is(err, program.ErrAbsent) {
		return nil, fmt.Errorf("%w; install it, or set a key", err)
	} else if err != nil {
		return nil, err
	}
	environ := slices.Concat(program.SafeHost(l.own).Environ, []string{"HOME=" + l.own.Host.Home})
	if name := finder.HostileIn(append([]string{found}, argv[1:]...), environ); name != "" {
		return nil, fmt.Errorf("it uses %s, which a sandbox can change; keep that outside the workspace",
			printable.Line(name))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, found, argv[1:]...) //nolint:forbidigo // Find has judged the program
	cmd.Dir, cmd.WaitDelay = "/", time.Second
	cmd.Env = finder.SafeEnviron(environ)
	// The agent's settings may choose an account, but nothing that decides which code runs.
	for _, name := range slices.Sorted(maps.Keys(l.provider.variables)) {
		if slices.Contains(accountVariables, name) {
			cmd.Env = append(cmd.Env, name+"="+l.provider.variables[name])
		}
	}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		cmd.Env = slices.DeleteFunc(cmd.Env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
		if value != "" {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	var out bytes.Buffer
	cmd.Stdout = &out
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return nil, fmt.Errorf("%s failed (%w); try it outside Cordon, where you may need to log in",
			path.Base(found), err)
	}
	return out.Bytes(), nil
}

var accountVariables = []string{
	"AWS_PROFILE", "AWS_REGION", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS",
	"CLOUDSDK_CONFIG",
}
