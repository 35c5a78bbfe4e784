// Package wasm runs WASI commands and Extism plugins in this process, under a Cordon policy.
//
// A module has no file, host or variable but those that the policy names: unlike a command, it does not
// get the workspace or the system's folders. Each run has a new instance, so that runs share nothing.
package wasm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/credentials"
	"github.com/cordon/cordon/internal/feature/files"
	"github.com/cordon/cordon/internal/feature/wasmcache"
)

// MaxSize is the size of the largest module, in bytes.
const MaxSize = 64 << 20

const (
	defaultMemory  = 256 << 20
	defaultTimeout = time.Minute
	defaultFiles   = 256
)

// ErrInvalid is the error of a module that is broken, too large, or needs what is not offered.
var ErrInvalid = errors.New("the module cannot be run")

func invalid(cause error) error {
	first, _, _ := strings.Cut(cause.Error(), "\n")
	return fmt.Errorf("%w: %s", ErrInvalid, printable.Short(first, 300))
}

// ExitError is the error of a module that ran and failed.
type ExitError struct {
	// Code is its own status, 124 after the timeout, or 134 after a trap.
	Code int
	// Message is a plugin's own error or the trap, if there is one. It is safe to print.
	Message string
}

func (e *ExitError) Error() string { return cmp.Or(e.Message, fmt.Sprint("exit status ", e.Code)) }

// Module is a compiled module. It is safe for concurrent use.
type Module struct {
	config    *config.Config
	limits    policy.Limits
	env       map[string]string
	files     *files.FS
	transport *cordon.Transport
	client    *http.Client
	exports   []string
	runtime   wazero.Runtime
	compiled  wazero.CompiledModule
	cache     wazero.CompilationCache
}

// Compile checks a module, and compiles it unless the cache has it. With a nil policy it uses the one that cordon.Load
// gives. The caller must call Close.
func Compile(ctx context.Context, p *cordon.Policy, module []byte) (m *Module, err error) {
	if p == nil {
		if p, err = cordon.Load(cordon.Options{}); err != nil {
			return nil, err
		}
	}
	c := config.Unwrap(p)
	m = &Module{config: c, limits: c.Policy.Limits(), files: files.NewGranted(c)}
	m.limits.Memory = cmp.Or(m.limits.Memory, defaultMemory)
	m.limits.Timeout = cmp.Or(m.limits.Timeout, defaultTimeout)
	m.limits.NoFile = cmp.Or(m.limits.NoFile, defaultFiles)
	m.transport = &cordon.Transport{Policy: p, MaxBytes: min(m.limits.Memory, 32<<20)}
	m.client = &http.Client{Transport: m.transport}
	if m.env, err = variables(c); err != nil {
		return nil, err
	}
	bounded, err := bound(module)
	if err != nil {
		return nil, invalid(err)
	}
	if bounded.memory > m.limits.Memory {
		return nil, invalid(fmt.Errorf("it starts with %d KiB of memory, which is over the limit of %d KiB; "+
			"raise that with --memory", bounded.memory>>10, m.limits.Memory>>10))
	}
	m.exports = bounded.functions
	cache := wasmcache.In(c.Host.StateDir())
	err = m.compile(ctx, bounded.module, cache.Open())
	if err != nil && strings.Contains(err.Error(), "compilationcache") { // a damaged entry
		_ = cache.Clear()
		err = m.compile(ctx, bounded.module, cache.Open())
	}
	cache.Prune()
	if err != nil {
		return nil, invalid(err)
	}
	return m, nil
}

func (m *Module) compile(ctx context.Context, module []byte, cache wazero.CompilationCache) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the compiler failed on it: %v", cause)
		}
		if err != nil {
			_ = m.Close()
		}
	}()
	m.cache = cache
	options := wazero.NewRuntimeConfig().WithCloseOnContextDone(true).WithCompilationCache(cache)
	m.runtime = wazero.NewRuntimeWithConfig(ctx, options)
	if _, err = wasi_snapshot_preview1.Instantiate(ctx, m.runtime); err == nil {
		err = offerExtism(ctx, m.runtime)
	}
	if err == nil {
		m.compiled, err = m.runtime.CompileModule(ctx, module)
	}
	return err
}

func variables(c *config.Config) (map[string]string, error) {
	secrets, err := credentials.Open(c, false)
	if err != nil {
		return nil, err
	}
	env := map[string]string{}
	for _, entry := range c.Policy.Entries(policy.EnvPass) {
		if value, isSet := c.Host.Getenv(entry.Text); isSet {
			env[entry.Text] = value
		}
	}
	for _, entry := range c.Policy.Entries(policy.EnvSet) {
		env[entry.Name] = cmp.Or(secrets.Inside.Env[entry.Name], entry.Text)
	}
	// A command would get a placeholder in a credential's variables. A module gets nothing there.
	used, _ := c.Policy.UsedCredentials()
	for _, credential := range used {
		for _, name := range credential.Env {
			delete(env, name)
		}
	}
	return env, nil
}

// Close frees the compiled code. It must not be called while the module runs.
func (m *Module) Close() error {
	m.transport.CloseIdleConnections()
	return errors.Join(m.runtime.Close(context.Background()), m.cache.Close(context.Background()))
}

// Options are for one run. The zero value gives it no input, and drops its output.
type Options struct {
	// Args starts with the program's name.
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// OnBlock is called for each distinct block, as it happens.
	OnBlock func(cordon.Block)
}

const start = "_start"

// Run runs a WASI command. If that fails, the error is an *ExitError. When ctx ends, the module is stopped.
func (m *Module) Run(ctx context.Context, options Options) error {
	_, err := m.Call(ctx, start, nil, options)
	return err
}

// Call is Run for a function of an Extism plugin, and returns its output. The policy's variables are also its config.
func (m *Module) Call(ctx context.Context, function string, input []byte, options Options) ([]byte, error) {
	if !slices.Contains(m.exports, function) {
		isInternal := func(name string) bool { return strings.HasPrefix(name, "_") }
		others := slices.DeleteFunc(slices.Clone(m.exports), isInternal)
		what := fmt.Sprintf("it has no function %q", function)
		if function == start {
			what = "it is not a WASI command"
		}
		if len(others) > 0 {
			what += "; name one of its functions: " + strings.Join(others, ", ")
		}
		return nil, invalid(errors.New(what))
	}
	instance := &run{Module: m, Options: options, pluginState: newPluginState(input), said: map[cordon.Block]bool{}}
	return instance.call(ctx, function)
}
