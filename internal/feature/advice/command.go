package advice

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// command is what can be told of a command line without running it.
type command struct {
	home string
	// dir is the working directory, as the last cd left it.
	dir string
	// programs has the name of each program, or "" for one that a variable names.
	programs []string
	paths    []namedPath
}

// namedPath is a word of a command line, taken for a path.
type namedPath struct {
	spelled, name string
	isWritten     bool
}

func (e ending) command() *command {
	c := &command{home: e.Config().Host.Home, dir: e.Request.WorkDir()}
	if e.Request.IsScript {
		c.addScript(e.Request.Script(), 0)
	} else {
		c.addCall(e.Request.Argv, 0)
	}
	return c
}

const (
	// prefixPrograms run the rest of their arguments.
	prefixPrograms = "env exec command time timeout nice nohup stdbuf xargs"
	// writingPrograms change each path that they are given, and copyingPrograms the last one.
	writingPrograms = "rm rmdir mkdir touch tee mv chmod truncate"
	copyingPrograms = "cp ln install rsync"
)

func isOneOf(word, list string) bool { return slices.Contains(strings.Fields(list), word) }

func (c *command) addScript(script string, depth int) {
	const deepest, longest = 3, 16 << 10 // the parser recurses without a limit
	if depth > deepest || len(script) > longest {
		c.programs = append(c.programs, "")
		return
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CallExpr:
			var argv []string
			for _, word := range node.Args {
				argv = append(argv, literal(word.Parts))
			}
			c.addCall(argv, depth)
		case *syntax.Assign:
			if node.Value != nil {
				c.addWord(literal(node.Value.Parts), false)
			}
		case *syntax.Redirect:
			if node.Hdoc == nil && node.Word != nil {
				c.addPath(literal(node.Word.Parts), node.Op != syntax.RdrIn)
			}
		}
		return true
	})
}

// literal returns a word's text, with ~ for $HOME. It returns "" if the text depends on anything else.
func literal(parts []syntax.WordPart) (text string) {
	for _, part := range parts {
		piece := ""
		switch part := part.(type) {
		case *syntax.Lit:
			piece = strings.ReplaceAll(part.Value, `\ `, " ")
		case *syntax.SglQuoted:
			piece = part.Value
		case *syntax.DblQuoted:
			piece = literal(part.Parts)
		case *syntax.ParamExp:
			if part.Param != nil && part.Param.Value == "HOME" {
				piece = "~"
			}
		}
		if piece == "" {
			return ""
		}
		text += piece
	}
	return text
}

func (c *command) addCall(argv []string, depth int) {
	for len(argv) > 1 && isOneOf(path.Base(argv[0]), prefixPrograms) {
		argv = argv[1:]
		for len(argv) > 1 && (strings.IndexAny(argv[0], "-0123456789") == 0 || strings.Contains(argv[0], "=")) {
			c.addWord(argv[0], false)
			argv = argv[1:]
		}
	}
	if len(argv) == 0 {
		return
	}
	program := argv[0][strings.LastIndexByte(argv[0], '/')+1:]
	if isOneOf(program, "sh bash dash zsh") && len(argv) > 2 && strings.HasSuffix(argv[1], "c") {
		c.addScript(argv[2], depth+1)
		return
	}
	c.programs = append(c.programs, program)
	if isOneOf(program, "echo printf") {
		return
	}
	if strings.Contains(argv[0], "/") {
		c.addPath(argv[0], false)
	}
	for i, word := range argv[1:] {
		isLast := i == len(argv)-2
		c.addWord(word, isOneOf(program, writingPrograms) || (isLast && isOneOf(program, copyingPrograms)))
	}
	if program == "cd" && len(argv) == 2 && argv[1] != "" {
		c.dir = c.abs(argv[1])
	}
}

// addWord adds a word, and the paths within it, as in -I../include, --file=../x and require("../lib").
func (c *command) addWord(word string, isWritten bool) {
	if strings.HasPrefix(word, "-") {
		word = word[min(len(word), len("-I")):]
	} else {
		c.addPath(word, isWritten)
	}
	for _, piece := range strings.FieldsFunc(word, isPathEnd) {
		if isLeaving(piece) || strings.HasPrefix(piece, "~/") {
			c.addPath(piece, isWritten)
		}
	}
}

func (c *command) addPath(word string, isWritten bool) {
	const most = 200
	if word == "" || len(c.paths) == most {
		return
	}
	if found := (namedPath{word, c.abs(beforeGlob(word)), isWritten}); !slices.Contains(c.paths, found) {
		c.paths = append(c.paths, found)
	}
}

func (c *command) abs(word string) string {
	if word == "~" || strings.HasPrefix(word, "~/") {
		return path.Join("/", c.home, word[1:])
	}
	return absolute(c.dir, word)
}

func absolute(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

// beforeGlob returns the folder in which a pattern starts to match, or a plain path as it is.
func beforeGlob(pattern string) string {
	if at := strings.IndexAny(pattern, "*?"); at >= 0 {
		return path.Dir(pattern[:at] + "x")
	}
	return pattern
}

// isLeaving reports whether a word is spelled as a path that may lead out of its folder.
func isLeaving(word string) bool {
	return strings.HasPrefix(word, "/") || strings.Contains(word, "../")
}

func isPathEnd(r rune) bool { return strings.ContainsRune(" \t\r\n\"'`()[]{}<>=:;,#", r) }
