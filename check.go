package cordon

import (
	"context"
	"errors"
	"slices"

	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/feature/commandrules"
	"github.com/cordon/cordon/internal/feature/commandrules/precheck"
	"github.com/cordon/cordon/internal/feature/program"
)

// Check judges a shell string by the command rules, and runs nothing. It returns a *BlockedError
// if the string is denied, or if what it would run cannot be known.
func (p *Policy) Check(script string) error {
	p.compile.Do(func() { p.rules = commandrules.New(precheck.Spec(p.loaded())) })
	verdict := p.rules.Script(script, p.loaded().StartDir())
	if verdict.Outcome == commandrules.Approved {
		return nil
	}
	return p.blocked("command", verdict.What, verdict.Hint)
}

func (p *Policy) blocked(category, what, hint string) error {
	block := supervisor.Block{Category: category, What: what, Hint: hint}
	return &BlockedError{newBlock(block.Shown(p.loaded().Policy.Hint()))}
}

// Shell returns a Cmd that runs a string with bash, or with sh where there is no bash, as
// `cordon run -c` does. The command rules are about the string: this shell needs no permission.
func (p *Policy) Shell(ctx context.Context, script string) *Cmd {
	argv := supervisor.ShellArgv(script)
	cmd := p.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.scriptArgs = slices.Clone(cmd.Args)
	return cmd
}

// LookPath finds a program to run on the host, as exec.LookPath does. It passes over relative entries
// of PATH, and over a program that lies in, links through or is interpreted from a place that a sandbox
// can write to. The error is ErrRefused if it finds only such a program, and else ErrNotFound.
func (p *Policy) LookPath(name string) (string, error) {
	found, err := program.NewFinder(p.loaded()).Find(name)
	if errors.Is(err, program.ErrPlanted) {
		return "", &runError{supervisor.Refused, err}
	}
	if err != nil {
		return "", &runError{supervisor.NotFound, err}
	}
	return found, nil
}

// HostPath returns PATH without the folders that LookPath passes over. Give it to a program on
// the host, which could otherwise find a planted program itself.
func (p *Policy) HostPath() []string { return program.NewFinder(p.loaded()).Dirs() }
