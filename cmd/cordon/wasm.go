package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/wasm"
)

const statusUnavailable = 125

func wasmCommand() *cobra.Command {
	var flags policyFlags
	var input string
	verb := &cobra.Command{
		Use:     "wasm [flags] FILE [FUNCTION] [-- ARG...]",
		Short:   "Run a WASI command or an Extism plugin, with no file, host or variable but those granted",
		Example: "  cordon wasm --read . tool.wasm -- notes.txt\n  echo hello | cordon wasm plugin.wasm count",
		RunE: func(verb *cobra.Command, args []string) error {
			var rest []string
			if dash := verb.ArgsLenAtDash(); dash >= 0 {
				args, rest = args[:dash], args[dash:]
			}
			if len(args) == 0 || len(args) > 2 {
				return errors.New("give a FILE, and a FUNCTION if it is a plugin; a command's arguments go after --")
			}
			walls, err := flags.loadAnywhere()
			if err != nil {
				return err
			}
			for _, warning := range walls.Warnings() {
				warn(warning)
			}
			module, err := compileModule(walls, args[0])
			if err != nil {
				return wasmFailure(args[0], err)
			}
			options := wasm.Options{
				Args: append([]string{path.Base(args[0])}, rest...), Stdout: asText(os.Stdout), Stderr: asText(os.Stderr),
				OnBlock: func(block cordon.Block) { say(block.String()) },
			}
			var source io.Reader = os.Stdin
			if verb.Flags().Changed("input") || (len(args) == 2 && term.IsTerminal(0)) {
				source = strings.NewReader(input)
			}
			if len(args) == 1 {
				options.Stdin = source
				return wasmFailure(args[0], module.Run(context.Background(), options))
			}
			return wasmFailure(args[0], callPlugin(module, args[1], source, options))
		},
	}
	verb.DisableFlagsInUseLine = true
	verb.Flags().StringVar(&input, "input", "", "give the module `TEXT`, and not the standard input")
	flags.registerSome(verb.Flags(), func(key string) bool {
		unused := []policy.Key{policy.Publish, policy.Sockets, policy.UseCredentials, policy.CommandsDeny, policy.CommandsAllow, policy.CPUs, policy.Pids, policy.TmpSize, policy.Backend, policy.Undo}
		return !slices.ContainsFunc(unused, func(other policy.Key) bool { return other.String() == key })
	})
	return verb
}

func compileModule(walls *cordon.Policy, name string) (*wasm.Module, error) {
	file, err := hostfs.OpenRegular(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, wasm.MaxSize+1))
	if err != nil {
		return nil, err
	}
	return wasm.Compile(context.Background(), walls, data)
}

func callPlugin(module *wasm.Module, function string, source io.Reader, options wasm.Options) error {
	const largest = 1 << 30
	input, err := io.ReadAll(io.LimitReader(source, largest+1))
	if err != nil {
		return err
	} else if len(input) > largest {
		return errors.New("the input is over the limit of 1 GiB")
	}
	output, err := module.Call(context.Background(), function, input, options)
	if _, failure := options.Stdout.Write(output); err == nil {
		return failure
	}
	return err
}

// asText keeps a module from acting on a terminal, as it gets no private one.
func asText(file *os.File) io.Writer {
	if term.IsTerminal(int(file.Fd())) {
		return escaping{file}
	}
	return file
}

type escaping struct{ io.Writer }

func (e escaping) Write(data []byte) (int, error) {
	_, err := io.WriteString(e.Writer, printable.Lines(string(data)))
	return len(data), err
}

func wasmFailure(name string, err error) error {
	const statusNotFound = 127
	exit, hasRun := errors.AsType[*wasm.ExitError](err)
	switch {
	case err == nil:
		return nil
	case hasRun && exit.Message != "":
		say("cordon: " + name + ": " + exit.Message)
		fallthrough
	case hasRun:
		return exitStatus(max(uint8(exit.Code), 1))
	case hostfs.IsAbsent(err):
		say("cordon: there is no file " + name)
		return exitStatus(statusNotFound)
	}
	say(fmt.Sprintf("cordon: %s: %v", name, err))
	return exitStatus(statusUnavailable)
}
