package commandrules

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Simple returns the words of a script that is one simple command, with literal words and no redirection.
// For any other script, parts holds the literal first words of each of its commands.
func Simple(script string) (argv []string, parts [][]string) {
	if len(script) > MaxScript || strings.ContainsAny(script, hole+"\r") {
		return nil, nil
	}
	statements, err := parse(script)
	if err != nil {
		return nil, nil
	}
	for _, s := range statements {
		c, isCall := s.Cmd.(*syntax.CallExpr)
		isAlone := len(statements) == 1 && !s.Negated && !s.Background && !s.Coprocess
		if isCall && isAlone && len(s.Redirs)+len(c.Assigns) == 0 {
			if argv = literalStart(c); len(argv) == len(c.Args) {
				return argv, nil
			}
		}
		for node := range syntax.Preorder(s) {
			if c, isCall := node.(*syntax.CallExpr); isCall && len(literalStart(c)) > 0 {
				parts = append(parts, literalStart(c))
			}
		}
	}
	return nil, parts
}

func literalStart(c *syntax.CallExpr) (texts []string) {
	for _, written := range c.Args {
		w := new(Rules).newJudge("").expand(written.Parts, true)
		braced := *written // SplitBraces changes its argument
		if syntax.SplitBraces(&braced) || w.doubt != literal || strings.Contains(written.Lit(), "=~") {
			break
		}
		texts = append(texts, w.text)
	}
	return texts
}

// IsOutside reports whether commands.outside covers a command. It is as strict as an allowlist.
func (r *Rules) IsOutside(argv []string, dir string) bool {
	j := r.newJudge(dir)
	c := j.newCall(literals(argv), nil)
	aliases := c.aliases()
	uses := codeUses(aliases[len(aliases)-1])
	// No global option may come first, as it could point the program elsewhere, like `make -f`.
	leading := slices.DeleteFunc(slices.Clone(r.outside), func(p *pattern) bool {
		return len(p.terms) > 0 && !p.terms[0].isGap() && (len(c.args) == 0 || c.args[0].fitsAny(p.terms[0]) != yes)
	})
	found, _ := j.permitted(leading, c, uses)
	return found == yes && !slices.ContainsFunc(uses, func(use codeUse) bool { return use.names == "" })
}
