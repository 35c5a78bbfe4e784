package agent

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// The agent's commands can put any account's login in its home, and so in the store. So the gateway goes by a list of
// its own: the keys that came from `--login`, and those that the provider has since issued for them. All runs share it,
// as a refresh in one reaches the others.

// keyFields name the keys in the agents' logins.
var keyFields = strings.Fields(`accessToken refreshToken primaryApiKey OPENAI_API_KEY access_token refresh_token
	key access refresh`)

// keysIn returns the keys in one of a login's fields.
func keysIn(name string, value any) (keys []string) {
	if key, _ := value.(string); key != "" && slices.Contains(keyFields, name) {
		return []string{key}
	}
	inner, _ := value.(map[string]any)
	for name, value := range inner {
		keys = append(keys, keysIn(name, value)...)
	}
	return keys
}

func (l login) keys() (keys []string) {
	for _, content := range l {
		keys = append(keys, keysIn("", content)...)
	}
	return keys
}

func keyDigest(key string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(key))) }

// knownFile has a digest on each line, oldest first.
func (s logins) knownFile() string { return path.Join(s.dir, s.agent.Name+".known") }

func (s logins) knownDigests() []string {
	data, _ := hostfs.ReadFile(s.knownFile(), maxStateFile)
	return strings.Fields(string(data))
}

func (s logins) isKnown(key string) bool { return slices.Contains(s.knownDigests(), keyDigest(key)) }

// withStored calls use under the store's lock.
func (s logins) withStored(use func(login) error) error {
	unlock, err := hostfs.Lock(s.dir)
	if err != nil {
		return err
	}
	defer unlock()
	stored, err := s.stored()
	if err != nil {
		return err
	}
	return use(stored)
}

// addKnown forgets the oldest keys, unless the stored login still has them.
func (s logins) addKnown(stored login, keys []string) error {
	const mostKept = 256
	isInUse := map[string]bool{}
	for _, key := range stored.keys() {
		isInUse[keyDigest(key)] = true
	}
	digests := s.knownDigests()
	for _, key := range keys {
		digests = append(digests, keyDigest(key))
	}
	var text strings.Builder
	for i, digest := range digests {
		if i >= len(digests)-mostKept || isInUse[digest] {
			text.WriteString(digest + "\n")
		}
	}
	return hostfs.WriteState(s.knownFile(), []byte(text.String()))
}

// noteIssued is for the gateway. If it fails, the key serves only this run.
func (s logins) noteIssued(key string) {
	_ = s.withStored(func(stored login) error { return s.addKnown(stored, []string{key}) })
}

// dropUnknown precedes a `--login`, which would otherwise accept what a command has planted.
func (s logins) dropUnknown() error {
	return s.withStored(func(stored login) error {
		before := stored.digest()
		for file, content := range stored {
			maps.DeleteFunc(content, func(name string, value any) bool {
				return slices.ContainsFunc(keysIn(name, value), func(key string) bool { return !s.isKnown(key) })
			})
			if len(content) == 0 {
				delete(stored, file)
			}
		}
		if stored.digest() == before {
			return nil
		}
		return hostfs.WriteState(s.file(), []byte(asJSON(stored)))
	})
}

// prepareKnown accepts a login from a release that kept no list.
func (s logins) prepareKnown() error {
	if hostfs.Lstat(s.knownFile()).Mode == 0 {
		return s.withStored(func(stored login) error { return s.addKnown(stored, stored.keys()) })
	}
	if s.isLogin {
		return s.dropUnknown()
	}
	return nil
}
