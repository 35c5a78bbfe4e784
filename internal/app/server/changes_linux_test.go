package server

import (
	"os"
	"os/exec"
	"testing"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/test/testenv"
)

// record runs a command, and returns its run's id.
func (c client) record(box, command string, patterns ...string) string {
	c.Helper()
	return c.field(c.run(box, command, append(patterns, `"exit_code":0`)...), "run")
}

// recordForeign runs a command as `cordon run` would, past the server.
func (c client) recordForeign(command string) string {
	c.Helper()
	cmd := config.Wrap[cordon.Policy](c.server.operator.announced).Shell(c.Context(), command)
	c.check(cmd.Run())
	return cmd.Report.Run
}

// onHost runs a script in the workspace, as the user.
func (c client) onHost(script string) string {
	c.Helper()
	cmd := exec.CommandContext(c.Context(), "sh", "-ec", script)
	cmd.Dir = c.root + "/ws"
	out, err := cmd.CombinedOutput()
	if err != nil {
		c.Fatalf("%s: %v: %s", script, err, out)
	}
	return string(out)
}

// makeRepository commits notes.txt, and leaves a branch "spare" and a stash.
func (c client) makeRepository() {
	testenv.Need(c, "git")
	c.onHost(`git init -q; git config user.name T; git config user.email t@example.test
		git add .; git commit -qm first; git branch spare; echo stashed > notes.txt; git stash -q`)
}

// hasFiles takes names in the workspace with their contents, where "" means that there is no such file.
func (c client) hasFiles(files map[string]string) {
	c.Helper()
	for name, want := range files {
		data, err := os.ReadFile(c.root + "/ws/" + name)
		if string(data) != want || os.IsNotExist(err) != (want == "") {
			c.Errorf("%s has %q (%v), want %q", name, data, err, want)
		}
	}
}

func diffOf(run string) string { return "GET /v1/runs/" + run + "/diff" }
func undoOf(run string) string { return "POST /v1/runs/" + run + "/undo" }

func TestAPlainCommandIsUndoneAndRedone(t *testing.T) {
	c := start(t, "")
	box := c.create("")
	c.run(box, "echo warm > /tmp/mark")
	run := c.record(box, "cat /tmp/mark && rm notes.txt",
		`"stdout":"warm`, `"changed":\["notes.txt"\]`, `"changes_recorded":true`, `"saved":true`)
	c.hasFiles(map[string]string{"notes.txt": ""})
	c.call(diffOf(run), "", 200, `deleted file.*\\n-old`, `"restorable":true`, `"notes":\[\]`, `!"files"`)

	undo := c.field(c.call(undoOf(run), "", 200, `"restored":\["notes.txt"\]`, `"not_restored":\[\]`), "run")
	c.hasFiles(map[string]string{"notes.txt": "old\n"})
	c.run(box, "cat notes.txt", `"stdout":"old`, `"saved":false`)
	c.call("GET /v1/runs/"+run, "", 200, `"undone":true`)
	c.call("GET /v1/runs/"+undo, "", 200, `"undoes":\["`+run+`"\]`)
	c.call(diffOf(undo), "", 200, `new file.*\\n\+old`)

	c.call(undoOf(undo), "", 200, `"restored":\["notes.txt"\]`)
	c.hasFiles(map[string]string{"notes.txt": ""})
	c.call("GET /v1/runs/"+run, "", 200, `"undone":false`)
	c.call(undoOf(run), "", 200, `"not_restored":\[\]`)
	c.hasFiles(map[string]string{"notes.txt": "old\n"})
}

func TestUndoByPath(t *testing.T) {
	c := start(t, "")
	run := c.record(c.create(""), "echo new > notes.txt; mkdir src; echo a > src/a; echo b > b")
	c.call(diffOf(run)+"?path=src", "", 200, "src/a", "!notes.txt")
	for query, status := range map[string]int{"path=": 400, "path=%zz": 400, "path=a;b": 400, "path=absent": 409} {
		c.call(undoOf(run)+"?"+query, "", status)
	}
	c.hasFiles(map[string]string{"notes.txt": "new\n", "src/a": "a\n", "b": "b\n"})
	c.call(undoOf(run)+"?path=src&path="+c.root+"/ws/notes.txt", "", 200, `"restored":\["notes.txt","src","src/a"\]`)
	c.hasFiles(map[string]string{"notes.txt": "old\n", "src/a": "", "b": "b\n"})
	c.call("GET /v1/runs/"+run, "", 200, `"undone":false`)
	c.call(undoOf(run), "", 200, `"restored":\["b"\]`, `"not_restored":\[\]`)
	c.hasFiles(map[string]string{"b": ""})
}

func TestDiffStat(t *testing.T) {
	c := start(t, "", func(o *Options) { o.MaxOutput = 20 })
	box := c.create("")
	const command = "seq 2 > notes.txt; mkdir node_modules; touch node_modules/{a,b}"
	const folders = `"folders":\[\{"path":"node_modules","files":2\}\]`
	run := c.field(c.call("POST "+box+"/exec", script(command, `"undoable": true`), 200, folders), "run")
	c.call(diffOf(run)+"?stat=true", "", 200, folders, `"diff":""`, `"truncated":false`,
		`"files":\[\{"path":"notes.txt","status":"modified","added":2,"deleted":1,"binary":false\}\]`)
	c.call(diffOf(run)+"?stat=perhaps", "", 400, "stat must be")
	run = c.record(box, "touch long-name-{1,2}")
	c.call(diffOf(run)+"?stat=true", "", 200, "name-1", "!name-2", `"truncated":true`)
}

func TestUndoOfRefs(t *testing.T) {
	c := start(t, "")
	c.makeRepository()
	const spare = `"name":"refs/heads/spare",`
	run := c.record(c.create(""), "git branch -D spare && git stash drop", `"changed":\[\]`, spare, "refs/stash")
	c.call(diffOf(run), "", 200, `"diff":""`, spare+`"from":"\w{40}","to":""`, `"restorable":true`)
	c.call(undoOf(run), "", 200, spare+`"from":"","to":"\w{40}"`, `"not_restored":\[\]`)
	c.holds(c.onHost("git branch; git stash show -p"), "spare", `^\+stashed`)
}

func TestSince(t *testing.T) {
	c := start(t, "")
	box := c.create("")
	before := c.record(box, "echo 0 > before")
	first := c.record(box, "echo 1 > notes.txt; echo 1 > one")
	// Neither a foreign run that changed nothing nor another sandbox's walls stand in the way.
	c.recordForeign("true")
	gone := c.create("")
	c.record(gone, "echo 2 > notes.txt")
	c.call("DELETE "+gone, "", 204)
	last := c.record(c.create(""), "echo 3 > notes.txt; echo 3 > three")
	c.record(box, "echo 4 > after")

	since := "?since=" + first
	c.call(diffOf(last)+since, "", 200, `-old\\n\+3`, "b/one", "b/three", "!b/before", "!b/after", `"notes":\[\]`)
	c.call(diffOf(last)+since+"&path=one&stat=true", "", 200, `"path":"one"`, "!three")
	c.call(undoOf(before)+since, "", 400, "an earlier one")
	c.call(undoOf(last)+"?since=", "", 400, "one run")
	c.call(undoOf(last)+"?since=absent", "", 404)
	undo := c.field(c.call(undoOf(last)+since, "", 200, `"not_restored":\[\]`), "run")
	c.hasFiles(map[string]string{"before": "0\n", "notes.txt": "old\n", "one": "", "three": "", "after": "4\n"})
	c.call(undoOf(undo), "", 200, `"not_restored":\[\]`)
	c.hasFiles(map[string]string{"notes.txt": "3\n", "one": "1\n", "three": "3\n"})
}

func TestSinceStaysInOneWorkspace(t *testing.T) {
	c := start(t, "", func(o *Options) { o.Workspaces = "../all" })
	one := c.create(`{"workspace": "one"}`)
	two := c.create(`{"workspace": "two"}`)
	first := c.record(one, "touch a")
	other := c.record(two, "touch b")
	last := c.record(one, "touch c")
	c.call(diffOf(last)+"?since="+first, "", 200, "b/a", "b/c", "!b/b")
	c.call(diffOf(last)+"?since="+other, "", 400, "in its workspace")
}

func TestSinceRefusesAForeignRun(t *testing.T) {
	c := start(t, "")
	box := c.create("")
	first := c.record(box, "echo 1 > one")
	foreign := c.recordForeign("echo private > theirs")
	last := c.record(box, "echo 2 > two")
	for _, route := range []func(string) string{diffOf, undoOf} {
		for _, more := range []string{"", "&path=theirs", "&path=one", "&stat=true"} {
			c.call(route(last)+"?since="+first+more, "", 403, "admin token", "!private|theirs|"+foreign)
		}
		c.call(route(last)+"?since="+foreign, "", 404)
		c.call(route(foreign)+"?since="+first, "", 404)
		c.call(route(foreign), "", 404)
	}
	c.hasFiles(map[string]string{"one": "1\n", "theirs": "private\n", "two": "2\n"})

	c.admin().call(diffOf(last)+"?since="+first, "", 200, `\+private`)
	undo := c.field(c.admin().call(undoOf(last)+"?since="+first, "", 200), "run")
	c.hasFiles(map[string]string{"one": "", "theirs": "", "two": ""})
	// The admin's undo holds the foreign run's files.
	c.call(diffOf(undo), "", 404)
	c.call(diffOf(c.record(box, "true"))+"?since="+last, "", 403)
}

func TestSinceNamesNoForeignSandbox(t *testing.T) {
	c := start(t, "")
	box := c.create("")
	first := c.record(box, "touch one; (until [ -e go ]; do sleep 0.01; done; echo late > late) >/dev/null 2>&1 &")
	c.onHost("touch go")
	c.await("the background write", func() bool { return c.onDisk("ws/late") != "" })
	last := c.record(box, "touch two")
	const note = `"notes":\["a sandbox[^"0-9]*between its commands[^"0-9]*"\]`
	c.call(diffOf(last)+"?since="+first, "", 200, note, "!late")
	c.call(diffOf(last)+"?since="+last, "", 200, `"notes":\[\]`)
	c.call(undoOf(last)+"?since="+first, "", 200, note, `"restored":\["one","two"\]`)
}

func TestUndoOff(t *testing.T) {
	c := start(t, "undo = false")
	box := c.create("")
	run := c.record(box, "echo new > notes.txt", `"saved":false`)
	c.call("GET /v1/runs/"+run, "", 200, `"undoable":false`)
	c.call(diffOf(run), "", 409, "nothing.* was saved")
	c.call(undoOf(run), "", 409, "nothing.* was saved")
	c.call(diffOf(run)+"?since="+run, "", 200, `"notes":\["run `+run, `"restorable":false`)
	c.call(undoOf(run)+"?since="+run, "", 200, `"not_restored":\[\{"path":"run `+run, `"run":""`)
	c.hasFiles(map[string]string{"notes.txt": "new\n"})

	asked := c.field(c.call("POST "+box+"/exec", script("rm notes.txt", `"undoable": true`), 200), "run")
	c.call(undoOf(asked), "", 200)
	c.hasFiles(map[string]string{"notes.txt": "new\n"})
}
