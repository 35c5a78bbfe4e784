package paths

import "path"

// Format is how a file that may hold credentials is read.
type Format uint8

// The formats.
const (
	// NoFormat is for any other file.
	NoFormat Format = iota
	DotenvFormat
	GitConfigFormat
)

// CredentialFormat returns the format of the file at a path, if people keep credentials under that name.
// It allocates nothing, as each file of a workspace is put to it.
func CredentialFormat(name string) Format {
	switch {
	case IsDotenv(path.Base(name)):
		return DotenvFormat
	case endsWith(name, ".git/config"):
		return GitConfigFormat
	}
	return NoFormat
}

// HoldsDependencies reports whether a folder with this name is left out of the search for credential files. Only the
// name may count, as a command can forge any file that marks a folder.
func HoldsDependencies(name string) bool { return name == "node_modules" || name == "site-packages" }
