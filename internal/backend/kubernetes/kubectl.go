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

// kubectl runs the user's own kubectl, with the user's variables.
type kubectl struct {
	Program, Context, Namespace string
	env                         []string
}

// command prepares a call, and returns where its standard error will be kept.
func (k kubectl) command(ctx context.Context, args ...string) (*exec.Cmd, *outputTail) {
	var flags []string
	if k.Context != "" {
		flags = append(flags, "--context="+k.Context)
	}
	if k.Namespace != "" {
		flags = append(flags, "--namespace="+k.Namespace)
	}
	stderr := new(outputTail)
	cmd := exec.CommandContext(ctx, k.Program, append(flags, args...)...) //nolint:forbidigo // the config has vetted it
	cmd.Env = k.env
	cmd.Stderr = stderr
	cmd.WaitDelay = time.Second
	return cmd, stderr
}

// call makes one request, and returns its output.
func (k kubectl) call(input []byte, args ...string) ([]byte, error) {
	const patience = 30 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd, stderr := k.command(ctx, args...)
	cmd.Stdin = bytes.NewReader(input)
	output, err := cmd.Output()
	if ctx.Err() != nil {
		return nil, errors.New("the cluster did not answer within " + patience.String())
	}
	if err != nil {
		return nil, errors.New(cmp.Or(stderr.lastLine(), "kubectl: "+err.Error()))
	}
	return output, nil
}

func (k kubectl) create(manifest []byte) error {
	_, err := k.call(manifest, "create", "--validate=false", "--output=name", "--filename=-")
	return err
}

// pin keeps all calls about one pod with one cluster, whatever the user switches to meanwhile. Cordon may
// itself run in a cluster, and then there is no context.
func (k *kubectl) pin() {
	if k.Context != "" && k.Namespace != "" {
		return
	}
	const nameAndNamespace = `--output=jsonpath={.contexts[0].name}{"\n"}{.contexts[0].context.namespace}`
	output, _ := k.call(nil, "config", "view", "--minify", nameAndNamespace)
	name, namespace, _ := strings.Cut(string(output), "\n")
	k.Context = cmp.Or(k.Context, name)
	k.Namespace = cmp.Or(k.Namespace, namespace)
}

// outputTail keeps the end of what a program has written.
type outputTail struct {
	mu   sync.Mutex
	text []byte
}

func (c *outputTail) Write(data []byte) (int, error) {
	const kept = 2048
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text = append(c.text, data...)
	c.text = c.text[max(0, len(c.text)-kept):]
	return len(data), nil
}

// lastLine returns the last line that says more than an exit status. Earlier lines are mostly kubectl's retries.
func (c *outputTail) lastLine() (last string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for line := range strings.Lines(string(c.text)) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "command terminated with exit code") {
			last = line
		}
	}
	return last
}
