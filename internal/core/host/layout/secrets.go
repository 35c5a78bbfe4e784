package layout

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Secrets is what a command gets of a run's secrets.
type Secrets struct {
	// Placeholders has the variables that stand for credentials. Env has base URLs and tool secrets.
	Placeholders, Env map[string]string
	Swaps             []Swap
	// Logins are for git, which reads no variable.
	Logins []Login
	Ports  []uint16
	// Root is the gateway's certificate, if it opens any TLS.
	Root string
	// Disguiser makes what a command sees of a credential file. Without it, each such file is empty.
	Disguiser Disguiser
	// KeyStores lets Java trust more roots. Without it, Java keeps its own.
	KeyStores KeyStores
}

// Disguiser reads the formats of credential files. standIn may give the value to show for a key.
type Disguiser interface {
	// Disguise returns a file with placeholders for its secrets, and the names of those.
	Disguise(format paths.Format, content []byte, standIn StandIn) (shown []byte, hidden []string)
	// Restore puts the real values back into an edited copy. lost names the secrets that the result lacks.
	Restore(format paths.Format, original, written []byte, standIn StandIn) (restored []byte, lost []string)
	// IsSecretSetting judges one of the user's own git settings.
	IsSecretSetting(gitconfig.Setting) bool
	// Scrub returns a script or a text with placeholders for its tokens, unless it is a secret as a whole.
	Scrub(content []byte) (shown []byte, canShow bool)
}

// StandIn returns the value that a command is to see for a key, if that is one of the run's credentials.
type StandIn = func(key, value string) (shown string, found bool)

func (s Secrets) standIn(key, value string) (string, bool) {
	if shown, found := s.Placeholders[key]; found {
		return shown, true
	}
	i := slices.IndexFunc(s.Swaps, func(swap Swap) bool { return swap.Real == value })
	if i < 0 {
		return "", false
	}
	return s.Swaps[i].Shown, true
}

// Swap is a real value, and what a command may see in its place.
type Swap struct{ Real, Shown string }

// Login is a host pattern and a placeholder.
type Login struct{ Host, Password string }

// Hide replaces the real values in text.
func (s Secrets) Hide(text string) string {
	for _, swap := range s.Swaps {
		text = strings.ReplaceAll(text, swap.Real, swap.Shown)
	}
	return text
}

// appearIn reports whether text has any of this run's placeholders, which mean nothing in another run.
func (s Secrets) appearIn(text []byte) bool {
	has := func(shown string) bool { return bytes.Contains(text, []byte(shown)) }
	return slices.ContainsFunc(slices.Collect(maps.Values(s.Placeholders)), has) ||
		slices.ContainsFunc(s.Swaps, func(swap Swap) bool { return has(swap.Shown) })
}

func (s Secrets) gitSettings() (settings []gitconfig.Setting) {
	for _, login := range s.Logins {
		settings = append(settings, gitconfig.Setting{
			Key:   "credential.https://" + login.Host + ".helper",
			Value: "!f() { echo username=x-access-token; echo password=" + login.Password + "; }; f",
		})
	}
	return settings
}
