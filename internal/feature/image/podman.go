package image

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// podman returns its output. If it fails, the error has the end of that.
func (r *Recipe) podman(ctx context.Context, input io.Reader, args ...string) (string, error) {
	found, env, err := r.config.BackendProgram("podman")
	if err != nil {
		return "", err
	}
	var output, complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, found, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // it has a container to remove
	cmd.Env, cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = env, "/", input, &output, &complaints, 10*time.Second
	if err := cmd.Run(); err != nil {
		const most = 800
		said := strings.Join(strings.Fields(output.String()+" "+complaints.String()), " ")
		return "", fmt.Errorf("podman failed (%w): %s", err, said[max(0, len(said)-most):])
	}
	return output.String(), nil
}

// contained starts the arguments of "run" or "build".
func (r *Recipe) contained(verb string) (args []string) {
	if runtime := r.config.Policy.Text(policy.PodmanRuntime); runtime != "" && runtime != "runsc" {
		args = append(args, "--runtime="+runtime)
	}
	return append(append(args, verb, "--network=none", "--pull=never", "--http-proxy=false", "--security-opt=label=disable"), RootsUlimits()...)
}

// RootsUlimits is for podman, which for root asks for more than root may have in a container.
func RootsUlimits() (args []string) {
	const podmansOwn = 32768
	for name, resource := range map[string]int{"nofile": unix.RLIMIT_NOFILE, "nproc": unix.RLIMIT_NPROC} {
		var limit unix.Rlimit
		if os.Geteuid() == 0 && unix.Getrlimit(resource, &limit) == nil {
			args = append(args, fmt.Sprintf("--ulimit=%s=%d:%[2]d", name, min(limit.Max, podmansOwn)))
		}
	}
	return args
}

// inBase runs a script in a container that is then dropped.
func (b *builder) inBase(input io.Reader, script string, args ...string) (string, error) {
	return b.podman(b.ctx, input, slices.Concat(b.contained("run"), []string{"--rm", "--interactive", "--user=0", "--entrypoint=sh", b.Base.ID, "-euc", script, "sh"}, args)...)
}

type inspection struct {
	ID, Digest, Architecture string
	Created                  time.Time
	Labels                   map[string]string
}

func (r *Recipe) inspect(name string) (inspection, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	output, err := r.podman(ctx, nil, "image", "inspect", "--", name)
	var found [1]inspection
	if err != nil && IsUnknown(err) {
		err = ErrAbsent
	} else if err == nil {
		err = json.Unmarshal([]byte(output), &found)
	}
	return found[0], err
}

// IsUnknown reports whether podman has said that it has no such image.
func IsUnknown(err error) bool { return strings.Contains(err.Error(), "image not known") }
