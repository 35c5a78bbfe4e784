package main

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"github.com/cordon/cordon/internal/core/host/policy"
)

var codeBlock = regexp.MustCompile("(?ms)^```(sh|console|toml)\n(.*?)^```$")

func TestExamplesInTheDocsParse(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range codeBlock.FindAllStringSubmatch(string(text), -1) {
			if err := checkBlock(block[1], block[2]); err != nil {
				t.Errorf("%s: %v, in\n%s", page, err, block[2])
			}
		}
	}
}

func TestExamplesInTheHelpParse(t *testing.T) {
	for queue := verbs(""); len(queue) > 0; queue = append(queue[1:], queue[0].Commands()...) {
		if err := checkBlock("sh", queue[0].Example); err != nil {
			t.Errorf("%s: %v", queue[0].Name(), err)
		}
	}
}

func TestWrongExamplesAreFound(t *testing.T) {
	for text, language := range map[string]string{
		"cordon rnu": "sh", "ls | ./cordon run --alow a -- ls": "sh", "cordon mcp warp": "sh",
		"$ cordon down\noutput": "console", "[network]\nalow = []": "toml",
	} {
		if checkBlock(language, text) == nil {
			t.Errorf("%q passes", text)
		}
	}
}

func checkBlock(language, text string) error {
	switch language {
	case "toml":
		if strings.HasPrefix(text, "[[repository]]") {
			return nil // a list of jobs for bench/compare
		}
		_, err := policy.Parse("config.toml", []byte(text), policy.Base{
			Workspace: "/app", Home: "/home/you", Dir: "/app",
		}, "")
		return err
	case "console":
		text = strings.Join(regexp.MustCompile(`(?m)^\$ .*`).FindAllString(text, -1), "\n")
		text = strings.ReplaceAll("\n"+text, "\n$ ", "\n")
	}
	script, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return err
	}
	syntax.Walk(script, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 &&
			filepath.Base(call.Args[0].Lit()) == "cordon" {
			var args []string
			for _, word := range call.Args[1:] {
				args = append(args, strings.Trim(text[word.Pos().Offset():word.End().Offset()], `'"`))
			}
			err = errors.Join(err, checkArguments(args))
		}
		return true
	})
	return err
}

// checkArguments runs nothing.
func checkArguments(args []string) error {
	root := &cobra.Command{Use: "cordon"}
	root.AddCommand(verbs("")...)
	verb, rest, err := root.Find(args)
	if err != nil || slices.Contains(rest, "--help") {
		return err
	}
	if verb.HasSubCommands() {
		return errors.New(verb.CommandPath() + " needs one of its verbs")
	}
	if err := verb.ParseFlags(rest); err != nil {
		return err
	}
	return verb.ValidateArgs(verb.Flags().Args())
}
