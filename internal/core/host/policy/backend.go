package policy

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// The backends' names.
const (
	Auto       = "auto"
	None       = "none"
	Landlock   = "landlock"
	Seatbelt   = "seatbelt"
	Native     = "native"
	Bwrap      = "bwrap"
	Podman     = "podman"
	GVisor     = "gvisor"
	MicroVM    = "microvm"
	Kubernetes = "kubernetes"
)

// autoRank is the rank of the weakest backend that Auto picks on this system. A higher number would let Auto pass for
// a floor that it may not meet.
func autoRank() float64 {
	if runtime.GOOS == "darwin" {
		return 1
	}
	return 2
}

// backends ranks the backends by strength.
var backends = []struct {
	name string
	rank float64
}{
	{Auto, autoRank()}, {None, 0},
	{Landlock, 1}, {Seatbelt, 1},
	{Native, 2}, {Bwrap, 2}, {Podman, 2}, {Kubernetes, 2},
	{GVisor, 3},
	{MicroVM, 4},
}

// BackendNames returns the values of the backend key.
func BackendNames() []string {
	names := make([]string, len(backends))
	for i, backend := range backends {
		names[i] = backend.name
	}
	return names
}

func parseBackend(_ Base, _, text string) (any, error) {
	for _, backend := range backends {
		if backend.name == text {
			return backend.rank, nil
		}
	}
	return nil, notOneOf(text, BackendNames())
}

// WantsStrongest reports whether a layer set backend = "auto", which differs from leaving the key unset.
func (p *Policy) WantsStrongest() bool {
	backend := p.only(Backend)
	return backend.Text == Auto && !backend.implied
}

// WorkspaceRaisedBackend reports whether an untrusted file replaced the backend with a stronger one.
func (p *Policy) WorkspaceRaisedBackend() bool { return p.only(Backend).untrusted }

// parseImage refuses a name that podman could read as an option, or as a way to fetch a file.
func parseImage(_ Base, _, text string) (any, error) {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/@"
	if text == "" || strings.ContainsAny(text[:1], "._-:/@") || strings.Trim(text, allowed) != "" {
		return nil, errors.New(`this is no image's name; write one such as "localhost/cordon:latest"`)
	}
	return text, nil
}

// parseObjectName accepts the name of a Kubernetes object.
func parseObjectName(_ Base, _, text string) (any, error) {
	const longest = 253
	hasOtherCharacters := strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789.-") != ""
	if text == "" || len(text) > longest || hasOtherCharacters || strings.Trim(text, ".-") != text {
		return nil, errors.New("this is no name in Kubernetes; use lower-case letters, digits and inner hyphens")
	}
	return text, nil
}

func parseContext(_ Base, _, text string) (any, error) {
	if text == "" || strings.ContainsFunc(text, unicode.IsControl) {
		return nil, errors.New("this is no context's name; `kubectl config get-contexts` lists them")
	}
	return text, nil
}

func parsePoolSize(_ Base, _, text string) (any, error) {
	const largest = 100
	size, err := strconv.ParseUint(text, 10, 8)
	if err != nil || size > largest {
		return nil, fmt.Errorf("%q is not a whole number from 0 to %d", text, largest)
	}
	return float64(size), nil
}

// parseFile is parsePath for one file.
func parseFile(base Base, name, text string) (any, error) {
	value, err := parsePath(base, name, text)
	if pattern, _ := value.(Path); err == nil && pattern.Glob != "" {
		return nil, errors.New(`name one file, and not a pattern; escape *, ?, [ and { with \`)
	}
	return value, err
}

func oneOf(choices ...string) valueParser {
	return func(_ Base, _, text string) (any, error) {
		if !slices.Contains(choices, text) {
			return nil, notOneOf(text, choices)
		}
		return text, nil
	}
}
