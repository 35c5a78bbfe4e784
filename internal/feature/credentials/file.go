package credentials

import (
	"fmt"
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/disguise"
	"github.com/cordon/cordon/internal/feature/intercept"
)

// ReadSettings returns the values in a credential file, by key. Of two with one key, the later wins.
func ReadSettings(format paths.Format, data []byte) map[string]string {
	values := map[string]string{}
	disguise.File(format, data, func(key, value string) (string, bool) {
		values[key] = value
		return "", false
	})
	delete(values, "")
	return values
}

// ReadFile reads the credential file at a real path. It follows no link, which could lead to another project's.
func ReadFile(name string) (data []byte, err error) {
	const largest = 1 << 20
	err = hostfs.At(name, func(entry hostfs.Entry) error {
		data, err = entry.Read(largest)
		return err
	})
	return data, err
}

// SourceFor returns the source that takes a database's URL from a file's key. It opens none of the files that the URL
// names, and its errors quote no part of the URL.
func SourceFor(file, key, value string) (policy.FileSource, error) {
	user, server, err := intercept.DatabaseLogin(value)
	if err == nil && strings.Contains(value, "${") {
		err = fmt.Errorf("its URL refers to another variable; write it out in %s", file)
	}
	return policy.FileSource{File: file, Key: key, User: user, Server: server}, err
}

// fromFile returns the URL that a source names, if that logs in where the user has said.
func fromFile(workspace string, wanted policy.FileSource) (string, error) {
	data, err := ReadFile(path.Join(workspace, wanted.File))
	if err != nil {
		return "", fmt.Errorf("cannot read %s, which must be a file with no link in its path: %w", wanted.File, err)
	}
	value := strings.TrimSpace(ReadSettings(paths.DotenvFormat, data)[wanted.Key])
	if value == "" {
		return "", fmt.Errorf("%s gives it no value", wanted.File)
	}
	found, err := SourceFor(wanted.File, wanted.Key, value)
	if err != nil {
		return "", err
	}
	flag := "--credential " + printable.ShellWord(printable.Line(found.String()))
	switch {
	case wanted.Server.Port == 0:
		return "", configError("say where it may log in; if this is your database, use %s", flag)
	case found != wanted:
		return "", fmt.Errorf("%s now names another user or server; if that change is yours, use %s", wanted.File, flag)
	}
	return value, nil
}
