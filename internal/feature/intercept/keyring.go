package intercept

import (
	"crypto/sha256"
	"sync"
)

// keyKind says where something that a host has issued may be sent back.
type keyKind string

const (
	asToken  keyKind = "token"
	asCookie keyKind = "cookie"
	asURL    keyKind = "url"
	// asRealm is not a key, but a URL at which a registry has said that it issues tokens.
	asRealm keyKind = "realm"
)

// keyringSize is how many of the most recently used keys are sure to be remembered. At most twice as many are.
const keyringSize = 8192

// keyring remembers what the credentials' hosts have issued, by digest. It is safe for concurrent use.
type keyring struct {
	mu            sync.Mutex
	recent, older map[[sha256.Size]byte]bool
}

func keyDigest(credential string, kind keyKind, value string) [sha256.Size]byte {
	return sha256.Sum256([]byte(credential + "\x00" + string(kind) + "\x00" + value))
}

func (k *keyring) add(credential string, kind keyKind, value string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.keep(keyDigest(credential, kind, value))
}

func (k *keyring) has(credential string, kind keyKind, value string) bool {
	digest := keyDigest(credential, kind, value)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.older[digest] {
		k.keep(digest)
	}
	return k.recent[digest]
}

func (k *keyring) keep(digest [sha256.Size]byte) {
	if k.recent == nil || (len(k.recent) == keyringSize && !k.recent[digest]) {
		k.older, k.recent = k.recent, map[[sha256.Size]byte]bool{}
	}
	k.recent[digest] = true
}
