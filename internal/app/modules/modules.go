// Package modules serves `cordon wasm`. It reads a module's file and its input within limits, and turns the module's
// end into an exit status.
package modules

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/wasm"
)

// RunCommand runs the WASI command in a file. The error is from package exit.
func RunCommand(policy *cordon.Policy, file string, options wasm.Options) error {
	module, err := compile(policy, file)
	if err != nil {
		return ending(file, err)
	}
	return ending(file, module.Run(context.Background(), options))
}

// CallPlugin calls a function of the Extism plugin in a file. The function's input is all of options.Stdin, and its
// result goes to options.Stdout. The error is from package exit.
func CallPlugin(policy *cordon.Policy, file, function string, options wasm.Options) error {
	module, err := compile(policy, file)
	if err != nil {
		return ending(file, err)
	}
	return ending(file, call(module, function, options))
}

func compile(policy *cordon.Policy, name string) (*wasm.Module, error) {
	file, err := hostfs.OpenRegular(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, wasm.MaxSize+1))
	if err != nil {
		return nil, err
	}
	return wasm.Compile(context.Background(), policy, data)
}

func call(module *wasm.Module, function string, options wasm.Options) error {
	const largest = 1 << 30
	input, err := io.ReadAll(io.LimitReader(options.Stdin, largest+1))
	if err != nil {
		return err
	}
	if len(input) > largest {
		return errors.New("the input is over the limit of 1 GiB")
	}
	options.Stdin = nil
	output, callErr := module.Call(context.Background(), function, input, options)
	_, err = options.Stdout.Write(output)
	if callErr != nil {
		return callErr
	}
	return err
}

func ending(file string, err error) error {
	if err == nil {
		return nil
	}
	if ended, hasRun := errors.AsType[*wasm.ExitError](err); hasRun {
		result := &exit.Error{Status: int(max(uint8(ended.Code), 1))}
		if ended.Message != "" {
			result.Cause = errors.New(file + ": " + ended.Message)
		}
		return result
	}
	if hostfs.IsAbsent(err) {
		return &exit.Error{Status: supervisor.NotFound, Cause: errors.New("there is no file " + file)}
	}
	return &exit.Error{Status: supervisor.Unavailable, Cause: fmt.Errorf("%s: %w", file, err)}
}
