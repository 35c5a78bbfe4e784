package installed

import (
	"io"
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// script is what the start of a program says about how it runs. It is empty for a binary.
type script struct {
	// interpreter is a path, or a name to look up on PATH, and then its options.
	interpreter []string
	// target is the file that pnpm's wrapper starts, relative to the wrapper's folder.
	target string
}

var (
	// pip and uv write this second line if the interpreter's path is long, or has a space in it.
	pythonWrapper = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\A'''exec' ["']?(/[^"'\n]+?)["']? "\$0" "\$@"`)
	})
	pnpmWrapper = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`"\$basedir/([^"\n]*node_modules/[^"\n]+)"\s+"\$@"`)
	})
)

func readScript(name string) script {
	const longestWrapper = 16 << 10
	file, err := hostfs.OpenRegular(name)
	if err != nil {
		return script{} // no interpreter could read it either
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, longestWrapper))
	return parseScript(string(start))
}

func parseScript(text string) script {
	line, body, _ := strings.Cut(text, "\n")
	line, isScript := strings.CutPrefix(line, "#!")
	words := strings.Fields(line)
	if !isScript || len(words) == 0 || !path.IsAbs(words[0]) {
		return script{}
	}
	if match := pythonWrapper().FindStringSubmatch(body); match != nil {
		return script{interpreter: match[1:]}
	}
	if match := pnpmWrapper().FindStringSubmatch(body); match != nil && path.Base(words[0]) == "sh" {
		return script{interpreter: words, target: match[1]}
	}
	if path.Base(words[0]) != "env" {
		return script{interpreter: words}
	}
	command := words[1:]
	if len(command) > 0 && command[0] == "-S" {
		command = command[1:]
	}
	// Anything but plain words is left to env.
	if len(command) == 0 || strings.ContainsAny(command[0], "=/") || command[0][0] == '-' ||
		strings.ContainsAny(line, `"'\$#`) {
		return script{interpreter: words}
	}
	return script{interpreter: command}
}
