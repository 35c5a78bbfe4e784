package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

func TestPods(t *testing.T) {
	if os.Getenv(adminVariable) == "" {
		t.Skip("TestKubernetes runs this")
	}
	for name, test := range map[string]func(*testing.T){
		"restricted": podIsRestricted, "network": podHasNoWayOut, "secrets": noSecretEntersTheCluster,
		"pool":   poolSendsOnlyChanges,
		"losses": lossesLeaveNothing, "refusals": podsAreRefused, "warm": podStaysWarm, "serve": podsAreServed,
		"twenty": twentyPodsAtOnce, "gvisor": podOnGVisor, "verify": podsAreVerified,
		"contract": func(t *testing.T) {
			runScripts(t, "testdata/backends", []string{"KUBECONFIG=" + os.Getenv("KUBECONFIG"), "IS_guarded=1",
				"IS_copied=1",
				"IS_warm=1", "BACKEND=kubernetes", "CONFIG=" + podConfig()})
		},
		"bytes": func(t *testing.T) {
			bytesPassUnchanged(newPodProject(t, "kubernetes.image = 'localhost/busybox:1'"), "--timeout=1m")
		},
		"terminal": func(t *testing.T) { servesATerminal(newPodProject(t)) },
		"warm terminal": func(t *testing.T) {
			s := newPodProject(t).onTerminal("bash", "--norc", "--noediting", "-i")
			s.expect("prompt> ")
			execsOnATerminal(s)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// Each case takes a pod, and all of them take minutes.
func podsAreVerified(t *testing.T) {
	p := newPodProject(t)
	if *reportFile == "" {
		p.verify("kubernetes", 0, "--quick")
		return
	}
	text, _ := json.Marshal(p.verify("kubernetes", 0))
	p.check(os.WriteFile(*reportFile, text, 0o600))
}

func podIsRestricted(t *testing.T) {
	p := newPodProject(t, "kubernetes.image = 'localhost/busybox:1'")
	// The namespace's own check is the proof of the level.
	refused, _ := p.command("kubectl", "--kubeconfig", os.Getenv(adminVariable), "run", "plain",
		"--image=localhost/busybox:1").CombinedOutput()
	p.holds("a plain pod", string(refused), `violates PodSecurity "restricted`)
	w, pod := p.startInPod(
		"id -un; head -c 3000000 /dev/zero > /tmp/full; wc -c < /tmp/full; echo x > /var/tmp/file && echo kept",
		"--memory", "64m", "--cpus", "1", "--tmp-size", "2m")
	p.holds("the pod", p.admin("get", "pod", pod, "--output=yaml"),
		"automountServiceAccountToken: false", "!serviceaccount/|projected", "readOnlyRootFilesystem: true",
		`limits:\s+cpu: "1"\s+memory: "?(128Mi|134217728)`)
	p.holds("its log", p.admin("logs", pod), "!.")
	output, status := w.finish()
	p.holds("what it said", output+fmt.Sprint("status ", status), "^cordon$", "^2097152$", "^kept",
		"blocked: limit: tmp-size", "status 0")
	p.awaitGone(pod)

	top, err := os.MkdirTemp("/tmp", "")
	p.check(err)
	defer os.RemoveAll(top)
	p.must("cordon", "run", "--workspace", top, "--memory", "64m", "chmod", "750", top)

	p.admin("create", "namespace", "bare")
	p.env = []string{"KUBECONFIG=" + os.Getenv(adminVariable)}
	p.write("home/.config/cordon/config.toml", podConfig("kubernetes.namespace = 'bare'"))
	p.must("cordon", "run", "true")
	p.holds("its NetworkPolicy", p.admin("describe", "--namespace=bare", "networkpolicy"), "managed-by=cordon",
		"isolated for ingress", "isolated for egress")
	p.admin("patch", "--namespace=bare", "networkpolicy", "cordon-deny-all", `--patch={"spec":{"egress":[{}]}}`)
	p.refuses("lets traffic through")
}

func (p project) refuses(pattern string, flags ...string) {
	p.Helper()
	_, stderr, status := p.run(append(append([]string{"run"}, flags...), "touch", "ran")...)
	p.holds("the refusal", stderr, pattern)
	if status != 125 || p.exists("ran") {
		p.Errorf("%s: status %d", pattern, status)
	}
}

// This cluster enforces no NetworkPolicy, as a process beside the sandbox shows.
func podHasNoWayOut(t *testing.T) {
	const node = "192.0.2.1" // in the cluster's own network namespace
	p := newPodProject(t)
	var heard atomic.Int32
	listener, err := net.Listen("tcp", node+":0")
	p.check(err)
	defer listener.Close()
	datagrams, err := net.ListenPacket("udp", listener.Addr().String())
	p.check(err)
	defer datagrams.Close()
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { heard.Add(1) }))
	}()
	go func() {
		for _, _, err := datagrams.ReadFrom(nil); err == nil; _, _, err = datagrams.ReadFrom(nil) {
			heard.Add(1)
		}
	}()
	try := fmt.Sprintf(`curl -sm 5 --noproxy '*' %s; echo x > /dev/udp/%s/%d`, listener.Addr(), node,
		listener.Addr().(*net.TCPAddr).Port)
	w, pod := p.startInPod(try)
	p.holds("what it said", w.said, "unreachable")
	if heard.Load() != 0 {
		t.Error("the command has reached the node")
	}
	p.admin("exec", pod, "--", "bash", "-c", try)
	p.await("both to get through from beside the sandbox", func() bool { return heard.Load() == 2 })
	output, _ := w.finish()
	p.holds("what it said", output, "blocked: network: "+node)
}

func noSecretEntersTheCluster(t *testing.T) {
	p := newPodProject(t, "credentials.api = { env = 'API_KEY', hosts = ['a.test'] }")
	taps := p.tapKubectl()
	p.env = append(p.env, "API_KEY=secret-of-the-credential", "OTHER=secret-of-the-host")
	p.write("ws/.env", "TOKEN=secret-of-the-dotenv-file")
	p.write("ws/private/key", "secret-of-the-denied-file")
	p.write("ws/plain", "text-that-may-travel")
	// This appears while the pod starts.
	go func() {
		for names := []string(nil); len(names) == 0; names, _ = filepath.Glob(taps + "/*") {
			time.Sleep(time.Millisecond)
		}
		_ = os.WriteFile(p.dir+"/.env.late", []byte("TOKEN=secret-of-a-later-file"), 0o600)
	}()
	p.holds("what it saw", p.must("cordon", "run", "--credential", "api", "--deny-read", "private", "-c",
		"env; cat .env .env.late plain; : secret-of-the-credential"), "^API_KEY=cordon-", "text-that-may")
	sent := filesIn(taps)
	if bytes.Contains(sent, []byte("secret-of")) || !bytes.Contains(sent, []byte("text-that-may-travel")) {
		t.Errorf("a secret has travelled, or the workspace has not")
	} else if len(sent) > 1<<20 {
		t.Errorf("%d bytes have travelled, though the image has the binary", len(sent))
	}
	p.must("sh", "-c", "printf secret-of-the-tool | CORDON_PASSPHRASE=x cordon secret set --tool tool")
	p.refuses("would take a stored secret into the cluster", "--env", "A=secret:tool")
}

func poolSendsOnlyChanges(t *testing.T) {
	p := newPodProject(t, "kubernetes.pool = 1", "kubernetes.idle = '10m'")
	taps := p.tapKubectl()
	p.write("ws/still", "text-that-stays")
	p.write("ws/gone", "")
	first := p.must("cordon", "run", "-c", "uname -n; : > /tmp/used")
	var seeded map[string]int
	p.await("a second pod to have the files", func() bool {
		time.Sleep(100 * time.Millisecond)
		seeded = map[string]int{}
		names, _ := filepath.Glob(taps + "/*")
		for _, name := range names {
			if data, _ := os.ReadFile(name); bytes.Contains(data, []byte("text-that-stays")) {
				seeded[name] = len(data)
			}
		}
		return len(seeded) == 2
	})
	p.write("ws/new", "text-that-is-new")
	p.check(os.Remove(p.dir + "/gone"))
	p.holds("the second run", p.must("cordon", "run", "-c", "uname -n; ls . /tmp; cat still new; echo more >> still"),
		"!"+first, "!used|gone", "text-that-staystext-that-is-new")
	var later string
	for name, size := range seeded {
		data, _ := os.ReadFile(name)
		later += string(data[size:])
	}
	if !strings.Contains(later, "text-that-is-new") || strings.Contains(later, "text-that-stays") ||
		p.read("ws/still") != "text-that-staysmore\n" {
		t.Errorf("the pod that waited was then sent %q", later)
	}
	// One that hides a file cannot have a pod that holds it.
	p.holds("a run with another policy", p.must("cordon", "run", "--deny-read", "still", "-c",
		"grep -rs text-that . || true"), "!stays", "is-new")
	p.holds("clean", p.must("cordon", "clean"), "ended 2 pods")

	p.write("home/.config/cordon/config.toml", podConfig("kubernetes.pool = 2", "kubernetes.idle = '3s'"))
	p.must("cordon", "run", "true")
	slots := func() int {
		names, _ := filepath.Glob(p.root + "/home/.local/state/cordon/pods/v1/*")
		return len(names)
	}
	p.await("the pods to wait", func() bool { return slots() == 2 })
	p.await("them to give up", func() bool { return slots() == 0 })
}

func lossesLeaveNothing(t *testing.T) {
	signal := func(signal syscall.Signal, pids ...int) {
		for _, pid := range pids {
			_ = syscall.Kill(pid, signal)
		}
	}
	type parts struct {
		project
		pod                         string
		supervisor, holder, kubectl int
	}
	for name, c := range map[string]struct {
		act  func(parts)
		want string
	}{
		"evicted": {func(p parts) {
			p.write("eviction", `{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"`+p.pod+`"}}`)
			p.admin("create", "--raw=/api/v1/namespaces/cordon/pods/"+p.pod+"/eviction", "--filename=../eviction")
		}, `the pod cordon-\S+ was (deleted or )?evicted`},
		"kubectl killed": {func(p parts) {
			signal(syscall.SIGKILL, p.kubectl)
		}, `the link to the pod cordon-\S+ was lost`},
		"link silent":       {func(p parts) { signal(syscall.SIGSTOP, p.kubectl) }, "nothing came over it for 30s"},
		"holder killed":     {func(p parts) { signal(syscall.SIGKILL, p.holder) }, "its holder on this host has ended"},
		"supervisor killed": {func(p parts) { signal(syscall.SIGKILL, p.supervisor) }, ""},
		"host cut off": {func(p parts) {
			signal(syscall.SIGSTOP, p.kubectl)
			signal(syscall.SIGKILL, p.holder, p.supervisor)
			p.Cleanup(func() { signal(syscall.SIGKILL, p.kubectl) })
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPodProject(t)
			p.write("ws/old", "old")
			w, pod := p.startInPod("echo x > new; rm old")
			holder := childrenOf(w.Process.Pid)[0]
			carriesLink := func(pid int) bool {
				line, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
				return bytes.Contains(line, []byte("\x00exec\x00"))
			}
			children := childrenOf(holder)
			c.act(parts{p, pod, w.Process.Pid, holder, children[slices.IndexFunc(children, carriesLink)]})
			output, _ := io.ReadAll(w.output)
			_ = w.Wait()
			if c.want != "" {
				p.holds("what it said", fmt.Sprint(string(output), w.ProcessState), c.want,
					"none of its changes came back", "exit status 125")
			}
			p.awaitGone(pod)
			if p.exists("new") || p.read("ws/old") != "old" {
				t.Error("the workspace has changed")
			}
		})
	}
}

func podsAreRefused(t *testing.T) {
	for setting, want := range map[string]string{
		"kubernetes.image = 'localhost/absent:1'": "the pod did not start: (ErrImagePull|ImagePullBackOff)",
		"kubernetes.runtime_class = 'absent'":     `RuntimeClass "absent" not found`,
		"kubernetes.namespace = 'default'":        "forbidden.*packaging/kubernetes",
		"kubernetes.context = 'absent'":           "context.*absent",
		"limits.cpus = 0.5":                       "limits.cpus cannot be enforced",
		"filesystem.map = {a = 'b'}":              "filesystem.map cannot be enforced",
		"filesystem.read = ['/usr']":              "the grant of /usr cannot be enforced",

		"limits.memory = '1000g'\nkubernetes.start_timeout = 5": "did not run within 5s .*Insufficient memory",
	} {
		// Another sandbox could cause any of these.
		newPodProject(t, setting, "fallback = true").refuses(want)
	}
	p := newPodProject(t)
	// The holder deletes a job after the supervisor has exited.
	p.await("the job that could not start to be deleted", func() bool {
		return !strings.Contains(p.admin("get", "jobs", "--output=wide"), "localhost/absent")
	})
	config, err := os.ReadFile(os.Getenv("KUBECONFIG"))
	p.check(err)
	p.write("ws/kubeconfig", string(config))
	p.env = []string{"KUBECONFIG=kubeconfig"}
	p.refuses("is not taken for kubectl's config")
	p.write("home/.config/cordon/config.toml", "backend = 'kubernetes'\nfallback = true")
	p.refuses("needs an image")
}

func podStaysWarm(t *testing.T) {
	p := newPodProject(t)
	taps := p.tapKubectl()
	p.write("ws/still", "text-that-stays")
	p.holds("up", p.must("cordon", "up", "dev", "--idle", "5m"), "!.")
	t.Cleanup(func() { p.cleanUpWith("cordon", "down", "dev") })
	exec := func(script string) string { return p.must("cordon", "exec", "dev", "-c", script) }
	pod := strings.TrimSpace(
		exec(
			`uname -n; echo 1 > made; (while :; do echo beat; test -e /tmp/go && : > late && : > /tmp/done; ` +
				`sleep 0.05; done) &`))
	pod, _, _ = strings.Cut(pod, "\n")
	p.write("ws/made", p.read("ws/made")+"2\n")
	p.holds("after an edit on the host",
		exec("cat made; echo x > .envrc; git init -q sub; mkdir sub/.vscode; echo x > sub/.vscode/a; true"), "1\n2",
		`blocked: write: \S+/.envrc`, `blocked: write: \S+/.vscode`)
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			cmd := p.command("cordon", "exec", "dev", "-c", fmt.Sprintf("tee file%d; exit %[1]d", i))
			cmd.Stdin = strings.NewReader(strconv.Itoa(i))
			output, _ := cmd.Output()
			if string(output) != strconv.Itoa(i) || p.read(fmt.Sprint("ws/file", i)) != string(output) ||
				cmd.ProcessState.ExitCode() != i {
				t.Errorf("command %d gave %q and %v", i, output, cmd.ProcessState)
			}
		})
	}
	all.Wait()
	p.admin("exec", pod, "--", "sh", "-c", ": > /tmp/go; until test -e /tmp/done; do sleep 0.05; done")
	p.must("cordon", "down", "dev")
	if !p.exists("late") || p.exists(".envrc") || p.exists("sub/.vscode/a") || !p.exists("sub/.git/HEAD") {
		t.Error(p.must("find", "."))
	} else if count := bytes.Count(filesIn(taps), []byte("text-that-stays")); count != 1 {
		t.Errorf("a file that did not change has travelled %d times", count)
	}

	p.must("cordon", "up", "dev", "--idle", "5m")
	w := p.startWaiting("exec", "dev", "-c", "echo theirs | tee still > made; echo ready; read -r _")
	p.must("sh", "-c", "touch still; echo ours > made")
	said := exec("cat still made")
	output, _ := w.finish()
	p.holds("where both sides have changed a file", said+output, "^theirs\nours$",
		`made .it changed on the host.*quarantine`, "!still .it changed")

	w = p.startWaiting("exec", "dev", "-c", "uname -n; : > lost; echo ready; read -r _")
	pod, _, _ = strings.Cut(w.said, "\n")
	p.admin("delete", "pod", pod)
	output, status := w.finish()
	p.holds("a command whose pod has gone", fmt.Sprint(output, status), "was deleted", "^125")
	p.holds("the next", exec("ls"), "starts anew.*was deleted", "late", "!^lost")
	p.admin("delete", "pod", strings.TrimSpace(exec("uname -n")))
	_, stderr, status := p.run("down", "dev")
	p.holds("down", fmt.Sprint(stderr, status), "did not come back", "^125")
}

func podsAreServed(t *testing.T) {
	p := newPodProject(t)
	p.env = append(p.env, "CORDON_TOKEN="+strings.Repeat("t", 32))
	server := p.command("cordon", "serve", "--listen", "unix:"+p.root+"/api")
	p.check(server.Start())
	defer func() { _, _ = server.Process.Signal(syscall.SIGTERM), server.Wait() }()
	p.await("the server", func() bool { return p.exists("../api") })
	call := func(method, route, body string) string {
		return p.must("curl", "-sS", "--unix-socket", "../api", "-H", "Authorization: Bearer "+strings.Repeat("t", 32),
			"-X", method, "-d", body, "http://localhost/v1/"+route)
	}
	var made struct{ ID string }
	p.check(json.Unmarshal([]byte(call("POST", "sandboxes", "{}")), &made))
	route := "sandboxes/" + made.ID
	call("PUT", route+"/file?path=in", "from-the-api")
	p.holds("the first", call("POST", route+"/exec", `{"command": "cp in /tmp/kept; cp in out"}`),
		`"backend": ?"kubernetes"`, `"changed": ?\[\s*"out"`)
	p.holds("the second", call("POST", route+"/exec", `{"command": "cat /tmp/kept"}`)+call("GET",
		route+"/file?path=out", ""), "(?s)from-the-api.*from-the-api")
}

func twentyPodsAtOnce(t *testing.T) {
	p := newPodProject(t)
	var runs [20]*waiting
	var starting sync.WaitGroup
	for i := range runs {
		starting.Go(func() {
			runs[i], _ = p.startInPod(fmt.Sprintf("echo %d | tee /tmp/%[1]d > file%[1]d; ls /tmp | grep -v Test", i))
		})
	}
	starting.Wait()
	if t.Failed() {
		return
	}
	pods := map[string]bool{}
	for i, w := range runs {
		output, status := w.finish()
		pod, rest, _ := strings.Cut(output, "\n")
		pods[pod] = true
		if status != 0 || rest != fmt.Sprintln(i)+"ready\n" || p.read(fmt.Sprint("ws/file", i)) != fmt.Sprintln(i) {
			t.Errorf("run %d: status %d: %s", i, status, output)
		}
	}
	if len(pods) != len(runs) {
		t.Errorf("they had %d pods", len(pods))
	}
}

// The test's gVisor has no network but its loopback, so a server there stands for the cluster.
func podOnGVisor(t *testing.T) {
	p := newPodProject(t, "kubernetes.runtime_class = 'gvisor'", "kubernetes.image = 'localhost/debian:1'")
	server, err := net.Listen("tcp", "127.0.0.1:0")
	p.check(err)
	defer server.Close()
	go func() {
		_ = http.Serve(server, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "by the gateway\n")
		}))
	}()
	const try = "curl -sS --noproxy '*' http://127.0.0.1:8000/"
	w, pod := p.startInPod(`echo ready; read -r _; `+try+
		`; curl -sS --noproxy '*' http://a.test/; echo x | tee made > .envrc
		for file in /run/cordon/pod/cordon-keeper /proc/[0-9]*/{exe,mem}; do
			grep -qs 'cordon-\(keeper\|init\)' "${file%/*}/cmdline" || test -z "${file##/run/*}" || continue
			grep -qs '^/bin/bash' "${file%/*}/cmdline" || { (: < "$file") 2>/dev/null && echo "opened $file"; }
		done`, "--allow", "a.test", "--resolve", "a.test="+server.Addr().String())
	beside := p.command("kubectl", "exec", pod, "--", "perl", "-MSocket", "-e",
		`$| = 1; socket(S, PF_INET, SOCK_STREAM, 0) && bind(S, sockaddr_in(8000, INADDR_ANY)) && listen(S, 1) or die;
		print "\n"; while (accept(C, S)) { while (<C>) { last if /^\r/ }
			print C "HTTP/1.0 200 OK\r\n\r\nof the pod\n"; close C }`)
	p.startReady(beside)
	defer func() { _, _ = beside.Process.Kill(), beside.Wait() }()
	p.holds("beside the sandbox", p.admin("exec", pod, "--", "sh", "-c", try), "of the pod")
	_, _ = io.WriteString(w.input, "\n")
	output, status := w.finish()
	p.holds("in it", fmt.Sprint(output, status), "!of the pod", "by the gateway", "!opened",
		`blocked: write: \S+/.envrc`, "^0")
	if !p.exists("made") || p.exists(".envrc") {
		t.Error(p.must("ls", "-a"))
	}
	p.refuses("commands.deny and commands.allow cannot be enforced", "--deny-command", "rm")
}
