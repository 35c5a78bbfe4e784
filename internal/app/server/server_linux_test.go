package server

import (
	"fmt"
	"os"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestSandboxesComeAndGo(t *testing.T) {
	c := start(t, "", func(o *Options) { o.MaxSandboxes, o.Workspaces = 2, "../all" })
	one := c.create(`{"workspace": "one"}`)
	two := c.create(`{"workspace": "two"}`)
	c.call("POST /v1/sandboxes", "", 429, "--max-sandboxes")
	c.call("GET /v1/sandboxes", "", 200, "all/one.*all/two")
	c.run(one, "echo kept > /tmp/x; echo mine > file; (while echo >> beat; do sleep 0.01; done) >/dev/null 2>&1 &")
	c.run(one, "cat /tmp/x", "kept")
	c.run(two, "cat /tmp/x ../one/file", `"stdout":""`)
	c.call("GET "+two+"/file?path=../one/file", "", 403)
	running := c.open("POST "+one+"/exec", script("echo ready; sleep 600", `"stream": true`))
	running.until("ready")
	c.call("DELETE "+one, "", 204)
	running.want(200, `"stopped":"cancelled"`)
	c.call("GET "+one, "", 404)
	c.check(os.Remove(c.root + "/all/one/beat"))
	time.Sleep(100 * time.Millisecond)
	if c.onDisk("all/one/beat") != "" || c.onDisk("all/one/file") != "mine\n" {
		t.Error("the daemon must go, and the files stay")
	}
	c.check(os.Symlink("../home/.ssh", c.root+"/all/link"))
	for _, name := range []string{"..", "../home", "two/.git", ".hidden", "link"} {
		c.call("POST /v1/sandboxes", `{"workspace": "`+name+`"}`, 400, "workspace")
	}
	c.create("")
}

func TestIdleSandboxesGo(t *testing.T) {
	testenv.Slow(t)
	c := start(t, "", func(o *Options) { o.Idle = 500 * time.Millisecond })
	events := c.open("GET /v1/events", "")
	busy := c.create("")
	running := c.open("POST "+busy+"/exec", script("cat", `"stream": true`, `"stdin_open": true`))
	idle := c.create("")
	events.until(`"delete".*` + path.Base(idle))
	c.call("GET "+idle, "", 404, "idle for 500ms")
	c.call("GET "+busy, "", 200, running.until(`"id":"(\w+)"`))
}

func TestExec(t *testing.T) {
	c := start(t, "commands.deny = ['git push']")
	exec := "POST " + c.create("") + "/exec"
	for body, patterns := range map[string][]string{
		script("cat; echo $A $PWD >&2; exit 3", `"stdin": "in"`, `"env": {"A": "b"}`, `"dir": ".git"`): {
			`"stdout":"in"`, `"stderr":"b /.*/ws/.git\\n"`, `"exit_code":3`,
		},
		`{"argv": ["cat"], "stdin": "/wAK", "encoding": "base64"}`: {`"stdout":"/wAK"`},
		`{"argv": ["echo", "$HOME; *"]}`:                           {`"stdout":"\$HOME; \*\\n"`},
		`{"argv": ["no-such-program"]}`:                            {`"exit_code":127`},
		script("git push"): {
			`"exit_code":126`, `"category":"command"`,
		},
		script("echo x > cordon.toml", `"stream": true`): {
			`"type":"block".*cordon.toml`, `"type":"exit"`,
		},
		script("sleep 600", `"timeout_seconds": 0.1`): {
			`"exit_code":124`, `"stopped":"timeout"`,
		},
		script("yes | tr -d '\\n'"): {`"stopped":"output"`, "raise --max-output"},
		script("printf '\\303'; sleep 0.1; printf '\\251'", `"stream": true`): {`"data":"é"`},
	} {
		if got := c.call(exec, body, 200, patterns...); len(got) > 1<<20+1000 {
			t.Errorf("%s gave %d bytes", body, len(got))
		}
	}
	for body, want := range map[string]string{
		"": "give either", `{"argv": ["a"], "command": "b"}`: "give either",
		`{"argv": "ls"}`: "argv cannot be a JSON string", "[": "EOF", script("a") + "x": "follows",
		script("a", `"timeout_seconds": -1`): "timeout_seconds", script("a", `"encoding": "base64"`,
			`"stdin": "!"`): "base64", script("a", `"dir": "absent"`): "absent",
		script("a\x00b"): "NUL", `{"argv":` + strings.Repeat("[", 20_000): "depth",
	} {
		c.call(exec, body, 400, want)
	}
	c.call(exec, script(strings.Repeat("a", maxJSON)), 413, "4 MiB")
	c.call("GET /metrics", "", 200, `^cordon_execs_total\{outcome="timeout"\} 1$`,
		`^cordon_execs_total\{outcome="ok"\} 3$`, "^cordon_sandboxes 1$",
		`^cordon_blocks_total\{category="command"\} 1$`)
}

func TestStreamingInputAndCancelling(t *testing.T) {
	c := start(t, "")
	box := c.create("")
	talk := c.open("POST "+box+"/exec", script(`while read -r line; do echo "got $line"; done`, `"stream": true`,
		`"stdin_open": true`, `"stdin": "one\n"`))
	exec := "/v1/execs/" + talk.until(`"id":"(\w+)"`)
	talk.until("got one")
	c.call("POST "+exec+"/stdin", "two\n", 204)
	talk.until("got two")
	c.call("POST "+exec+"/stdin?close=true", "three\n", 204)
	talk.want(200, "got three", `"exit_code":0`)
	c.call("DELETE "+exec, "", 404)

	for _, hangsUp := range []bool{false, true} {
		stuck := c.open("POST "+box+"/exec", script("trap '' TERM; sleep 600 & echo pid $!; wait", `"stream": true`))
		exec := "/v1/execs/" + stuck.until(`"id":"(\w+)"`)
		pid := stuck.until(`pid (\d+)`)
		c.call("POST "+exec+"/stdin", "x", 409, "stdin_open")
		c.run(box, "kill -0 "+pid, `"exit_code":0`)
		if hangsUp {
			stuck.end()
		} else {
			c.call("DELETE "+exec, "", 204)
			stuck.want(200, `"stopped":"cancelled"`)
		}
		c.await("the child to end", func() bool {
			return strings.Contains(c.run(box, "kill -0 "+pid), `"exit_code":1`)
		})
	}
}

func TestOutputDoesNotCross(t *testing.T) {
	c := start(t, "")
	boxes := []string{c.create(""), c.create("")}
	var answers [40]*answer
	var asking sync.WaitGroup
	for i := range answers {
		asking.Go(func() {
			answers[i] = c.open("POST "+boxes[i%2]+"/exec",
				script(fmt.Sprintf("for i in $(seq 500); do printf %d,; done", i)))
		})
	}
	asking.Wait()
	for i, a := range answers {
		if got := c.field(a.want(200), "stdout"); got != strings.Repeat(fmt.Sprint(i, ","), 500) {
			t.Errorf("%d got %s", i, got)
		}
	}
}

func TestFiles(t *testing.T) {
	c := start(t, "")
	box := c.create("")
	file := box + "/file?path="
	c.call("PUT "+file+"new/deep/run.sh&executable=true", "#!/bin/sh\necho ran # \xff\x00", 204)
	c.run(box, "new/deep/run.sh; ln -s ../home/.ssh keys; ln -s .git/hooks hooks; mkfifo pipe", `"stdout":"ran`)
	if got := c.call("GET "+file+c.root+"/ws/new/deep/run.sh", "", 200); !strings.HasSuffix(got, "\xff\x00") {
		t.Errorf("got %q", got)
	}
	for _, name := range []string{
		"../home/.ssh/id_test", "keys/id_test", "/proc/self/environ", "/proc/self/root" + c.root + "/home/.ssh/id_test",
	} {
		c.call("GET "+file+name, "", 403, "!a private key", `"block"`)
	}
	for _, name := range []string{
		".git/hooks/pre-commit", "hooks/pre-commit", "keys/id_test", "../outside", "../made/outside", "cordon.toml",
	} {
		c.call("PUT "+file+name, "planted", 403)
		c.holds(c.onDisk("ws/"+name), "!planted")
	}
	for name, status := range map[string]int{"absent": 404, "new": 400, "": 400, "pipe": 400, "notes.txt/x": 400} {
		c.call("GET "+file+name, "", status)
	}
	c.call("PUT "+file+"notes.txt", strings.Repeat("a", maxBody+1), 413)
	c.holds(c.onDisk("ws/notes.txt"), "^old$")
}

func TestTools(t *testing.T) {
	c := start(t, "")
	c.call("GET /v1/tools", "", 200, `"tools":\[\]`)
	dir := c.server.options.Host.ToolsDir()
	c.check(os.MkdirAll(dir, 0o755))
	c.check(os.WriteFile(dir+"/hello", []byte("#!/bin/sh\necho hi"), 0o755))
	c.check(os.Chtimes(dir+"/hello", time.Time{}, time.Unix(86400, 0)))
	c.call("GET /v1/tools", "", 200, `\{"name":"hello","size":17,"modified":"1970-01-02T00:00:00Z"\}`)
	c.run(c.create(""), "hello", `"stdout":"hi`)
}

func TestRunsDiffAndUndo(t *testing.T) {
	c := start(t, "")
	box := c.create("")
	foreign := config.Wrap[cordon.Policy](c.server.operator.announced).Command("echo", "of the user")
	c.check(foreign.Run())
	plain := "/v1/runs/" + c.field(c.run(box, "true"), "run")
	run := "/v1/runs/" + c.field(c.call("POST "+box+"/exec", script("echo new > notes.txt; touch made",
		`"undoable": true`), 200, `"changed":\["made","notes.txt"\]`), "run")
	c.call("GET /v1/runs?limit=1", "", 200, "touch made", `!"true"`)
	c.call("GET /v1/runs?before="+path.Base(run), "", 200, "!touch made", `"true"`, "!of the user")
	c.call("GET /v1/runs/"+foreign.Report.Run, "", 404)
	c.admin().call("GET /v1/runs", "", 200, "of the user")
	c.call("GET "+plain+"/diff", "", 200, `"diff":""`, `"restorable":false`)
	c.call("GET "+run+"/diff", "", 200, `-old\\n\+new`)
	c.call("POST "+run+"/undo", "", 200, `"restored":\[.*notes.txt`)
	c.holds(c.onDisk("ws/notes.txt"), "^old$")
	c.call("GET "+run, "", 200, `"undone":true`)
	c.call("POST "+run+"/undo", "", 409, "has been undone")

	held := "/v1/runs/" + c.field(c.run(box, "echo x > .envrc", `"held":\[\{"path":".envrc"`), "run")
	c.call("GET "+held, "", 200, `"held_count":1`)
	c.call("GET "+held+"/diff", "", 200, "held, and not written: .envrc", `"restorable":true`)
	c.call("POST "+held+"/undo", "", 200, `"dropped":\[".envrc"\]`)

	live := c.open("POST "+box+"/exec", script("touch cordon.toml; sleep 600", `"stream": true`))
	live.until(`"type":"block"`)
	c.admin().call("GET /v1/runs?running=true", "", 200, `sleep 600"[^}]*"status":"running"[^}]*cordon.toml`,
		"!touch made")
}

func TestASlowReaderStallsNothing(t *testing.T) {
	c := start(t, "")
	box := c.create("")
	slow := c.open("GET /v1/events", "")
	// Far more than the sockets between them hold.
	for i := range 20 * keptEvents {
		c.server.events.publish(event{Type: "start", Command: strings.Repeat("x", 2000)})
		if i%256 == 0 {
			c.run(box, "true", `"exit_code":0`)
		}
	}
	c.run(box, "echo the last")
	slow.until(`"type":"lost".*"count":\d+`)
	slow.until("the last")
	number := slow.until(`^id: (\d+)`)
	c.run(box, "echo one more")
	resumed := c.open("GET /v1/events", "", "Last-Event-ID: "+number)
	resumed.until("one more")
	c.holds(resumed.end(), "!the last")
}
