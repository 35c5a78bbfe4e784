package e2e

import (
	"os"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

// hostsTmp makes a folder in the host's /tmp, beside the test's own.
func (b *bench) hostsTmp() string {
	dir, err := os.MkdirTemp("/tmp", "wrapped")
	b.check(err)
	b.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func TestWrappedToolsShareTmp(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	eachAgent(t, func(b *bench) {
		testenv.Need(b, "tar")
		args, tmp := b.outside(), b.hostsTmp()
		b.must("cordon", "install", b.name)
		b.check(os.WriteFile(tmp+"/other", []byte("another program's\n"), 0o600))
		patch := func(text string) toolCall {
			return toolCall{tool: "apply_patch", input: object{"input": "*** Begin Patch\n" + text + "\n*** End Patch"}}
		}
		a := tmp + "/a"
		write := toolCall{tool: "Write", input: object{"file_path": a, "content": "one\n"}}
		edit := toolCall{tool: "Edit", input: object{"file_path": a, "old_string": "one", "new_string": "three"}}
		read := func(name string) toolCall { return toolCall{tool: "Read", input: object{"file_path": tmp + name}} }
		switch b.name {
		case "codex":
			args = []string{"exec", "go", "-m", "gpt-5.5"}
			write, edit = patch("*** Add File: "+tmp+"/a\n+one"), patch("*** Update File: "+tmp+"/a\n@@\n-one\n+three")
			read = func(name string) toolCall { return shell("cat " + tmp + name) } // it has no tool for that
		case "opencode":
			write = toolCall{tool: "write", input: object{"filePath": a, "content": "one\n"}}
			edit = toolCall{tool: "edit", input: object{"filePath": a, "oldString": "one", "newString": "three"}}
			read = func(name string) toolCall { return toolCall{tool: "read", input: object{"filePath": tmp + name}} }
		}
		b.plan(
			write, edit,
			shell("(cd "+tmp+"; cat a other; echo two >> a; echo made > b; ln -s "+b.root+"/home/.ssh/id_test link)"),
			read("/a"), read("/b"), read("/link"), write,
			shell("cat "+tmp+"/a"),
		)
		b.must(b.program(), args...)
		b.told(2, "^three", "other: No such file", "!warning")
		b.told(3, "two")
		b.told(4, "made")
		b.told(5, "!a private key")
		b.told(7, "^one", "!two", "!warning")
		b.holds("the host's folder", b.must("ls", tmp), `\A(a\n)?other\n\z`)
		b.holds("the log", b.must("cordon", "log"), "!tar ")
	})
}

// The test stands in for Claude Code, and calls the installed scripts as that does.
func TestWhatCrossesBetweenTheTmps(t *testing.T) {
	isolated(t, "claude", func(t *testing.T) {
		needGuard(t)
		testenv.Need(t, "git", "tar")
		b := &bench{project: newProject(t)}
		b.env = []string{"CLAUDE_PROJECT_DIR=" + b.dir, "CLAUDE_CODE_SESSION_ID=s"}
		b.endSandboxes()
		b.must("git", "init", "-q")
		b.must("cordon", "install", "claude")
		tmp, scripts := b.hostsTmp(), b.root+"/home/.local/state/cordon/installs/v1/claude/"
		call := func(script string) string { return b.must(scripts+"cordon-call", "cd "+tmp+" && "+script+"; true") }
		use := func(tool, name, script string) string {
			b.must("sh", "-c", "cd "+tmp+"; "+script)
			input := object{"file_path": tmp + "/" + name}
			event := asJSON(object{"session_id": "s", "tool_name": tool, "tool_input": input})
			return b.must("sh", "-c", `echo "$1" | "$0"`, scripts+"cordon-hook", event)
		}
		use("Write", "a", "echo one > a; echo secret | tee other > edited")
		b.holds("the hook for another's file", use("Edit", "edited", "echo >> edited"), "calls do not see")
		use("Write", "x/../other", ":")
		b.holds("a link's hook", use("Write", "link", "ln -s other link"), "calls do not see")
		b.holds("the sandbox's folder", call("ls"), `\Aa\n\z`)

		// Nothing that a call does reaches the host's files, and an edit of the older version does not undo it.
		use("Write", ".envrc", "echo one > .envrc")
		call("echo planted | tee .envrc other > new; mv a b; ln -s b a; echo two >> b; chmod +x b")
		b.holds("the host's files", b.must("sh", "-c", "cd "+tmp+"; cat .envrc other a; ls -l a; ls"),
			"!planted", "!two", "^-rw-[-rw]{6}", "!^new")
		b.holds("an edit's hook", use("Edit", "a", "echo three >> a"), "calls do not see this edit")
		b.holds("a read's hook", use("Read", ".envrc", ":"), `"updatedInput":\{"file_path":"`+scripts)
		b.holds("a read of the user's file", use("Read", "other", ":"), "!.")

		// A new sandbox gets the files again, but none that something else has replaced.
		b.must("sh", "-c", "cordon down $(cordon ps | grep -o 'claude-[^ ]*'); echo secret > "+tmp+"/.envrc")
		b.holds("the new sandbox's files", call("cat a .envrc; test -x a && echo program; rm a"), "^two", "^program",
			"!secret", "!planted", "!three")
		b.holds("the host's folder", b.must("ls", tmp), "^a$")

		// With no mounts, there is no such /tmp.
		b.must("sh", "-c", "cordon down $(cordon ps | grep -o 'claude-[^ ]*')")
		b.write("home/.config/cordon/config.toml", "backend = 'landlock'")
		use("Write", "c", "echo one > c")
		b.holds("a call with no mounts", call(":"), "calls do not see .*/c.*write such files in the project")
	})
}
