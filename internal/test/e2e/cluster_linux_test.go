package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/app/verify"
	"github.com/cordon/cordon/internal/test/testenv"
)

const (
	// clusterVariable names the folder where `.ci/cluster FOLDER install` has run. That script sets adminVariable.
	clusterVariable = "CORDON_TEST_CLUSTER"
	adminVariable   = "ADMIN_KUBECONFIG"
)

var reportFile = flag.String("report", "", "have TestPods try every case of verify, and write the report to this file")

// TestKubernetes runs TestPods as a plain user, on a cluster of its own.
func TestKubernetes(t *testing.T) {
	testenv.Slow(t)
	if os.Getuid() == plainUser {
		t.Skip("root has run this")
	} else if os.Getenv(clusterVariable) == "" || os.Geteuid() != 0 {
		testenv.Lacks(t,
			"this test needs root, and "+clusterVariable+" to say where a cluster's programs are; see .ci/cluster")
	}
	p := newProject(t)
	script, err := filepath.Abs("../../../.ci/cluster")
	p.check(err)
	report, user := filepath.Dir(os.Getenv(binVariable))+"/report.json", strconv.Itoa(plainUser)
	// A holder's last kubectl can outlast its test, and must not make that one's home again.
	cache := filepath.Dir(report) + "/kubectl-cache"
	p.check(errors.Join(os.Mkdir(cache, 0o700), os.Chown(cache, plainUser, plainUser)))
	cmd := exec.Command(script, os.Getenv(clusterVariable), "setpriv", "--reuid", user, "--regid", user,
		"--clear-groups",
		"env", "KUBECACHEDIR="+cache, "bash", "-c", `exec -a cordon.test probe "$@"`, "-", "-test.run=^TestPods$",
		"-test.parallel=6")
	if !*update {
		runBeside(t, cmd)
		return
	}
	p.check(os.WriteFile(report, nil, 0o600))
	p.check(os.Chown(report, plainUser, plainUser))
	cmd.Args = append(cmd.Args, "-report="+report)
	runBeside(t, cmd)
	var found verify.Report
	text, _ := os.ReadFile(report)
	p.check(json.Unmarshal(text, &found))
	p.holdsToTable(found)
}

// newPodProject has the backend in the user's config, with no pool unless settings give one.
func newPodProject(t *testing.T, settings ...string) project {
	p := newProject(t)
	p.env = []string{"KUBECONFIG=" + os.Getenv("KUBECONFIG"), "KUBECACHEDIR=" + os.Getenv("KUBECACHEDIR")}
	p.write("home/.config/cordon/config.toml", podConfig(settings...))
	t.Cleanup(func() { p.cleanUpWith("cordon", "clean") })
	return p
}

func podConfig(settings ...string) string {
	text := strings.Join(settings, "\n") + "\nbackend = 'kubernetes'\n"
	for key, value := range map[string]string{"image": "'localhost/cordon:1'", "pool": "0", "start_timeout": "'5m'"} {
		if !strings.Contains(text, "kubernetes."+key+" ") {
			text += "kubernetes." + key + " = " + value + "\n"
		}
	}
	return text
}

// admin runs kubectl with every right.
func (p project) admin(args ...string) string {
	p.Helper()
	return p.must("kubectl", append([]string{"--kubeconfig", os.Getenv(adminVariable)}, args...)...)
}

// startInPod runs a script, and then waits for a line. It returns the pod's name too.
func (p project) startInPod(script string, flags ...string) (*waiting, string) {
	p.Helper()
	w := p.startWaiting(append(append([]string{"run"}, flags...), "-c",
		"cat /etc/hostname; "+script+"; echo ready; read -r _")...)
	pod, _, _ := strings.Cut(w.said, "\n")
	return w, pod
}

// awaitGone waits until the cluster has neither a pod nor its job.
func (p project) awaitGone(pod string) {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.Context(), 3*patience)
	defer cancel()
	wait := exec.CommandContext(ctx, "kubectl", "--kubeconfig", os.Getenv(adminVariable), "wait", "--for=delete",
		"--timeout=1h", "pod/"+pod, "job/"+pod[:strings.LastIndex(pod, "-")])
	if output, err := wait.CombinedOutput(); err != nil {
		p.Fatalf("%s is still there: %v: %s", pod, err, output)
	}
}

// tapKubectl returns a folder that gets all that each kubectl is given, in a file for each.
func (p *project) tapKubectl() string {
	found, err := exec.LookPath("kubectl")
	p.check(err)
	dir := testenv.Tree(p.T, map[string]string{"taps/": ""})
	p.check(os.WriteFile(dir+"/kubectl", fmt.Appendf(nil,
		"#!/bin/bash\necho \"$*\" > %s/taps/$$\nexec %s \"$@\" < <(tee -a %[1]s/taps/$$ 2>&-)", dir, found), 0o755))
	p.env = append(p.env, "PATH="+dir+":"+os.Getenv("PATH"))
	return dir + "/taps"
}
