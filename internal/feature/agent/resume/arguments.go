package resume

import (
	"slices"
	"strings"
)

// sessionName stands for the session's ID in a profile's arguments.
const sessionName = "{session}"

// IsSession reports whether text from the sandbox can be a session's ID. It ends up in a command that the user pastes,
// so it must be neither an option nor a path, and mean nothing to a shell.
func IsSession(id string) bool {
	const longest = 100
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	return id != "" && len(id) <= longest && id[0] != '-' && strings.Trim(id, plain) == ""
}

// Arguments fills a session into form. It returns nil if form needs one and there is none.
func Arguments(form []string, session string) (args []string) {
	for _, word := range form {
		if strings.Contains(word, sessionName) && !IsSession(session) {
			return nil
		}
		args = append(args, strings.ReplaceAll(word, sessionName, session))
	}
	return args
}

// Kept returns those of a run's arguments that its flags name. "--oss" names a flag with no value, "--model=" one with
// a value, and "--add-dir..." one that takes every word up to the next flag.
func Kept(flags, args []string) (kept []string) {
	for len(args) > 0 && args[0] != "--" {
		count := wordsOf(flags, args)
		kept = append(kept, args[:count]...)
		args = args[max(count, 1):]
	}
	return kept
}

// wordsOf returns how many words at the start of args belong to one of the flags.
func wordsOf(flags, args []string) int {
	name, _, hasValue := strings.Cut(args[0], "=")
	takesOne, takesMany := slices.Contains(flags, name+"="), slices.Contains(flags, name+"...")
	isShortWithValue := len(args[0]) > 2 && args[0][1] != '-' && slices.Contains(flags, args[0][:2]+"=")
	switch {
	case slices.Contains(flags, name), isShortWithValue, hasValue && (takesOne || takesMany):
		return 1
	case takesOne && len(args) > 1:
		return 2
	case takesMany:
		isFlag := func(word string) bool { return strings.HasPrefix(word, "-") }
		if next := slices.IndexFunc(args[1:], isFlag); next >= 0 {
			return 1 + next
		}
		return len(args)
	}
	return 0
}
