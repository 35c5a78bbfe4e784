package presets

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/program"
)

// answersDir is in the state directory. Its last name is the format's version.
const answersDir = "registries/v1"

// findTool returns a program that is safe to run on the host, or "", and the PATH to run it with.
func (f Finder) findTool(name string) (found, search string) {
	value, _ := f.Getenv("PATH")
	finder := program.Finder{Path: value, Dir: "/", IsHostile: f.IsHostile}
	finder.Path = strings.Join(finder.Dirs("node", "npm", "go"), ":")
	found, _ = finder.Find(name)
	return found, finder.Path
}

// managerVariables are what a version manager's shim needs to find the real tool.
var managerVariables = []string{
	"HOME", "VOLTA_HOME", "ASDF_DATA_DIR", "MISE_DATA_DIR", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "PREFIX",
}

// ask runs a tool outside the workspace, and returns its output. The answer is cached until the tool changes.
func (s *search) ask(argv []string, env ...string) string {
	tool, search := s.findTool(argv[0])
	if tool == "" {
		s.LacksTool = true
		s.warn("%s is not on PATH and no registry is set, so this stands for no host", argv[0])
		return ""
	}
	for _, name := range managerVariables {
		dir := s.PathVariable(name, "")
		if dir == "" {
			continue
		}
		if !s.isTrusted(hostfs.Resolve(dir)) {
			s.warn("%s is not asked for its registry, as a sandboxed command can change $%s; name the host instead",
				argv[0], name)
			return ""
		}
		env = append(env, name+"="+dir)
	}
	file := s.answerFile(tool, slices.Concat(argv, env))
	var cached struct {
		Answer string `json:"answer"`
	}
	if data, err := hostfs.ReadFile(file, maxFileSize); err == nil && json.Unmarshal(data, &cached) == nil {
		return cached.Answer
	}
	const timeout = 20 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	//nolint:forbidigo // findTool returns no program that a command could have planted
	cmd := exec.CommandContext(ctx, tool, argv[1:]...)
	cmd.Dir = "/"
	cmd.Env = slices.Concat(env, []string{"PATH=" + search})
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if err != nil {
		s.warn("`%s` failed (%v); name the host instead", strings.Join(argv, " "), err)
		return ""
	}
	cached.Answer = string(output)
	if file != "" {
		data, _ := json.Marshal(cached)
		cacheAnswer(file, data)
	}
	return cached.Answer
}

// answerFile returns where the answer of this build of a tool is cached, or "".
func (s *search) answerFile(tool string, question []string) string {
	info, err := os.Stat(tool) //nolint:forbidigo // findTool has checked that no command can change this path
	if err != nil || s.StateDir() == "" {
		return ""
	}
	key := fmt.Appendf(nil, "%q %q %d %d", hostfs.Resolve(tool).Path, question, info.Size(), info.ModTime().UnixNano())
	sum := sha256.Sum256(key)
	return fmt.Sprintf("%s/%s/%s-%x.json", s.StateDir(), answersDir, question[0], sum[:8])
}

// cacheAnswer ignores a failure, as the tool can be asked again.
func cacheAnswer(file string, data []byte) {
	if output, err := hostfs.OpenState(file); err == nil {
		_ = output.Replace(data)
		_ = output.Close()
	}
}
