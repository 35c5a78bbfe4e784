package kubernetes

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// job is the Job in the cluster that has one sandbox's pod.
type job struct {
	kubectl
	spec      podSpec
	name, pod string
	made      time.Time
}

func newJob(o *order) *job {
	name := "cordon-" + strings.ToLower(rand.Text()[:16])
	return &job{kubectl: o.Kubectl, spec: o.Pod, name: name, made: time.Now()}
}

func (j *job) selector() string { return "--selector=" + nameLabel + "=" + j.name }

// start returns once the pod runs under the NetworkPolicy.
func (j *job) start(ctx context.Context) error {
	j.pin()
	denied := make(chan error, 1)
	go func() { denied <- j.denyNetwork() }()
	err := j.create(j.spec.job(j.name))
	if err = cmp.Or(err, <-denied); err != nil {
		return withFix(err)
	}
	return j.awaitRunning(ctx)
}

func (j *job) awaitRunning(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	seen := make(chan *status)
	go func() {
		for ctx.Err() == nil {
			if err := j.watch(ctx, seen); err != nil {
				stop(withFix(err))
			}
		}
	}()
	var delay string
	pause := 3 * time.Second
	for {
		select {
		case s := <-seen:
			j.pod = s.Metadata.Name
			delay = s.delay()
			if isRunning, err := s.check(); isRunning || err != nil {
				return err
			}
		case <-time.After(pause):
			// A warning before there is a pod is final, except that a quota has room again when another sandbox ends.
			warning := j.warning()
			if j.pod == "" && warning != "" && !strings.Contains(warning, "exceeded quota") {
				return errors.New(warning)
			}
			delay = cmp.Or(warning, delay)
			if pause < time.Minute {
				pause *= 2
			}
		case <-ctx.Done():
			if err := context.Cause(ctx); !errors.Is(err, context.DeadlineExceeded) {
				return err
			}
			why := cmp.Or(delay, j.warning(), "the cluster does not say why")
			const format = "it did not run within %s (%s); raise %s"
			return fmt.Errorf(format, j.spec.StartTimeout, why, policy.KubernetesStartTimeout)
		}
	}
}

func withFix(err error) error {
	if strings.Contains(err.Error(), "(Forbidden)") {
		return fmt.Errorf("%w; ask for the Role in Cordon's packaging/kubernetes/namespace.yaml", err)
	}
	return fmt.Errorf("%w; see whether `kubectl get pods` works", err)
}

// denyNetwork makes the one NetworkPolicy that all pods share, unless it is there.
func (j *job) denyNetwork() error {
	found, err := j.call(nil, "get", "networkpolicy", networkPolicy, "--ignore-not-found", "--output=json")
	switch {
	case err != nil:
		return err
	case len(found) == 0:
		if err = j.create(denyAll()); err != nil && !strings.Contains(err.Error(), "(AlreadyExists)") {
			return err
		}
	case !deniesAll(found):
		return fmt.Errorf("the NetworkPolicy %s lets traffic through; delete it", networkPolicy)
	}
	return nil
}

// watch sends each status of the pod. It returns nil when the API server has ended the watch.
func (j *job) watch(ctx context.Context, seen chan<- *status) error {
	cmd, stderr := j.command(ctx, "get", "pods", j.selector(), "--watch", "--output=json")
	output, err := cmd.StdoutPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
		return err
	}
	for decoder := json.NewDecoder(output); ctx.Err() == nil; {
		s := new(status)
		if decoder.Decode(s) != nil {
			break
		}
		select {
		case seen <- s:
		case <-ctx.Done():
		}
	}
	if err := cmd.Wait(); err != nil {
		return errors.New(cmp.Or(stderr.lastLine(), err.Error()))
	}
	return nil
}

// warning returns the cluster's last warning about the pod, or about the job while there is no pod.
func (j *job) warning() string {
	var events struct{ Items []cause }
	selector := "--field-selector=type=Warning,involvedObject.name=" + cmp.Or(j.pod, j.name)
	text, _ := j.call(nil, "get", "events", selector, "--output=json")
	if json.Unmarshal(text, &events) != nil || len(events.Items) == 0 {
		return ""
	}
	return events.Items[len(events.Items)-1].Message
}

// ending says what the cluster has done to the pod, or returns "".
func (j *job) ending() string {
	var pods struct{ Items []status }
	text, _ := j.call(nil, "get", "pods", j.selector(), "--output=json")
	switch {
	case time.Since(j.made) >= j.spec.Lifetime:
		return fmt.Sprintf("has reached its lifetime of %s (raise %s)", j.spec.Lifetime, policy.KubernetesLifetime)
	case json.Unmarshal(text, &pods) != nil:
		return ""
	case len(pods.Items) == 0:
		return "was deleted or evicted"
	}
	return pods.Items[0].ending()
}

// remove ignores a failure, as the pod also ends by itself.
func (j *job) remove() { _, _ = j.call(nil, "delete", "job", j.name, "--wait=false") }
