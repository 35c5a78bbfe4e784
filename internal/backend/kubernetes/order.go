package kubernetes

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/program"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// order is all that a holder needs to make a pod. Two pods of equal orders can stand in for each other.
type order struct {
	Kubectl kubectl
	Pod     podSpec
	// Init is Cordon's binary for the pod.
	Init string
	// Outline is the Build that says which files travel. RecordsDir is the workspace's.
	Outline    []byte
	RecordsDir string
	// Sources stands for the content of the binaries and of kubectl's config.
	Sources string
}

const defaultStartTimeout, defaultLifetime = 2 * time.Minute, 24 * time.Hour

func (b Backend) order(mounts []link.Mount, home string) (*order, error) {
	p := b.config.Policy
	if p.Text(policy.KubernetesImage) == "" {
		return nil, fmt.Errorf("the kubernetes backend needs an image with /bin/sh that the cluster can pull; set %s", policy.KubernetesImage)
	}
	found, env, err := b.config.BackendProgram("kubectl")
	if err != nil {
		return nil, err
	}
	o := &order{
		Kubectl: kubectl{Program: found, Context: p.Text(policy.KubernetesContext), Namespace: p.Text(policy.KubernetesNamespace)},
		Pod: podSpec{
			Image: p.Text(policy.KubernetesImage), RuntimeClass: p.Text(policy.KubernetesRuntimeClass), Memory: p.Limits().Memory, CPUs: p.Limits().CPUs,
			StartTimeout: time.Duration(p.Number(policy.KubernetesStartTimeout, float64(defaultStartTimeout))),
			Lifetime:     time.Duration(p.Number(policy.KubernetesLifetime, float64(defaultLifetime))),
		},
		Outline: outline(mounts, home), RecordsDir: b.config.RecordsDir(),
	}
	if o.Init, o.Pod.Architecture, err = b.Init(); err != nil {
		return nil, err
	}
	sources := sha256.New()
	fmt.Fprint(sources, stampOf(o.Init), stampOf(initproc.Running()))
	if o.Kubectl.env, err = b.withKubeconfig(env, sources); err == nil {
		o.Pod.Volumes, err = volumesFor(mounts)
	}
	if err != nil {
		return nil, err
	}
	o.Sources = fmt.Sprintf("%x", sources.Sum(nil))
	return o, nil
}

func (o *order) key() string {
	text, _ := json.Marshal(o) // it has nothing that could fail
	return fmt.Sprintf("%.12x", sha256.Sum256(text))
}

func stampOf(name string) string {
	info, err := os.Stat(name)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}

// outline leaves out what the sandbox's own files hold, which differs from run to run.
func outline(mounts []link.Mount, home string) []byte {
	build := link.Message{Kind: link.Build, Number: hostfs.Umask(), Text: home}
	for _, m := range mounts {
		if m.Op == link.File || m.Op == link.Copy {
			m.Source = ""
		}
		if m.Op != link.File || !paths.Within(m.Path, link.OwnDir) {
			build.Walls.Mounts = append(build.Walls.Mounts, m)
		}
	}
	return build.Frame()
}

// addVarTmp gives the plan a /var/tmp of its own, as an image's cannot be replaced with a link.
func addVarTmp(plan *layout.Plan) {
	mounts := plan.Walls.Mounts
	tmp := slices.IndexFunc(mounts, func(m link.Mount) bool { return m.Op == link.Tmpfs && m.Path == "/tmp" })
	if i := slices.IndexFunc(mounts, func(m link.Mount) bool { return m.Op == link.Symlink && m.Path == "/var/tmp" }); i >= 0 && tmp >= 0 {
		mounts[i].Op, mounts[i].Flags, mounts[i].Source = link.Tmpfs, mounts[tmp].Flags, mounts[tmp].Source
		plan.Rules = append(plan.Rules, link.Rule{Kind: link.Scratch, Path: mounts[i].Path})
	}
}

// Init returns Cordon's binary for a pod, and the architecture of the nodes that can run it.
func (b Backend) Init() (name, architecture string, err error) {
	switch named := b.config.Policy.Entries(policy.KubernetesInit); {
	case len(named) > 0:
		name = hostfs.Resolve(named[0].Path().Root).Path
	case runtime.GOOS == "linux":
		return initproc.Running(), runtime.GOARCH, nil // the holder is this program too
	default:
		name = hostfs.Resolve(b.config.BackendHost().XDG("DATA", "cordon/linux/cordon")).Path
	}
	if architecture = architectureOf(name); architecture == "" {
		return "", "", fmt.Errorf("a pod needs Cordon's binary for Linux, and there is none at %s; put this version's there, or name it in %s", name, policy.KubernetesInit)
	} else if !b.config.Programs().IsSafe(name) {
		return "", "", fmt.Errorf("%s is not taken for init, as %w", name, program.ErrPlanted)
	}
	return name, architecture, nil
}

// architectureOf is "" for all but a program for Linux.
func architectureOf(name string) string {
	const machineField, amd64, arm64 = 18, 62, 183
	file, err := hostfs.OpenRegular(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	var head [machineField + 2]byte
	if _, err := io.ReadFull(file, head[:]); err != nil || string(head[:4]) != "\x7fELF" {
		return ""
	}
	return map[uint16]string{amd64: "amd64", arm64: "arm64"}[binary.LittleEndian.Uint16(head[machineField:])]
}

// withKubeconfig writes kubectl's config to content. It refuses one that a command could have written, since that can name a program to run.
func (b Backend) withKubeconfig(env []string, content io.Writer) ([]string, error) {
	const largest = 16 << 20
	host := b.config.BackendHost()
	list, _ := host.Getenv("KUBECONFIG")
	var names []string
	for _, name := range filepath.SplitList(cmp.Or(list, path.Join("/", host.Home, ".kube/config"))) {
		if name == "" {
			continue
		} else if name = host.Abs(name); !b.config.Programs().IsSafe(name) {
			return nil, fmt.Errorf("%s is not taken for kubectl's config, as %w; move it elsewhere", name, program.ErrPlanted)
		}
		data, _ := hostfs.ReadFile(name, largest)
		fmt.Fprintf(content, "%q %q", name, data)
		names = append(names, name)
	}
	// A user's preferences could add flags to each call. Of two values of a variable, the later counts.
	if env = append(slices.Clone(env), "KUBERC=off"); list != "" {
		env = append(env, "KUBECONFIG="+strings.Join(names, ":"))
	}
	return env, nil
}
