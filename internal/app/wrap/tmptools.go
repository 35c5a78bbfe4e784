package wrap

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// This file connects each agent's calls and file tools to tmp.go.

// aroundCall runs push or pull. A failure is no reason to refuse the call.
func (in *Install) aroundCall(p Project, step func(*tmpFiles) error, warn func(string)) {
	if !in.hasTmpFiles(p) {
		return
	}
	err := in.withTmp(p, func(t *tmpFiles) error {
		err := step(t)
		for _, warning := range t.Warnings {
			warn(warning)
		}
		t.Warnings = nil
		return err
	})
	if err == nil {
		return
	}
	if _, isOff, _ := in.Load(p); !isOff {
		warn(printable.Line(err.Error()))
	}
}

// configFor returns the project's config if one of the paths is in the sandbox's own /tmp, and else nil.
func (in *Install) configFor(p Project, names []string) *config.Config {
	mayBeInTmp := func(name string) bool { return paths.Within(path.Clean(name), "/tmp") }
	if p == "" || !slices.ContainsFunc(names, mayBeInTmp) {
		return nil
	}
	c, isOff, err := in.Load(p)
	if err != nil || isOff || !slices.ContainsFunc(names, func(name string) bool { return inTmp(c, name) != "" }) {
		return nil
	}
	return c
}

// afterWrite takes the files that a tool has written on the host, and answers its hook.
func (in *Install) afterWrite(p Project, whole, edited []string) object {
	names := slices.Concat(whole, edited)
	c := in.configFor(p, names)
	if c == nil {
		return nil
	}
	err := in.withTmp(p, func(t *tmpFiles) (err error) {
		for i, name := range names {
			if name = inTmp(c, name); name != "" {
				err = errors.Join(err, t.noteWritten(name, i < len(whole)))
			}
		}
		return err
	})
	if err != nil {
		return object{"additionalContext": "cordon: " + printable.Line(err.Error())}
	}
	return nil
}

// claudeFileTool answers the file tools' hooks. A read of a file that only the sandbox has goes to a copy.
func (in *Install) claudeFileTool(p Project, event hookEvent) object {
	name, _ := event.Input["file_path"].(string)
	switch event.Tool {
	case "Write":
		return in.afterWrite(p, []string{name}, nil)
	case "Edit":
		return in.afterWrite(p, nil, []string{name})
	}
	c := in.configFor(p, []string{name})
	if c == nil {
		return nil
	}
	name = inTmp(c, name)
	var answer object
	err := in.withTmp(p, func(t *tmpFiles) error {
		if hostfs.Lstat(name).Mode != 0 && t.Files[name] == nil {
			return nil // the user's own file
		}
		copied, exists, err := t.current(name)
		if file := t.Files[name]; exists && (file == nil || (hostfs.Lstat(name) == file.Host && file.IsAhead)) {
			event.Input["file_path"] = copied
			const note = "cordon: that is the sandbox's file. Change it with Write or a command, not with Edit."
			answer = object{"updatedInput": event.Input, "additionalContext": note}
		}
		return err
	})
	if err != nil {
		return object{"additionalContext": "cordon: " + printable.Line(err.Error())}
	}
	return answer
}

// patchedFiles returns the files that Codex says it has added, and those that it has changed or deleted.
func patchedFiles(event hookEvent) (added, changed []string) {
	response, _ := event.Response.(string)
	before, list, _ := strings.Cut(response, "Success. Updated the following files:\n")
	for line := range strings.Lines(before) {
		// A failure's message quotes the patch, which the model wrote.
		if line != "Exit code: 0\n" && line != "Output:\n" && !strings.HasPrefix(line, "Wall time: ") {
			return nil, nil
		}
	}
	for line := range strings.Lines(list) {
		mark, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if !path.IsAbs(name) {
			name = event.Dir + "/" + name
		}
		if mark == "A" {
			added = append(added, name)
		} else {
			changed = append(changed, name)
		}
	}
	return added, changed
}

// moveToCopies has OpenCode's tools work on the copies, so that they never touch the host's /tmp.
func (a *PluginAnswer) moveToCopies(in *Install, c *config.Config, question PluginQuestion) error {
	names := slices.Concat(question.Write, question.Read)
	if !question.Moves || !slices.ContainsFunc(names, func(name string) bool { return inTmp(c, name) != "" }) {
		return nil
	}
	a.Moved = map[string]string{}
	return in.withTmp(Project(c.Workspace), func(t *tmpFiles) error {
		for i, given := range names {
			name := inTmp(c, given)
			if name == "" || a.Moved[given] != "" {
				continue
			}
			copied, exists, err := t.current(name)
			if err != nil {
				return err
			}
			isWrite := i < len(question.Write)
			if exists || isWrite {
				a.Moved[given] = copied
			}
			if isWrite {
				t.carry(name)
			}
		}
		return nil
	})
}
