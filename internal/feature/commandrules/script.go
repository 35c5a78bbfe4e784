package commandrules

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// parse also returns the statements before a syntax error, because a shell runs them.
func parse(script string) (statements []*syntax.Stmt, err error) {
	for statement, err := range syntax.NewParser(syntax.Variant(syntax.LangBash)).StmtsSeq(strings.NewReader(script)) {
		if err != nil {
			return statements, err
		}
		statements = append(statements, statement)
	}
	return statements, nil
}

func (j *judge) script(script string) {
	if !j.enter(len(script)) {
		return
	}
	defer j.leave()
	j.sources = append(j.sources, script)
	// To the parser a carriage return can be a space. To a shell it is a letter, and a # after it starts no
	// comment.
	statements, err := parse(strings.ReplaceAll(script, "\r", "\x01"))
	for _, statement := range statements {
		j.statement(statement)
		function, defines := statement.Cmd.(*syntax.FuncDecl)
		if defines && j.depth == 1 && !statement.Background && function.Name != nil {
			j.functions = append(j.functions, function.Name.Value)
		}
	}
	reason := fmt.Sprintf("%.200v", err)
	switch {
	case err == nil:
	case strings.Contains(reason, "nesting is deeper"):
		j.tooDeep()
	case len(j.allow) > 0:
		j.refuse("a script that cannot be parsed", reason)
	default:
		j.unsure("a script that cannot be parsed", reason)
	}
}

// scriptIn judges a shell string that is an argument of another command.
func (j *judge) scriptIn(command string, script word) {
	if !script.isKnown() {
		j.unsure(command, "the text that it runs cannot be known")
	}
	if script.text != hole {
		functions := j.functions
		j.functions = nil
		j.script(strings.ReplaceAll(script.text, hole, "${_}"))
		j.functions = functions
	}
}

func (j *judge) statement(s *syntax.Stmt) {
	var input *word
	for _, redirect := range s.Redirs {
		j.children(redirect)
		input = j.redirection(redirect, input)
	}
	if s.Background || s.Coprocess {
		defer j.saveDir()()
	}
	if simple, isSimple := s.Cmd.(*syntax.CallExpr); isSimple {
		j.children(simple)
		j.command(j.words(simple.Args), input)
	} else if s.Cmd != nil {
		j.node(s.Cmd)
	}
}

// redirection judges a redirection. It returns the command's input after it: a here-document's text, or nil.
func (j *judge) redirection(r *syntax.Redirect, input *word) *word {
	isInput := r.N == nil || r.N.Value == "0"
	name := ">"
	switch r.Op {
	case syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc:
		text := j.hereDocument(r)
		if isInput {
			return &text
		}
		return input
	case syntax.RdrIn, syntax.DplIn:
		name = "<"
	default:
	}
	for _, target := range j.words([]*syntax.Word{r.Word}) {
		isCopy := (r.Op == syntax.DplIn || r.Op == syntax.DplOut) && strings.Trim(target.text, "0123456789-") == ""
		if !isCopy && (target.doubt > names || strings.Contains(target.text, "..") || !listed(devices, target.text)) {
			c := call{name: name, args: []word{cleaned(target)}, isSyntax: true}
			j.denials(c)
			j.allowlists(c, nil)
		}
	}
	if isInput && (name == "<" || r.Op == syntax.RdrInOut || r.N != nil) {
		return nil
	}
	return input
}

// children judges what lies directly beneath a node.
func (j *judge) children(parent syntax.Node) {
	syntax.Walk(parent, func(child syntax.Node) bool {
		if child != nil && child != parent {
			j.node(child)
		}
		return child == parent
	})
}

func (j *judge) node(node syntax.Node) {
	if j.verdict.Outcome == Denied {
		return
	}
	switch node := node.(type) {
	case *syntax.Lit, *syntax.SglQuoted:
	case *syntax.Stmt:
		j.statement(node)
	case *syntax.BinaryCmd:
		j.chain(node)
	case *syntax.Assign:
		j.children(node)
		if node.Name != nil && !node.Naked {
			j.assignment(node.Name.Value, j.text(node.Value))
		} else if node.Value != nil {
			j.builtin(call{name: "export", args: j.words([]*syntax.Word{node.Value})})
		}
	case *syntax.DeclClause:
		j.children(node)
		if slices.ContainsFunc(node.Args, isNameReferenceOption) && len(j.allow) > 0 {
			j.unsure(node.Variant.Value+" -n", "it gives a variable another name")
		}
	case *syntax.ExtGlob:
		if strings.ContainsAny(node.Pattern.Value, "$`(") {
			j.unsure("an extended glob", "it may hold a command")
		}
	case *syntax.ParamExp:
		if node.Exp != nil && node.Exp.Op == syntax.OtherParamOps && node.Exp.Word.Lit() == "P" {
			j.unsure("${"+node.Param.Value+"@P}", "it runs text")
		}
		j.quotesWithin(node)
		j.nested(node)
	case *syntax.WordIter:
		j.children(node)
		if node.Name != nil {
			j.assignment(node.Name.Value, joined(append(j.words(node.Items), word{hole, opaque})))
		}
	case *syntax.TestClause, *syntax.LetClause, *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.ArrayExpr:
		j.evaluated(node)
	case *syntax.CoprocClause:
		j.coprocess(node)
	case *syntax.Subshell, *syntax.CmdSubst, *syntax.ProcSubst:
		defer j.saveDir()()
		j.nested(node)
	case *syntax.IfClause, *syntax.CaseClause, *syntax.WhileClause, *syntax.ForClause, *syntax.FuncDecl:
		j.conditional(node)
	case *syntax.Block, *syntax.ParenArithm, *syntax.ParenTest:
		j.nested(node)
	default:
		j.children(node)
	}
}

// isNameReferenceOption recognises the -n of `declare -n`, also in a bundle.
func isNameReferenceOption(arg *syntax.Assign) bool {
	return arg.Name == nil && arg.Value != nil && matches("-*n*", arg.Value.Lit())
}

// quotesWithin is unsure of "${x:-'$(command)'}". Inside double quotes, single quotes are ordinary characters.
func (j *judge) quotesWithin(p *syntax.ParamExp) {
	if p.Exp == nil || p.Exp.Word == nil {
		return
	}
	for _, part := range p.Exp.Word.Parts {
		if quoted, is := part.(*syntax.SglQuoted); is && (quoted.Dollar || strings.ContainsAny(quoted.Value, "$`")) {
			j.unsure("a quoted default", "bash may run the command in it")
		}
	}
}

func (j *judge) nested(node syntax.Node) {
	if j.enter(1) {
		j.children(node)
		j.leave()
	}
}

// evaluated judges a construct in which bash may evaluate quoted text as an expression.
func (j *judge) evaluated(node syntax.Node) {
	j.nested(node)
	if j.verdict.Outcome != Approved {
		return
	}
	syntax.Walk(node, func(part syntax.Node) bool {
		w, isWord := part.(*syntax.Word)
		if isWord {
			text := j.text(w).text
			if _, isTest := node.(*syntax.TestClause); !isTest {
				text = "[" + text
			}
			j.subscript(text)
		}
		return !isWord
	})
}

// coprocess also judges the coprocess's name as a program, because before a simple command bash takes it for one.
func (j *judge) coprocess(c *syntax.CoprocClause) {
	defer j.saveDir()()
	if simple, isSimple := c.Stmt.Cmd.(*syntax.CallExpr); isSimple && c.Name != nil {
		j.command(j.words(append([]*syntax.Word{c.Name}, simple.Args...)), nil)
	}
	j.nested(c)
}

// conditional judges code that may run any number of times. If the code changes the directory, the directory is unknown
// afterwards.
func (j *judge) conditional(node syntax.Node) {
	before := j.location
	if _, isFunction := node.(*syntax.FuncDecl); isFunction {
		j.location = before.or(location{}) // it may be called anywhere
	}
	inside := j.location
	j.branches(node)
	if j.dir == inside.dir && len(j.others) == len(inside.others) {
		j.location = before
		return
	}
	j.location = location{}
	switch node.(type) {
	case *syntax.WhileClause, *syntax.ForClause:
		j.nested(node) // a second round starts where the first ended
		j.location = location{}
	}
}

// branches judges a construct's parts. An elif counts as no deeper than its if.
func (j *judge) branches(node syntax.Node) {
	clause, isIf := node.(*syntax.IfClause)
	if !isIf {
		j.nested(node)
	}
	for ; clause != nil; clause = clause.Else {
		j.nested(&syntax.IfClause{Cond: clause.Cond, Then: clause.Then})
	}
}

// chain judges a pipeline, or commands with && or || between them. It returns where the shell is if they succeed.
func (j *judge) chain(c *syntax.BinaryCmd) location {
	if c.Op == syntax.Pipe || c.Op == syntax.PipeAll {
		for _, side := range []*syntax.Stmt{c.X, c.Y} {
			back := j.saveDir()
			j.statement(side)
			back()
		}
		return j.location
	}
	first := j.chainSide(c.X)
	either := j.location
	if c.Op == syntax.AndStmt {
		j.location = first
	}
	second := j.chainSide(c.Y)
	j.location = j.or(either)
	switch {
	case c.Op == syntax.AndStmt:
		return second
	case isCallOf(c.Y, "exit"):
		j.location = first
	}
	return j.location
}

// chainSide judges one side of && or ||, and returns where the shell is if that succeeds.
func (j *judge) chainSide(s *syntax.Stmt) location {
	if inner, isChain := s.Cmd.(*syntax.BinaryCmd); isChain && len(s.Redirs) == 0 && !s.Negated {
		return j.chain(inner)
	}
	j.statement(s)
	if isCallOf(s, "cd") {
		return j.afterCD
	}
	return j.location
}

func isCallOf(s *syntax.Stmt, name string) bool {
	c, isSimple := s.Cmd.(*syntax.CallExpr)
	return isSimple && !s.Negated && len(c.Args) > 0 && c.Args[0].Lit() == name
}
