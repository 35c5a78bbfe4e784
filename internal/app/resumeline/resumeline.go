// Package resumeline writes the command that resumes an agent's session in a sandbox, for the user to paste.
package resumeline

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/secret"
)

// Flag is one of Cordon's flags, as it was given. A switch that is simply on has no Value.
type Flag struct {
	Name, Value string
	IsSwitch    bool
}

// Run is what was started.
type Run struct {
	// Verb is the program and its subcommand, such as "cordon", "agent", "pi".
	Verb  []string
	Flags []Flag
	// Args are the agent's arguments that continue the session.
	Args   []string
	Getenv func(string) string
}

// removed stands for a secret in an argument.
const removed = "SECRET"

// Lines returns an introduction, and then the command. It holds no value that may be a secret.
func (r Run) Lines() []string {
	var flags [][]string
	var secrets, unset []string
	for _, flag := range r.Flags {
		name, value, isSet := strings.Cut(flag.Value, "=")
		if flag.Name == "env" && isSet && maybeSecret(name, value) {
			flag.Value = name // which passes the shell's variable in
			secrets = append(secrets, value)
			if r.Getenv(name) != value {
				unset = append(unset, name)
			}
		} else if flag.Name == "env" && !isSet && maybeSecret(name, r.Getenv(name)) {
			secrets = append(secrets, r.Getenv(name))
		}
		flags = append(flags, flag.words())
	}
	words := slices.Concat(r.Verb, slices.Concat(flags...), []string{"--"}, r.Args)
	var steps []string
	if len(unset) > 0 {
		steps = append(steps, "export "+strings.Join(unset, ", ")+" as before")
	}
	isCut := false
	for i, word := range words {
		if i >= len(r.Verb) {
			words[i] = withoutSecrets(word, secrets)
		}
		isCut = isCut || words[i] != word
		words[i] = quote(words[i])
	}
	if isCut {
		steps = append(steps, "fill in each "+removed)
	}
	intro := "cordon: to resume this session in the sandbox, " + strings.Join(append(steps, "run:"), ", then ")
	return []string{intro, strings.Join(words, " ")}
}

func (f Flag) words() []string {
	switch {
	case !f.IsSwitch:
		return []string{"--" + f.Name, f.Value}
	case f.Value != "":
		return []string{"--" + f.Name + "=" + f.Value}
	}
	return []string{"--" + f.Name}
}

// maybeSecret errs toward yes. It is false for a switch, a stored secret's name, a path, a URL with no login or query,
// and plain words and small numbers such as us-east-1.
func maybeSecret(name, value string) bool {
	const word = `([a-z]+|[0-9]{1,5}|20[0-9]{6}|[A-Za-z0-9]{1,4})`
	const plain = `^(https?://)?` + word + `([-_.,:/ ]` + word + `)*/?$|^~?/[\w./:-]*$`
	if secret.IsFlag(value) || strings.HasPrefix(value, "secret:") {
		return false
	}
	if secret.Within(name, value) != "" || secret.LooksSecret(value) {
		return true
	}
	return !regexp.MustCompile(plain).MatchString(value)
}

func withoutSecrets(word string, secrets []string) string {
	const shortest = 6 // a shorter value would match by chance
	for _, value := range secrets {
		if len(value) >= shortest {
			word = strings.ReplaceAll(word, value, removed)
		}
	}
	return regexp.MustCompile(`[\w.+/-]{15,}`).ReplaceAllStringFunc(word, func(token string) string {
		if len(secret.Leaks(token)) > 0 {
			return removed
		}
		return token
	})
}

// quote writes a word for bash and zsh, on one line.
func quote(word string) string {
	if printable.Line(word) == word {
		if strings.HasPrefix(word, "=") {
			return printable.ShellWords(word) // zsh would look for a program
		}
		return printable.ShellWord(word)
	}
	var text strings.Builder
	for _, b := range []byte(word) {
		switch {
		case b == '\n':
			text.WriteString(`\n`)
		case b >= 0x80, !strconv.IsPrint(rune(b)), strings.IndexByte(`\'!`, b) >= 0:
			fmt.Fprintf(&text, `\x%02x`, b)
		default:
			text.WriteByte(b)
		}
	}
	return "$'" + text.String() + "'"
}
