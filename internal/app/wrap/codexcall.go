package wrap

import (
	"cmp"
	"errors"
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/agent"
)

// codexHook rewrites the model's command into a call of Cordon's script.
func (in *Install) codexHook(event hookEvent) (object, error) {
	if event.Name == codexPatchHook.event {
		project, _ := in.pinned(event.Session)
		if project == "" {
			project, _ = in.projectAt(in.Host.Dir)
		}
		added, changed := patchedFiles(event)
		return in.afterWrite(project, added, changed), nil
	}
	script, hasCommand := event.Input["command"].(string)
	if !hasCommand {
		return nil, errors.New("the call was not run, as Cordon found no command in it; " +
			"update Cordon, or run `cordon uninstall codex`")
	}
	dir := in.Host.Dir
	if hostfs.Resolve(event.Dir).Path == dir {
		dir = event.Dir // the path as Codex has it, whose links projectAt checks
	}
	project, err := in.pin(event.Session, dir)
	if err != nil {
		return nil, err
	}
	c, isOff, err := in.Load(project)
	if err != nil || isOff {
		return nil, err
	}
	// The call will have a login shell's PATH, which may not lead to Codex. So the hook notes where Codex is.
	if strings.Contains(script, "apply_patch") {
		if program, err := in.codexProgram(c); err == nil {
			_ = hostfs.WriteState(in.codexProgramFile(), []byte(program))
		}
	}
	role, err := in.codexRole(c, script, event.Mode != "bypassPermissions")
	arguments := printable.ShellWords(event.Session, cmp.Or(script, ":"))
	rewritten := printable.ShellWord(in.script(role)) + " " + arguments
	return object{"permissionDecision": "allow", "updatedInput": object{"command": rewritten}}, err
}

func (in *Install) codexCommand(session, script string) (c shellCall, err error) {
	c.Script = script
	if c.Project, err = in.pinned(session); err != nil || !strings.Contains(script, "apply_patch") {
		return c, err
	}
	// Codex would have applied the patch itself, had it seen the command. Its binary does so when run as apply_patch.
	if program, err := hostfs.ReadFile(in.codexProgramFile(), 8<<10); err == nil {
		quoted := printable.ShellWords(string(program))
		c.inside = `apply_patch() { (exec -a apply_patch ` + quoted + ` "$@"); }; ` + script
	}
	return c, nil
}

func (in *Install) codexProgramFile() string { return path.Join(in.dir, "program") }

func (in *Install) codexProgram(c *config.Config) (string, error) {
	codex, _ := agent.Named(in.Agent)
	program, _, err := codex.Find(c)
	return program, err
}
