package kubernetes

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/cordon/cordon/internal/backend/kubernetes/keeper"
)

// podSpec is what the policy says of a pod.
type podSpec struct {
	Image, RuntimeClass, Architecture string
	Memory                            int64
	CPUs                              float64
	Volumes                           []volume
	StartTimeout, Lifetime            time.Duration
}

type object = map[string]any

const (
	container     = "sandbox"
	networkPolicy = "cordon-deny-all"
	// Every pod of Cordon's has ownLabel set to ownValue, and nameLabel to its job's name.
	ownLabel, ownValue = "app.kubernetes.io/managed-by", "cordon"
	nameLabel          = "app.kubernetes.io/instance"

	user = 65532
	// ownMemory is for the keeper and init. With it, init's watchdog acts before the kernel does, which would
	// end the whole pod.
	ownMemory = 64 << 20
	// keptAfterEnd is how long the cluster keeps a pod that has ended, so that its status can say why.
	keptAfterEnd = 10 * time.Second
)

// job returns the manifest of a Job with one pod. The cluster deletes a Job that has ended, but not a bare pod.
func (s podSpec) job(name string) []byte {
	labels := object{ownLabel: ownValue, nameLabel: name}
	var volumes, mounts []object
	for i, v := range s.Volumes {
		source := object{}
		if v.InMemory {
			source["medium"] = "Memory"
		}
		if v.Size != "" {
			source["sizeLimit"] = v.Size
		}
		id := "volume-" + strconv.Itoa(i)
		volumes = append(volumes, object{"name": id, "emptyDir": source})
		mounts = append(mounts, object{"name": id, "mountPath": v.Path})
	}
	pod := object{
		"restartPolicy": "Never", "automountServiceAccountToken": false,
		"enableServiceLinks": false, "terminationGracePeriodSeconds": 1,
		"nodeSelector": object{"kubernetes.io/os": "linux", "kubernetes.io/arch": s.Architecture},
		"securityContext": object{
			"runAsNonRoot": true, "runAsUser": user, "runAsGroup": user,
			"seccompProfile": object{"type": "RuntimeDefault"},
		},
		"dnsPolicy": "None", "dnsConfig": object{"nameservers": []string{"127.0.0.53"}},
		"volumes": volumes,
		"containers": []object{{
			"name": container, "image": s.Image, "command": keeper.Waiter(s.StartTimeout), "workingDir": "/",
			"volumeMounts": mounts, "resources": s.resources(),
			"securityContext": object{
				"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
				"capabilities": object{"drop": []string{"ALL"}},
			},
		}},
	}
	if s.RuntimeClass != "" {
		pod["runtimeClassName"] = s.RuntimeClass
	}
	return marshal(object{
		"apiVersion": "batch/v1", "kind": "Job", "metadata": object{"name": name, "labels": labels},
		"spec": object{
			"backoffLimit": 0, "ttlSecondsAfterFinished": int(keptAfterEnd.Seconds()),
			"activeDeadlineSeconds": int64(math.Ceil(s.Lifetime.Seconds())),
			"template":              object{"metadata": object{"labels": labels}, "spec": pod},
		},
	})
}

// resources requests as much as each limit. Without a limit, it requests what an idle sandbox takes.
func (s podSpec) resources() object {
	limits := object{}
	requests := object{"cpu": "10m", "memory": strconv.Itoa(ownMemory)}
	if s.Memory > 0 {
		limits["memory"] = strconv.FormatInt(s.Memory+ownMemory, 10)
	}
	if s.CPUs > 0 {
		limits["cpu"] = strconv.Itoa(int(math.Round(1000*s.CPUs))) + "m"
	}
	maps.Copy(requests, limits)
	return object{"limits": limits, "requests": requests}
}

func denyAll() []byte {
	return marshal(object{
		"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": object{"name": networkPolicy},
		"spec": object{
			"podSelector": object{"matchLabels": object{ownLabel: ownValue}},
			"policyTypes": []string{"Ingress", "Egress"},
		},
	})
}

// deniesAll reports whether a NetworkPolicy does what denyAll's does.
func deniesAll(text []byte) bool {
	var found struct {
		Spec struct {
			PodSelector struct {
				MatchLabels      map[string]string
				MatchExpressions []any
			}
			PolicyTypes     []string
			Ingress, Egress []any
		}
	}
	err := json.Unmarshal(text, &found)
	s := found.Spec
	isOwnLabel := func(label, value string) bool { return label == ownLabel && value == ownValue }
	maps.DeleteFunc(s.PodSelector.MatchLabels, isOwnLabel)
	selectsOwnPods := len(s.PodSelector.MatchLabels)+len(s.PodSelector.MatchExpressions) == 0
	return err == nil && selectsOwnPods && len(s.Ingress)+len(s.Egress) == 0 &&
		slices.Contains(s.PolicyTypes, "Ingress") && slices.Contains(s.PolicyTypes, "Egress")
}

func marshal(o object) []byte {
	text, _ := json.Marshal(o) // it holds only plain values
	return text
}
