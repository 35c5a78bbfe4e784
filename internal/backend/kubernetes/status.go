package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// status has the fields of a Pod object that Cordon reads.
type status struct {
	Metadata struct{ Name, DeletionTimestamp string }
	Spec     struct {
		Containers, InitContainers []struct{ Name string }
		Volumes                    []struct {
			Name     string
			EmptyDir *struct{}
		}
	}
	Status struct {
		cause
		Phase      string
		Conditions []struct {
			cause
			Type, Status string
		}
		ContainerStatuses []struct {
			State struct{ Waiting, Running, Terminated *cause }
		}
	}
}

type cause struct{ Reason, Message string }

func (c cause) String() string { return strings.Trim(c.Reason+": "+strings.TrimSpace(c.Message), ": ") }

func (s *status) state() (waiting, running, terminated *cause) {
	if len(s.Status.ContainerStatuses) == 0 {
		return nil, nil, nil
	}
	state := s.Status.ContainerStatuses[0].State
	return state.Waiting, state.Running, state.Terminated
}

func (s *status) condition(kind, value string) string {
	for _, c := range s.Status.Conditions {
		if c.Type == kind && c.Status == value {
			return c.String()
		}
	}
	return ""
}

// fatalWaitReasons are the reasons for waiting after which a container never starts.
var fatalWaitReasons = []string{
	"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName",
	"CreateContainerConfigError", "CreateContainerError", "RunContainerError",
}

// check reports whether the pod runs, and fails if it never will, or is not as it was ordered.
func (s *status) check() (isRunning bool, err error) {
	var added []string
	for _, c := range slices.Concat(s.Spec.Containers, s.Spec.InitContainers) {
		if c.Name != container {
			added = append(added, "the container "+c.Name)
		}
	}
	for _, v := range s.Spec.Volumes {
		if v.EmptyDir == nil {
			added = append(added, "the volume "+v.Name)
		}
	}
	waiting, running, _ := s.state()
	switch {
	case len(added) > 0:
		return false, fmt.Errorf("the cluster has added %s to it, which may hold a token or a way out; "+
			"use a namespace where nothing is injected", strings.Join(added, " and "))
	case s.ending() != "":
		return false, errors.New("it " + s.ending())
	case waiting != nil && slices.Contains(fatalWaitReasons, waiting.Reason):
		return false, errors.New(waiting.String())
	default:
		return running != nil, nil
	}
}

// delay says what a pod waits for, if that is known.
func (s *status) delay() string { return s.condition("PodScheduled", "False") }

// ending says what has ended the pod, or returns "".
func (s *status) ending() string {
	_, _, terminated := s.state()
	switch disruption := s.condition("DisruptionTarget", "True"); {
	case s.Status.Reason == "Evicted":
		return "was evicted (" + strings.TrimSpace(s.Status.Message) + ")"
	case disruption != "":
		return "was evicted (" + disruption + ")"
	case s.Metadata.DeletionTimestamp != "":
		return "was deleted"
	case terminated != nil && terminated.Reason == "OOMKilled":
		return "ran out of memory"
	case terminated != nil && terminated.Reason != "Completed":
		return "has failed (" + terminated.String() + ")"
	case s.Status.Phase == "Failed":
		return "has failed (" + cmp.Or(s.Status.String(), "it does not say why") + ")"
	case terminated != nil:
		return hasEnded
	}
	return ""
}

// hasEnded is the ending of a pod whose container has exited normally, as it does once its keeper has gone.
const hasEnded = "has ended"
