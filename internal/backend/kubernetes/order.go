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
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/program"
	"github.com/cordon/cordon/internal/feature/umask"
)

// order is all that a holder needs to make a pod. Pods that are made from equal orders are interchangeable.
type order struct {
	Kubectl kubectl
	Pod     podSpec
	// Init is Cordon's binary for the pod.
	Init string
	// Outline is an encoded Build message, which says which files are copied.
	Outline []byte
	// RecordsDir is the workspace's folder of records.
	RecordsDir string
	// Sources is a digest of the binaries and of kubectl's config.
	Sources string
}

const defaultStartTimeout, defaultLifetime = 2 * time.Minute, 24 * time.Hour

func (b Backend) order(mounts []link.Mount, home string) (*order, error) {
	p := b.config.Policy
	if p.Text(policy.KubernetesImage) == "" {
		return nil, fmt.Errorf("the kubernetes backend needs an image with /bin/sh that the cluster can pull; "+
			"set %s", policy.KubernetesImage)
	}
	found, env, err := program.ForBackend(b.config, "kubectl")
	if err != nil {
		return nil, err
	}
	o := &order{
		Kubectl: kubectl{
			Program: found, Context: p.Text(policy.KubernetesContext), Namespace: p.Text(policy.KubernetesNamespace),
		},
		Pod: podSpec{
			Image: p.Text(policy.KubernetesImage), RuntimeClass: p.Text(policy.KubernetesRuntimeClass),
			Memory: p.Limits().Memory, CPUs: p.Limits().CPUs,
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

// key names the pool for this order.
func (o *order) key() string {
	text, _ := json.Marshal(o) // it has nothing that could fail
	return fmt.Sprintf("%.12x", sha256.Sum256(text))
}

// stampOf tells one version of a binary from another.
func stampOf(name string) string {
	info, err := os.Stat(name) //nolint:forbidigo // this is the running binary, or one that Init has vetted
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}

// outline leaves out the content of the sandbox's own files, which differs from run to run.
func outline(mounts []link.Mount, home string) []byte {
	build := link.Message{Kind: link.Build, Number: umask.Current(), Text: home}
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
	i := slices.IndexFunc(mounts, func(m link.Mount) bool { return m.Op == link.Symlink && m.Path == "/var/tmp" })
	if i >= 0 && tmp >= 0 {
		mounts[i].Op = link.Tmpfs
		mounts[i].Flags = mounts[tmp].Flags
		mounts[i].Source = mounts[tmp].Source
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
		name = hostfs.Resolve(program.BackendHost(b.config).XDG("DATA", "cordon/linux/cordon")).Path
	}
	if architecture = architectureOf(name); architecture == "" {
		return "", "", fmt.Errorf("a pod needs Cordon's binary for Linux, and there is none at %s; "+
			"put this version's there, or name it in %s", name, policy.KubernetesInit)
	}
	if !program.NewFinder(b.config).IsSafe(name) {
		return "", "", fmt.Errorf("%s is not taken for init, as %w", name, program.ErrPlanted)
	}
	return name, architecture, nil
}

// architectureOf returns "" for any file that is not a program for Linux.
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

// withKubeconfig returns kubectl's variables, and writes its config files to content. It refuses a file that a
// sandboxed command could have written, since a config can name a program to run.
func (b Backend) withKubeconfig(env []string, content io.Writer) ([]string, error) {
	const largest = 16 << 20
	host := program.BackendHost(b.config)
	list, _ := host.Getenv("KUBECONFIG")
	var names []string
	for _, name := range filepath.SplitList(cmp.Or(list, path.Join("/", host.Home, ".kube/config"))) {
		if name == "" {
			continue
		}
		name = host.Abs(name)
		if !program.NewFinder(b.config).IsSafe(name) {
			return nil, fmt.Errorf("%s is not taken for kubectl's config, as %w; "+
				"move it elsewhere", name, program.ErrPlanted)
		}
		data, _ := hostfs.ReadFile(name, largest)
		fmt.Fprintf(content, "%q %q", name, data)
		names = append(names, name)
	}
	// A user's preferences could add flags to each call. Of two values of a variable, the later counts.
	env = append(slices.Clone(env), "KUBERC=off")
	if list != "" {
		env = append(env, "KUBECONFIG="+strings.Join(names, ":"))
	}
	return env, nil
}
