// Package secrets serves `cordon secret`, in store.go, and `cordon scrub`, in scrub.go.
package secrets

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/secret"
)

// Kind says who may use a secret.
type Kind int

const (
	// UsualKind keeps the kind of a secret that exists. A new one is System if a built-in credential has its name or
	// its variable, and else Tool.
	UsualKind Kind = iota
	// System secrets are only for the gateway.
	System
	// Tool secrets may also be passed to a command as a variable.
	Tool
)

func openStore() (*secret.Store, error) {
	state, err := settings.StateDir()
	if err != nil {
		return nil, err
	}
	return secret.Open(state), nil
}

// Stored says how a secret was stored.
type Stored struct {
	Kind string
	// KeyFile is where the store's key is, or "" if the key is in the keyring.
	KeyFile string
}

// Set stores the value that read returns, without the byte order mark or line end that an editor or echo adds.
func Set(name string, kind Kind, read func(prompt string, limit int64) ([]byte, error)) (Stored, error) {
	if err := policy.CheckName(name); err != nil {
		return Stored{}, err
	}
	store, err := openStore()
	if err != nil {
		return Stored{}, err
	}
	storedKind := kind.resolve(store, name)
	data, err := read("value of "+name+" (not shown): ", 2*secret.MaxSize)
	if err != nil {
		return Stored{}, err
	}
	value := strings.TrimPrefix(string(data), "\ufeff")
	value = strings.TrimSuffix(strings.TrimSuffix(value, "\n"), "\r")
	if err := secret.CheckValue(value); err != nil {
		return Stored{}, err
	}
	if err := store.Set(name, storedKind, value); err != nil {
		return Stored{}, exit.Failed(err)
	}
	return Stored{Kind: storedKind, KeyFile: store.KeyFile()}, nil
}

func (k Kind) resolve(store *secret.Store, name string) string {
	switch k {
	case System:
		return secret.System
	case Tool:
		return secret.Tool
	}
	if earlier, err := store.Describe(name); err == nil {
		return earlier.Kind
	}
	for _, credential := range policy.BuiltInCredentials() {
		if credential.Name == name || slices.Contains(credential.Env, name) {
			return secret.System
		}
	}
	return secret.Tool
}

// Remove deletes a secret.
func Remove(name string) error {
	if err := policy.CheckName(name); err != nil {
		return err
	}
	store, err := openStore()
	if err != nil {
		return err
	}
	err = store.Remove(name)
	if errors.Is(err, secret.ErrAbsent) {
		err = fmt.Errorf("there is no secret %s; `cordon secret list` shows them", name)
	}
	return exit.Failed(err)
}

// List returns the names and kinds. If some secrets cannot be read, it returns the rest together with the error. The
// list is nil only if the store could not be found.
func List() ([]secret.Entry, error) {
	store, err := openStore()
	if err != nil {
		return nil, err
	}
	entries, err := store.List()
	return append([]secret.Entry{}, entries...), err
}
