package wrap

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/commandrules"
)

const (
	prefixVariable = "CLAUDE_CODE_SHELL_PREFIX"
	// shellTools are Claude Code's tools that run a command.
	shellTools = "Bash|Monitor"
	// writingTools write files on the host.
	writingTools = "Write|Edit"
)

// claudeEdits sets Claude Code's shell prefix, which leaves its own permission rules to see the original command. The
// hooks tell Cordon the project, notice if the prefix is gone, and carry files in /tmp.
func (in *Install) claudeEdits(home string) []edit {
	apply := func(d *document) error {
		return errors.Join(
			d.set(in.script(callScript), "env", prefixVariable),
			in.addHook(d, "SessionStart", ""),
			in.addHook(d, "PreToolUse", shellTools, "Read"),
			in.addHook(d, "PostToolUse", writingTools),
		)
	}
	revert := func(d, earlier *document) {
		d.restore(earlier, "env", prefixVariable)
		removeHook(d, earlier, "SessionStart")
		removeHook(d, earlier, "PreToolUse")
		removeHook(d, earlier, "PostToolUse")
	}
	return []edit{editJSON(path.Join(home, "settings.json"), apply, revert)}
}

// briefing is what the model is told as a session starts.
const briefing = "Shell commands run in a Cordon sandbox, unless the user has switched that off. " +
	"They can write to the project, and to a /tmp and a home of their own. " +
	"Most other paths look absent, and only hosts that the user has allowed can be reached."

func (in *Install) tmpBriefing() string {
	if !in.CarriesTmp() {
		return " Your file tools do not see that /tmp."
	}
	return " Commands see the files that you Write under /tmp, and you can Read theirs."
}

func (in *Install) claudeHook(event hookEvent) (object, error) {
	dir, _ := in.Host.Getenv("CLAUDE_PROJECT_DIR")
	project, err := in.pin(event.Session, dir)
	if slices.Contains([]string{"Read", "Write", "Edit"}, event.Tool) {
		return in.claudeFileTool(project, event), nil // with no project, the tool works as it would have
	}
	if err != nil {
		return nil, err
	}
	if event.Name == "SessionStart" {
		return object{"additionalContext": briefing + in.tmpBriefing()}, nil
	}
	if prefix, _ := in.Host.Getenv(prefixVariable); prefix == in.script(callScript) {
		return nil, nil
	}
	if _, isOff, _ := in.Load(project); isOff {
		return nil, nil
	}
	return nil, errors.New("the call was not run, as a setting has changed " + prefixVariable +
		" and so taken it out of the sandbox; the user can find which with `cordon doctor`")
}

func (in *Install) claudeCommand(script string) (c shellCall, err error) {
	c = parseClaudeCall(script)
	getenv := func(name string) string {
		value, _ := in.Host.Getenv(name)
		return value
	}
	if c.inside == "" && in.isUsersOwn(script, getenv("CLAUDE_PLUGIN_ROOT")) {
		c.isUsers = true
		return c, nil
	}
	c.Project, err = in.pinned(getenv("CLAUDE_CODE_SESSION_ID"))
	if err == nil {
		return c, nil
	}
	if dir := cmp.Or(getenv("CLAUDE_PROJECT_DIR"), startDir(getenv("CLAUDE_PID"))); dir != "" {
		c.Project, err = in.projectAt(dir)
	}
	return c, err
}

// startDir returns where a process was started, or "". Its current directory would not do, as Claude Code follows
// each cd of the model's.
func startDir(pid string) string {
	//nolint:forbidigo // the kernel makes /proc
	environ, _ := os.ReadFile("/proc/" + pid + "/environ")
	for pair := range strings.SplitSeq(string(environ), "\x00") {
		if dir, found := strings.CutPrefix(pair, "PWD="); found && pid != "" {
			return dir
		}
	}
	return ""
}

// parseClaudeCall recognises the script of a shell call, which ends in: && eval 'COMMAND' && pwd -P >| FILE.
// Any other script runs as it is.
func parseClaudeCall(script string) shellCall {
	c := shellCall{Script: script}
	const ending = " && pwd -P >| "
	at := strings.LastIndex(script, ending)
	if at < 0 {
		return c
	}
	body := script[:at]
	target, _ := commandrules.Simple("echo " + script[at+len(ending):])
	file, err := syntax.NewParser().Parse(strings.NewReader(body), "")
	if len(target) != 2 || !path.IsAbs(target[1]) || err != nil || len(file.Stmts) == 0 {
		return c
	}
	last := file.Stmts[len(file.Stmts)-1]
	for chain, isChain := last.Cmd.(*syntax.BinaryCmd); isChain; chain, isChain = last.Cmd.(*syntax.BinaryCmd) {
		last = chain.Y
	}
	call, _ := last.Cmd.(*syntax.CallExpr)
	if call == nil || len(call.Args) < 2 || call.Args[0].Lit() != "eval" {
		return c
	}
	var words []string
	for _, word := range call.Args[1:] {
		text, err := expand.Literal(nil, word)
		words = append(words, text)
		if err != nil {
			return c
		}
	}
	// The sandbox cannot write FILE, so the directory goes to descriptor 3. That is closed for the command itself.
	c.inside = "{ " + body + "\n} 3>&- && pwd -P >&3"
	c.judged = strings.Join(words, " ")
	c.dirFile = target[1]
	return c
}

// isUsersOwn reports whether a script is a hook, a status line or an MCP server from the user's own settings or
// plugins. plugin is the folder of the plugin that runs it, if any.
func (in *Install) isUsersOwn(script, plugin string) bool {
	if script == in.hookCommand() {
		return true
	}
	plugins := path.Join(in.home(), "plugins")
	if path.IsAbs(plugin) && paths.Within(hostfs.Resolve(plugin).Path, hostfs.Resolve(plugins).Path) {
		return true
	}
	argv, _ := commandrules.Simple(script)
	return slices.ContainsFunc(in.usersSettings(), func(text string) bool {
		var settings any
		err := json.Unmarshal([]byte(hostfs.PlainText(text)), &settings)
		return err == nil && in.namesCommand(settings, script, argv)
	})
}

// usersSettings returns the text of each of Claude Code's settings that no project can change.
func (in *Install) usersSettings() (texts []string) {
	names, _ := filepath.Glob("/etc/claude-code/managed-settings.d/*.json")
	names = append(names,
		path.Join(in.home(), "settings.json"),
		path.Join(in.Host.PathVariable("CLAUDE_CONFIG_DIR", "."), ".claude.json"),
		"/etc/claude-code/managed-settings.json", "/etc/claude-code/managed-mcp.json")
	pid, _ := in.Host.Getenv("CLAUDE_PID")
	//nolint:forbidigo // the kernel makes /proc
	line, _ := os.ReadFile("/proc/" + cmp.Or(pid, strconv.Itoa(os.Getppid())) + "/cmdline")
	args := strings.Split(string(line), "\x00")
	for i, arg := range args[:len(args)-1] {
		flag, value, hasValue := strings.Cut(arg, "=")
		if !hasValue {
			value = args[i+1]
		}
		if flag != "--settings" && flag != "--mcp-config" {
			continue
		}
		if !path.IsAbs(value) { // the flag holds the JSON itself
			texts = append(texts, value)
			continue
		}
		place := hostfs.Resolve(value)
		if !inWorkspace(in.Host, place.Path) && plantedLink(in.Host, place) == "" {
			names = append(names, value)
		}
	}
	for _, name := range names {
		data, _ := hostfs.ReadFile(name, 16*maxSettings)
		texts = append(texts, string(data))
	}
	return texts
}

// expandWord returns a word of an MCP server's command, with ${NAME} and ${NAME:-DEFAULT} replaced.
func (in *Install) expandWord(word any) string {
	text, _ := word.(string)
	return os.Expand(text, func(name string) string {
		name, otherwise, _ := strings.Cut(name, ":-")
		value, _ := in.Host.Getenv(name)
		return cmp.Or(value, otherwise)
	})
}

// namesCommand reports whether settings have a "command", at any depth, that is the script or its words.
func (in *Install) namesCommand(settings any, script string, argv []string) bool {
	children, _ := settings.([]any)
	if members, isObject := settings.(object); isObject {
		args, _ := members["args"].([]any)
		words := append([]any{members["command"]}, args...)
		isSame := func(word any, arg string) bool { return word == arg || (word != nil && in.expandWord(word) == arg) }
		if members["command"] == script || slices.EqualFunc(words, argv, isSame) {
			return true
		}
		children = slices.Collect(maps.Values(members))
	}
	return slices.ContainsFunc(children, func(child any) bool { return in.namesCommand(child, script, argv) })
}

func (in *Install) claudeFaults(workspace string) (faults []string) {
	own := path.Join(in.home(), "settings.json")
	project := workspace + "/.claude/"
	for _, name := range []string{
		own, path.Join(project, "settings.json"), path.Join(project, "settings.local.json"),
		"/etc/claude-code/managed-settings.json",
	} {
		d := readDocument(name)
		prefix := d.get("env", prefixVariable)
		if name == own && (prefix != in.script(callScript) || in.hookIndex(d, "PreToolUse", shellTools) < 0) {
			faults = append(faults, in.undone(name))
		} else if prefix != nil && prefix != in.script(callScript) {
			faults = append(faults, name+" sets "+prefixVariable+" over Cordon's; remove that")
		}
		for _, key := range []string{"disableAllHooks", "allowManagedHooksOnly"} {
			if d.get(key) == true {
				faults = append(faults,
					name+" sets "+key+", so nothing notices a call that leaves the sandbox; remove that")
			}
		}
		isProjects := strings.HasPrefix(name, project) && name != own
		if isProjects && strings.Contains(compactJSON(d.get("hooks")), `"args":`) {
			faults = append(faults,
				name+" has a hook with args, which Claude Code runs outside the sandbox; write it as one command")
		}
		if d.get("sandbox", "enabled") == true {
			faults = append(faults, name+" switches Claude Code's own sandbox on, "+
				"from which Cordon's cannot be reached; set sandbox.enabled to false")
		}
	}
	return faults
}
