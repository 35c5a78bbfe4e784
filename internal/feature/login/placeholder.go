package login

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// A placeholder is a part that the agent can read, and a MAC of that part and of the field's name. Runs that share a
// home share its files, so they share the MAC's key too, and each accepts what the others have written.

// never is when a placeholder expires, so that the agent has no cause to ask for a refresh.
var never = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)

// publicPrefix tells an agent what sort of token it has.
var publicPrefix = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(sk-(ant-[a-z]{3,5}\d\d-|proj-|or-v1-)?|gh[opsu]_|github_pat_|ya29\.)`)
})

const macSize = 2 * 20

func (l *Login) mac(name, readable string) string {
	hash := hmac.New(sha256.New, l.seed)
	hash.Write([]byte(l.id(name) + readable))
	return hex.EncodeToString(hash.Sum(nil))[:macSize]
}

// splitJWT returns nil claims for any other token.
func splitJWT(token string) (header, claims object) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return nil, nil
	}
	read := func(part string) object {
		text, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(part, "="))
		if err != nil || len(text) == 0 {
			return nil
		}
		content, _ := parse(text)
		return content
	}
	if header = read(parts[0]); header == nil {
		return nil, nil
	}
	return header, read(parts[1])
}

// placeholder stands for the token in a field. That of a JWT has its claims, as Codex reads the account from them.
func (l *Login) placeholder(name, token string) string {
	readable := publicPrefix().FindString(token) + "cordon-"
	if header, claims := splitJWT(token); claims != nil {
		part := func(content object) string {
			text, _ := json.Marshal(content)
			return base64.RawURLEncoding.EncodeToString(text) + "."
		}
		claims["exp"] = never.Unix()
		// These name the session or the token itself, and no agent reads them.
		for _, claim := range []string{"jti", "sid", "session_id", "at_hash", "nonce"} {
			delete(claims, claim)
		}
		readable = part(object{"alg": header["alg"], "typ": "JWT"}) + part(claims) + "cordon00"
	}
	return readable + l.mac(name, readable)
}

func (l *Login) standsFor(name, text string) bool {
	cut := len(text) - macSize
	return name != "" && cut > 0 && hmac.Equal([]byte(text[cut:]), []byte(l.mac(name, text[:cut])))
}

// IsToken reports whether text is the placeholder of the login's token.
func (l *Login) IsToken(text string) bool { return l.standsFor(l.Kind.Token, text) }

// IsPlaceholder reports whether text stands for any of the login's tokens.
func (l *Login) IsPlaceholder(text string) bool {
	return slices.ContainsFunc(l.Kind.secretFields(), func(name string) bool { return l.standsFor(name, text) })
}

// placeholders returns the placeholder of each token in a login. A token that is in two fields has one.
func (l *Login) placeholders(fields object) map[string]string {
	byToken := map[string]string{}
	for _, name := range l.Kind.secretFields() {
		if token := textOf(fields, name); token != "" && byToken[token] == "" {
			byToken[token] = l.placeholder(name, token)
		}
	}
	return byToken
}

// noteTokens remembers a login's tokens for Swaps. The caller holds mu.
func (l *Login) noteTokens(fields object) {
	const mostKept = 12
	isNew := func(name string) bool {
		token := textOf(fields, name)
		return token != "" && !slices.ContainsFunc(l.swaps, func(swap [2]string) bool { return swap[0] == token })
	}
	if !slices.ContainsFunc(l.Kind.secretFields(), isNew) {
		return
	}
	byToken := l.placeholders(fields)
	older := slices.DeleteFunc(slices.Clone(l.swaps), func(swap [2]string) bool { return byToken[swap[0]] != "" })
	l.swaps = older[max(0, len(older)-mostKept):]
	for _, token := range slices.Sorted(maps.Keys(byToken)) {
		l.swaps = append(l.swaps, [2]string{token, byToken[token]})
	}
}

// Swaps returns each real token that this run has lately seen, with its placeholder.
func (l *Login) Swaps() [][2]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.swaps
}

// Placeholder returns that of the login's token.
func (l *Login) Placeholder() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return textOf(l.shown(l.fields), l.Kind.Token)
}

// picked returns the fields that the kind names, and no object among them. Any other could be a secret, or make the
// agent run code.
func (k *Kind) picked(fields object) object {
	picked := object{}
	for _, name := range slices.Concat(k.secretFields(), k.Keep, []string{k.Expires, k.Renewed, k.Server, k.List}) {
		if value := field(fields, name); value != nil && !isNested(value) {
			put(picked, splitPath(name), value)
		}
	}
	return picked
}

// shown returns a login as the sandbox has it.
func (l *Login) shown(fields object) object {
	k, byToken := l.Kind, l.placeholders(fields)
	shown := k.picked(fields)
	for _, name := range k.secretFields() {
		if field(shown, name) != nil {
			put(shown, splitPath(name), byToken[textOf(fields, name)])
		}
	}
	if field(shown, k.Expires) != nil && !k.isRenewedByAgent() {
		put(shown, splitPath(k.Expires), k.spellTime(fields, never))
	}
	if k.Renewed != "" {
		put(shown, splitPath(k.Renewed), time.Now().UTC().Format(time.RFC3339))
	}
	return shown
}

// merge copies the fields of from into the object at a path.
func merge(content object, at []string, from object) {
	for name, value := range from {
		steps := append(slices.Clone(at), name)
		if child, isObject := value.(object); isObject {
			merge(content, steps, child)
		} else {
			put(content, steps, value)
		}
	}
}

// Lease is a run's hold on the key of a home's placeholders. The key lasts until the home's last run has ended.
type Lease struct {
	file *os.File
	seed []byte
}

// NewLease takes the key in a file that no sandbox can see, and first makes a new one if no other run holds it.
func NewLease(name string) (lease *Lease, err error) {
	if err := hostfs.MakeDir(path.Dir(name), 0o700); err != nil {
		return nil, err
	}
	fd, err := unix.Open(name, unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	lease = &Lease{file: os.NewFile(uintptr(fd), name), seed: []byte(rand.Text())}
	if unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == nil {
		_, err = lease.file.WriteAt(lease.seed, 0)
	}
	// Another run may take the lock while it is being changed to a shared one, so read the key only afterwards.
	isPatient := func(waited time.Duration) bool { return waited < lockPatience }
	err = cmp.Or(err, hostfs.AwaitLock(fd, unix.LOCK_SH, isPatient))
	if err == nil {
		_, err = lease.file.ReadAt(lease.seed, 0)
	}
	if err != nil {
		return nil, errors.Join(err, lease.Close())
	}
	return lease, nil
}

// Close ends the hold.
func (lease *Lease) Close() error { return lease.file.Close() }
