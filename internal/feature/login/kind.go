// Package login holds an agent's logins on the host. It finds them, makes the placeholders that the sandbox gets, and
// renews the real tokens in step with the user's own agent.
//
// Start with Kind, in kind.go, which a profile fills in, and Find, in find.go. renew.go decides when to refresh, and
// oauth.go does it. placeholder.go makes what the sandbox sees. store.go has the logins that `--login` made.
package login

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
)

// Kind describes one sort of login that an agent keeps. A field is named by a dotted path, which starts from At.
type Kind struct {
	// Key is the kind's place in the config.
	Key string `toml:"-"`
	// Provider is the one that the login is for. It defaults to the name that a * in At stands for.
	Provider string `toml:"provider"`
	// Server, in place of Provider, is the field with the URL of the MCP server that the login is for.
	Server string `toml:"server"`

	// File is JSON in the home, as "~/NAME". It is Shared if it holds more than logins.
	File    string  `toml:"file"`
	Shared  bool    `toml:"shared"`
	Keyring Keyring `toml:"keyring"`
	// List, if it is set, says that the file is a list, and is the field that names each item.
	List string `toml:"list"`
	// At is the path of the login's object in the file. It may end in *, and may name the file's {fields}.
	At string `toml:"at"`

	Token        string `toml:"token"`
	RefreshToken string `toml:"refresh_token"`
	IDToken      string `toml:"id_token"`
	// Expires is a field with a Unix time, in milliseconds or seconds. Renewed is one with the last refresh's date.
	Expires string `toml:"expires"`
	Renewed string `toml:"renewed"`
	// References says that the token may be !COMMAND, or have $VARIABLES.
	References bool `toml:"references"`
	// Keep names the fields that the sandbox gets as they are.
	Keep []string `toml:"keep"`
	// Variable, if it is set, holds the placeholder, and the sandbox gets no file.
	Variable string `toml:"variable"`

	// Hosts may see the token, in Authorization, x-api-key or Header.
	Hosts  []string `toml:"hosts"`
	Header string   `toml:"header"`
	// Posts, if it is set, has the only paths on Hosts at or beneath which the token may do more than read.
	Posts []string `toml:"posts"`

	Refresh Refresh `toml:"refresh"`
	// Locks are the agent's own, as "mkdir PATH" or "flock PATH". It holds WriteLocks only while it writes the file.
	Locks      []string `toml:"locks"`
	WriteLocks []string `toml:"write_locks"`
}

// Refresh describes the request that renews a token.
type Refresh struct {
	// URL may be one of the login's {fields}.
	URL string `toml:"url"`
	// Issuer, in place of URL, is a server whose OAuth metadata has the URL. It may name the login's {fields}.
	Issuer string `toml:"issuer"`
	// Format is "form", which is the default, "json", or "bearer" for a GET with the refresh token in a header.
	Format string `toml:"format"`
	// Fields go beside the refresh token, and may name the login's {fields}. With none, the client's name and secret
	// are taken from the agent's own request for a refresh.
	Fields map[string]string `toml:"fields"`
	// Expires is the login's field with the time at which the refresh token ends.
	Expires string `toml:"expires"`
}

// Keyring names an item in the system's keyring, which holds the file's text or the bare token.
type Keyring struct {
	Service string `toml:"service"`
	Account string `toml:"account"`
	// System, if it is set, is the only one on which the agent uses the item: "darwin" or "linux".
	System string `toml:"system"`
	// Setting, as "FILE:KEY", must have one of the Values for the agent to use the item.
	Setting string   `toml:"setting"`
	Values  []string `toml:"values"`
}

const (
	asForm   = "form"
	asJSON   = "json"
	asBearer = "bearer"
)

// Check returns the first mistake in a kind.
func (k *Kind) Check() error {
	address, err := url.Parse(k.Refresh.URL)
	isHTTPS := err == nil && address.Scheme == "https" && address.Host != ""
	steps := splitPath(k.At)
	switch {
	case !strings.HasPrefix(k.File, "~/") || path.Clean(k.File) != k.File:
		return errors.New(`file must be a plain path in the home, such as "~/.agent/auth.json"`)
	case k.Token == "":
		return errors.New("it needs token, the name of the field that holds the token")
	case slices.Contains(steps[:max(0, len(steps)-1)], anyName):
		return errors.New("at may have a * only at its end")
	case k.List != "" && (k.At != anyName || k.Shared):
		return errors.New(`list needs at = "*", and a file that is not shared`)
	case k.Provider == "" && k.Server == "" && !slices.Contains(steps, anyName):
		return errors.New("it needs provider, the name of the provider that it is for")
	case k.Refresh.URL != "" && !isHTTPS && !strings.HasPrefix(k.Refresh.URL, "{"):
		return errors.New("refresh.url must start with https://")
	case k.Refresh.URL+k.Refresh.Issuer != "" && k.RefreshToken == "":
		return errors.New("refresh needs refresh_token, the name of the field that holds that token")
	case !slices.Contains([]string{"", asForm, asJSON, asBearer}, k.Refresh.Format):
		return fmt.Errorf("refresh.format must be %s, %s or %s", asForm, asJSON, asBearer)
	case k.Keyring.Setting != "" && !strings.Contains(k.Keyring.Setting, ":"):
		return errors.New("keyring.setting must be FILE:KEY")
	}
	for _, name := range k.Keep {
		if slices.Contains(k.secretFields(), name) {
			return fmt.Errorf("keep must not name %s, which holds a token", name)
		}
	}
	for _, lock := range slices.Concat(k.Locks, k.WriteLocks) {
		if how, name, _ := strings.Cut(lock, " "); name == "" || (how != byFolder && how != byFlock) {
			return fmt.Errorf(`the lock %q must be "%s PATH" or "%s PATH"`, lock, byFolder, byFlock)
		}
	}
	return nil
}

// secretFields returns the fields that hold a token.
func (k *Kind) secretFields() []string {
	return slices.DeleteFunc([]string{k.Token, k.RefreshToken, k.IDToken}, func(name string) bool { return name == "" })
}

// Name returns the file's path from the home.
func (k *Kind) Name() string { return strings.TrimPrefix(k.File, "~/") }

// RefreshHost returns HOST or HOST:PORT of refresh.url, or "".
func (k *Kind) RefreshHost() string {
	address, err := url.Parse(k.Refresh.URL)
	if err != nil {
		return ""
	}
	return address.Host
}

// isRenewedByAgent reports whether a refresh has to wait for the agent to ask for one.
func (k *Kind) isRenewedByAgent() bool {
	return k.Refresh.URL != "" && k.Refresh.Format != asBearer && len(k.Refresh.Fields) == 0
}
