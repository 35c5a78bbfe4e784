package agent

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/feature/agent/provider"
	"github.com/cordon/cordon/internal/feature/login"
)

// referringLogin is a login whose token may be !COMMAND, or have $VARIABLES. The host gets what those stand for.
type referringLogin struct {
	*login.Login
	launch *Launch

	mu       sync.Mutex
	commands map[string]func() (string, error)
	// swaps has the last keys that a reference has stood for.
	swaps [][2]string
}

func (l *Launch) followReferences(route *config.Route, one *login.Login, p provider.Provider) {
	r := &referringLogin{Login: one, launch: l, commands: map[string]func() (string, error){}}
	route.Tokens = r
	p.IsOptional = false // it has a login, so the agent takes it
	l.checkAtStart(p, func() error {
		_, err := r.Token(nil, "")
		return err
	})
}

func (r *referringLogin) Token(client login.Client, rejected string) (string, error) {
	const mostKept = 8
	text, err := r.Login.Token(client, rejected)
	if err != nil || !isReference(text) {
		return text, err
	}
	if r.IsStored { // a sandbox wrote it
		return "", fmt.Errorf("the key that --login stored for %s names a command or a variable; "+
			"put that in your own %s, and delete %s", r.Provider, r.Kind.File, r.Place())
	}
	key, err := r.resolve(text)
	if err != nil {
		return "", err
	}
	swap := [2]string{key, r.Placeholder()}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.swaps, swap) {
		r.swaps = append(r.swaps[max(0, len(r.swaps)-mostKept):], swap)
	}
	return key, nil
}

func (r *referringLogin) resolve(text string) (key string, err error) {
	if command, isCommand := strings.CutPrefix(text, "!"); isCommand {
		r.mu.Lock()
		if r.commands[command] == nil {
			r.commands[command] = r.launch.printedKey(r.Provider, []string{"/bin/sh", "-c", command})
		}
		printed := r.commands[command]
		r.mu.Unlock()
		return printed()
	}
	key = variableReference().ReplaceAllStringFunc(text, func(reference string) string {
		if reference == "$$" || reference == "$!" {
			return reference[1:]
		}
		value := strings.TrimSpace(r.launch.provider.getenv(strings.Trim(reference, "${}")))
		if value == "" || !httpguts.ValidHeaderFieldValue(value) {
			// The name is not quoted, as it may be a part of a key that has a $.
			err = fmt.Errorf("the key for %s in %s names a variable that has no key; set that", r.Provider, r.Place())
		}
		return value
	})
	return key, err
}

func isReference(text string) bool {
	return strings.HasPrefix(text, "!") || strings.Contains(text, "$")
}

var variableReference = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$([$!]|[A-Za-z_]\w*|\{[A-Za-z_]\w*\})`)
})

func (r *referringLogin) Swaps() [][2]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A model may well write the name of a variable, which is no secret.
	isNoKey := func(swap [2]string) bool { return isReference(swap[0]) }
	return append(slices.DeleteFunc(slices.Clone(r.Login.Swaps()), isNoKey), r.swaps...)
}
