package wasm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/experimental/sysfs"
	"github.com/tetratelabs/wazero/sys"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

const (
	statusTimeout = 124
	statusTrap    = 134
)

// run is one instance of a module. Only its own goroutine uses it.
type run struct {
	*Module
	Options
	ctx  context.Context
	said map[cordon.Block]bool

	pluginState

	// used is what counts against the memory limit.
	used      uint64
	memory    *memory
	openFiles int64
}

type runKey struct{}

var errTimeout = errors.New("timeout")

func (r *run) block(category, what, hint string) {
	const most = 1000
	block := cordon.Block{Category: category, What: printable.Line(what), Hint: printable.Line(hint)}
	if r.OnBlock != nil && !r.said[block] && (len(r.said) < most || category == "limit") {
		r.said[block] = true
		r.OnBlock(block)
	}
}

func (r *run) call(outer context.Context, function string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(outer, r.limits.Timeout, errTimeout)
	defer cancel()
	allocator := experimental.MemoryAllocatorFunc(r.newMemory)
	r.ctx = experimental.WithMemoryAllocator(context.WithValue(ctx, runKey{}, r), allocator)
	defer func() { r.memory.unmap() }()
	if int64(len(r.input)) > r.limits.Memory/2 {
		return nil, errors.New("the input is over half of the memory limit; raise that with --memory")
	}
	var status uint32
	instance, err := r.instantiate()
	hasStarted := err == nil
	if hasStarted {
		defer instance.Close(context.Background())
		status, err = r.enter(instance, function)
	}
	exit, hasExited := errors.AsType[*sys.ExitError](err)
	switch {
	case errors.Is(context.Cause(ctx), errTimeout):
		r.block("limit", "timeout reached "+r.limits.Timeout.String(), "raise it with --timeout")
		return nil, &ExitError{Code: statusTimeout}
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case hasExited && exit.ExitCode() != 0:
		return nil, &ExitError{Code: int(exit.ExitCode())}
	case (err == nil || hasExited) && len(r.failure) > 0:
		return nil, &ExitError{Code: int(max(status, 1)), Message: printable.Short(string(r.failure), 2000)}
	case (err == nil || hasExited) && status == 0:
		return r.output, nil
	case err == nil:
		return r.output, &ExitError{Code: int(status)}
	case !hasStarted:
		return nil, invalid(err)
	case errors.Is(err, ErrInvalid):
		return nil, err
	}
	message, _, _ := strings.Cut(err.Error(), "\nwasm stack trace:")
	message = "the module has stopped: " + strings.TrimSuffix(message, " (recovered by wazero)")
	return nil, &ExitError{Code: statusTrap, Message: printable.Short(message, 2000)}
}

func (r *run) enter(instance api.Module, name string) (status uint32, err error) {
	function := instance.ExportedFunction(name)
	if len(function.Definition().ParamTypes()) > 0 {
		return 0, invalid(fmt.Errorf("%q takes arguments, so it is not a function of an Extism plugin", name))
	}
	if name != start {
		if err := initialize(r.ctx, instance); err != nil {
			return 0, err
		}
	}
	results, err := function.Call(r.ctx)
	if len(results) > 0 {
		status = api.DecodeU32(results[0])
	}
	return status, err
}

func (r *run) instantiate() (instance api.Module, err error) {
	defer func() {
		if cause := recover(); cause != nil { // wazero panics if it cannot get the module's first memory
			err = fmt.Errorf("it cannot be started: %v", cause)
		}
	}()
	root := wazero.NewFSConfig().(sysfs.FSConfig).WithSysFSMount(&fileSystem{run: r}, "/")
	c := wazero.NewModuleConfig().WithName("").WithStartFunctions().WithArgs(r.Args...).WithFSConfig(root).
		WithRandSource(rand.Reader).WithSysWalltime().WithSysNanotime().WithNanosleep(r.sleep)
	if r.Stdin != nil {
		c = c.WithStdin(stream{ctx: r.ctx, move: r.Stdin.Read, isInput: true})
	}
	if r.Stdout != nil {
		c = c.WithStdout(stream{ctx: r.ctx, move: r.Stdout.Write})
	}
	if r.Stderr != nil {
		c = c.WithStderr(stream{ctx: r.ctx, move: r.Stderr.Write})
	}
	if p := r.config.Policy; len(p.Entries(policy.Read))+len(p.Entries(policy.Write)) > 0 {
		c = c.WithEnv("PWD", r.config.StartDir())
	}
	for _, name := range slices.Sorted(maps.Keys(r.env)) {
		c = c.WithEnv(name, r.env[name])
	}
	return r.runtime.InstantiateModule(r.ctx, r.compiled, c)
}

func (r *run) sleep(nanoseconds int64) {
	select {
	case <-time.After(time.Duration(nanoseconds)):
	case <-r.ctx.Done():
	}
}

// stream lets a run end while one of its reads or writes is stuck. The stuck call goes on with a buffer of its own, as
// the module's memory will be gone.
type stream struct {
	ctx     context.Context
	move    func([]byte) (int, error)
	isInput bool
}

func (s stream) Read(buffer []byte) (int, error) { return s.piece(buffer) }

func (s stream) Write(data []byte) (written int, err error) {
	for size := 0; written < len(data) && err == nil; written += size {
		if size, err = s.piece(data[written:]); size == 0 && err == nil {
			err = io.ErrShortWrite
		}
	}
	return written, err
}

func (s stream) piece(data []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	var size int
	own := slices.Clone(data[:min(len(data), 64<<10)])
	done := make(chan error, 1)
	go func() {
		var err error
		size, err = s.move(own)
		done <- err
	}()
	select {
	case err := <-done:
		if s.isInput {
			copy(data, own[:size])
		}
		return size, err
	case <-s.ctx.Done():
		return 0, s.ctx.Err()
	}
}
