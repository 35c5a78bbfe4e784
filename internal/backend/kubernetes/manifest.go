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
	// Every pod has the first label, and the second holds its job's name.
	ownLabel, ownValue, nameLabel = "app.kubernetes.io/managed-by", "cordon", "app.kubernetes.io/instance"

	user = 65532
	// ownMemory is for the keeper and init. With it, init's watchdog acts before the kernel, which would end the whole pod.
	ownMemory = 64 << 20
	// afterlife is how long a pod that has ended can still say why.
	afterlife = 10 * time.Second
)

// job has one pod, and is there because the cluster deletes a job that has ended, and not a pod.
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
		volumes, mounts = append(volumes, object{"name": id, "emptyDir": source}), append(mounts, object{"name": id, "mountPath": v.Path})
	}
	pod := object{
		"restartPolicy": "Never", "automountServiceAccountToken": false, "enableServiceLinks": false, "terminationGracePeriodSeconds": 1,
		"nodeSelector":    object{"kubernetes.io/os": "linux", "kubernetes.io/arch": s.Architecture},
		"securityContext": object{"runAsNonRoot": true, "runAsUser": user, "runAsGroup": user, "seccompProfile": object{"type": "RuntimeDefault"}},
		"dnsPolicy":       "None", "dnsConfig": object{"nameservers": []string{"127.0.0.53"}},
		"volumes": volumes,
		"containers": []object{{
			"name": container, "image": s.Image, "command": keeper.Waiter(s.StartTimeout), "workingDir": "/", "volumeMounts": mounts, "resources": s.resources(),
			"securityContext": object{"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": object{"drop": []string{"ALL"}}},
		}},
	}
	if s.RuntimeClass != "" {
		pod["runtimeClassName"] = s.RuntimeClass
	}
	return marshal(object{
		"apiVersion": "batch/v1", "kind": "Job", "metadata": object{"name": name, "labels": labels},
		"spec": object{
			"backoffLimit": 0, "ttlSecondsAfterFinished": int(afterlife.Seconds()), "activeDeadlineSeconds": int64(math.Ceil(s.Lifetime.Seconds())),
			"template": object{"metadata": object{"labels": labels}, "spec": pod},
		},
	})
}

// resources reserves all of a limit, and where there is none, what an idle sandbox takes.
func (s podSpec) resources() object {
	limits, requests := object{}, object{"cpu": "10m", "memory": strconv.Itoa(ownMemory)}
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
		"spec": object{"podSelector": object{"matchLabels": object{ownLabel: ownValue}}, "policyTypes": []string{"Ingress", "Egress"}},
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
	maps.DeleteFunc(s.PodSelector.MatchLabels, func(label, value string) bool { return label == ownLabel && value == ownValue })
	return err == nil && len(s.PodSelector.MatchLabels)+len(s.PodSelector.MatchExpressions)+len(s.Ingress)+len(s.Egress) == 0 &&
		slices.Contains(s.PolicyTypes, "Ingress") && slices.Contains(s.PolicyTypes, "Egress")
}

func marshal(o object) []byte {
	text, _ := json.Marshal(o) // it holds only plain values
	return text
}
