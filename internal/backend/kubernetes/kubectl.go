package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os/exec"
	"strings"
	"sync"
	"time"
)

// kubectl runs the user's own, with the user's variables.
type kubectl struct {
	Program, Context, Namespace string
	env                         []string
}

// command returns what the program writes to its standard error too.
func (k kubectl) command(ctx context.Context, args ...string) (*exec.Cmd, *complaints) {
	var flags []string
	if k.Context != "" {
		flags = append(flags, "--context="+k.Context)
	}
	if k.Namespace != "" {
		flags = append(flags, "--namespace="+k.Namespace)
	}
	cmd, said := exec.CommandContext(ctx, k.Program, append(flags, args...)...), new(complaints)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = k.env, said, time.Second
	return cmd, said
}

// call is for one request.
func (k kubectl) call(input []byte, args ...string) ([]byte, error) {
	const patience = 30 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd, said := k.command(ctx, args...)
	cmd.Stdin = bytes.NewReader(input)
	output, err := cmd.Output()
	if ctx.Err() != nil {
		return nil, errors.New("the cluster did not answer within " + patience.String())
	} else if err != nil {
		return nil, errors.New(cmp.Or(said.last(), "kubectl: "+err.Error()))
	}
	return output, nil
}

func (k kubectl) create(manifest []byte) error {
	_, err := k.call(manifest, "create", "--validate=false", "--output=name", "--filename=-")
	return err
}

// pin keeps all calls about one pod with one cluster, whatever the user switches to meanwhile. Within a cluster there may be no context.
func (k *kubectl) pin() {
	if k.Context != "" && k.Namespace != "" {
		return
	}
	output, _ := k.call(nil, "config", "view", "--minify", `--output=jsonpath={.contexts[0].name}{"\n"}{.contexts[0].context.namespace}`)
	name, namespace, _ := strings.Cut(string(output), "\n")
	k.Context, k.Namespace = cmp.Or(k.Context, name), cmp.Or(k.Namespace, namespace)
}

// complaints keeps the end of what a program has written.
type complaints struct {
	mu   sync.Mutex
	text []byte
}

func (c *complaints) Write(data []byte) (int, error) {
	const most = 2048
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text = append(c.text, data...)
	c.text = c.text[max(0, len(c.text)-most):]
	return len(data), nil
}

// last returns the last line that says more than an exit status. Those before it are most often kubectl's retries.
func (c *complaints) last() (last string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for line := range strings.Lines(string(c.text)) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "command terminated with exit code") {
			last = line
		}
	}
	return last
}
