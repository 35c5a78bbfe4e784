package server

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/gateway/reserved"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Tokens are the two secrets, each with the variable or the file that it came from.
type Tokens struct{ Caller, CallerSource, Admin, AdminSource string }

const shortestToken = 16

// LoadTokens takes each token from its variable, else from its file. It makes a file that does not exist yet.
func LoadTokens(host config.Host) (t Tokens, err error) {
	t.Caller, t.CallerSource, err = loadToken(host, "CORDON_TOKEN", "token")
	if err != nil {
		return t, err
	}
	t.Admin, t.AdminSource, err = loadToken(host, "CORDON_ADMIN_TOKEN", "admin-token")
	if err == nil && t.Admin == t.Caller {
		err = fmt.Errorf("%s and %s hold the same token, so every caller could change the policy; change one",
			t.CallerSource, t.AdminSource)
	}
	return t, err
}

func loadToken(host config.Host, variable, file string) (token, source string, err error) {
	token, isSet := host.Getenv(variable)
	source = "$" + variable
	if !isSet {
		source = path.Join(hostfs.Resolve(host.StateDir()).Path, reserved.Dir, file)
		if token, err = storedToken(source); err != nil {
			return "", source, fmt.Errorf("cannot keep a token: %w", err)
		}
	}
	token = strings.TrimSpace(hostfs.PlainText(token))
	if len(token) < shortestToken || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		err = fmt.Errorf("%s must hold %d or more ASCII characters, with no space; remove it to have a token made",
			source, shortestToken)
	}
	return token, source, err
}

func storedToken(name string) (string, error) {
	output, err := hostfs.OpenState(name)
	if err != nil {
		return "", err
	}
	defer output.Close()
	if err := output.Create([]byte(rand.Text() + "\n")); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	data, err := hostfs.ReadFile(name, 4<<10)
	return string(data), err
}
