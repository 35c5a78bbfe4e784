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
	"github.com/cordon/cordon/internal/feature/program"
)

// podman runs podman, and returns its output. If it fails, the error has the end of what it printed.
func (r *Recipe) podman(ctx context.Context, input io.Reader, args ...string) (string, error) {
	found, env, err := program.ForBackend(r.config, "podman")
	if err != nil {
		return "", err
	}
	var output, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, found, args...) //nolint:forbidigo // ForBackend has vetted it

	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it removes its container
	cmd.WaitDelay = 10 * time.Second
	cmd.Env = env
	cmd.Dir = "/"
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, &output, &stderr
	if err := cmd.Run(); err != nil {
		const maxShown = 800
		said := strings.Join(strings.Fields(output.String()+" "+stderr.String()), " ")
		return "", fmt.Errorf("podman failed (%w): %s", err, said[max(0, len(said)-maxShown):])
	}
	return output.String(), nil
}

// contained returns the first arguments for "run" or "build", which give the container no network.
func (r *Recipe) contained(verb string) (args []string) {
	if runtime := r.config.Policy.Text(policy.PodmanRuntime); runtime != "" && runtime != "runsc" {
		args = append(args, "--runtime="+runtime)
	}
	args = append(args, verb, "--network=none", "--pull=never", "--http-proxy=false", "--security-opt=label=disable")
	return append(args, UlimitsForRoot()...)
}

// UlimitsForRoot returns podman's --ulimit flags for root. By default, podman asks for higher limits than root may
// set if it is itself in a container.
func UlimitsForRoot() (args []string) {
	const podmansOwn = 32768
	for name, resource := range map[string]int{"nofile": unix.RLIMIT_NOFILE, "nproc": unix.RLIMIT_NPROC} {
		var limit unix.Rlimit
		if os.Geteuid() == 0 && unix.Getrlimit(resource, &limit) == nil {
			args = append(args, fmt.Sprintf("--ulimit=%s=%d:%[2]d", name, min(limit.Max, podmansOwn)))
		}
	}
	return args
}

// inBase runs a script in a throwaway container of the base image.
func (b *builder) inBase(input io.Reader, script string, args ...string) (string, error) {
	shell := []string{"--rm", "--interactive", "--user=0", "--entrypoint=sh", b.Base.ID, "-euc", script, "sh"}
	return b.podman(b.ctx, input, slices.Concat(b.contained("run"), shell, args)...)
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
