package policy

import "github.com/cordon/cordon/internal/policy/lexicon"

// Package lexicon describes these.
const (
	AgentOrigin  = lexicon.AgentOrigin
	Dangerous    = lexicon.Dangerous
	MaxRuleWords = lexicon.MaxRuleWords
	LockFile     = lexicon.LockFile
)

// And these.
var (
	Protections  = lexicon.Protections
	EnvTemplates = lexicon.EnvTemplates
)

// Within reports whether name is dir or lies beneath it. Both are clean and absolute.
func Within(name, dir string) bool { return lexicon.Within(name, dir) }

// Spell returns the pattern that names exactly one clean, absolute path.
func Spell(name, workspace string) string { return lexicon.Spell(name, workspace) }

// ProtectionOf returns why a name in a work tree is protected, or "".
func ProtectionOf(name string) string { return lexicon.ProtectionOf(name) }

// IsDotenv reports whether a file of that name holds an environment.
func IsDotenv(name string) bool { return lexicon.IsDotenv(name) }

// IsLoaderVariable reports whether setting the variable injects code into programs.
func IsLoaderVariable(name string) bool { return lexicon.IsLoaderVariable(name) }
