package secret

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"filippo.io/age"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// The kinds of secret.
const (
	// Tool may be passed to a command as a variable.
	Tool = "tool"
	// System is only for the gateway.
	System = "system"
)

const (
	// StoreDir is in the state directory. Its last name is the format's version.
	StoreDir = "secrets/v1"
	suffix   = ".secret"
	// MaxSize bounds a value.
	MaxSize = 64 << 10
)

// ErrAbsent is the error for a name that is not in the store.
var ErrAbsent = errors.New("no such secret")

// Store keeps each secret in a file of its own, so that writers need no lock. Only values are encrypted.
type Store struct {
	dir      string // "" where there is no state directory
	identity *age.X25519Identity
}

// Entry describes a secret.
type Entry struct {
	Name    string    `json:"name"`
	Kind    string    `json:"kind"`
	Updated time.Time `json:"updated"`
}

type storedSecret struct {
	Entry
	Age []byte `json:"age"`
}

// Open returns the store in a state directory. It reads nothing yet.
func Open(stateDir string) *Store {
	if stateDir == "" {
		return &Store{}
	}
	return &Store{dir: path.Join(stateDir, StoreDir)}
}

func (s *Store) read(name string, into any) error {
	if s.dir == "" {
		return fs.ErrNotExist
	}
	data, err := hostfs.ReadFile(s.dir+"/"+name, 1<<20)
	if err == nil && json.Unmarshal(data, into) != nil {
		return fmt.Errorf("%s/%s is damaged; restore it or delete it", s.dir, name)
	}
	return err
}

func (s *Store) write(name string, value any, publish func(*hostfs.Output, []byte) error) error {
	if s.dir == "" {
		return errors.New("set HOME or XDG_STATE_HOME to say where secrets are kept")
	}
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	output, err := hostfs.OpenState(s.dir + "/" + name)
	if err != nil {
		return err
	}
	defer output.Close()
	output.Durable = true
	return publish(output, append(data, '\n'))
}

func (s *Store) load(name string) (secret storedSecret, err error) {
	if policy.CheckName(name) != nil {
		return secret, ErrAbsent
	}
	if err = s.read(name+suffix, &secret); hostfs.IsAbsent(err) {
		return secret, ErrAbsent
	}
	secret.Name = name
	return secret, err
}

// Describe returns a secret's entry. It needs no key.
func (s *Store) Describe(name string) (Entry, error) {
	secret, err := s.load(name)
	return secret.Entry, err
}

// Get returns a secret's value.
func (s *Store) Get(name string) (string, error) {
	secret, err := s.load(name)
	if err == nil && s.identity == nil {
		s.identity, err = s.unlock()
	}
	if err != nil {
		return "", err
	}
	var value []byte
	plain, err := age.Decrypt(bytes.NewReader(secret.Age), s.identity)
	if err == nil {
		value, err = io.ReadAll(plain)
	}
	if err != nil {
		return "", fmt.Errorf("the secret %s is damaged, or was stored under another key; set it again", name)
	}
	return string(value), nil
}

// CheckValue says why a value cannot be stored.
func CheckValue(value string) error {
	if value == "" || strings.ContainsRune(value, 0) {
		return errors.New("the value is empty, or holds a NUL character; give it as text on standard input")
	}
	if len(value) > MaxSize {
		return errors.New("the value is over the limit of 64 KiB")
	}
	return nil
}

// Set stores a value, in place of any earlier one.
func (s *Store) Set(name, kind, value string) error {
	if err := errors.Join(policy.CheckName(name), CheckValue(value)); err != nil {
		return err
	}
	recipient, err := s.recipient()
	if err != nil {
		return err
	}
	var encrypted bytes.Buffer
	writer, err := age.Encrypt(&encrypted, recipient)
	if err == nil {
		_, err = io.WriteString(writer, value)
		err = errors.Join(err, writer.Close())
	}
	if err != nil {
		return err
	}
	entry := Entry{Name: name, Kind: kind, Updated: time.Now().UTC().Truncate(time.Second)}
	return s.write(name+suffix, storedSecret{entry, encrypted.Bytes()}, (*hostfs.Output).Replace)
}

// Remove deletes a secret, even a damaged one.
func (s *Store) Remove(name string) error {
	if _, err := s.load(name); errors.Is(err, ErrAbsent) {
		return err
	}
	return hostfs.RemoveAll(hostfs.Resolve(s.dir).Path + "/" + name + suffix)
}

// List returns the entries that it can read, sorted by name, and an error for any others.
func (s *Store) List() (entries []Entry, err error) {
	files, _, err := hostfs.List(s.dir, 0)
	if hostfs.IsAbsent(err) {
		return nil, nil
	}
	for _, file := range files {
		name, isSecret := strings.CutSuffix(file.Name(), suffix)
		if !isSecret {
			continue
		}
		if entry, failure := s.Describe(name); failure == nil {
			entries = append(entries, entry)
		} else if !errors.Is(failure, ErrAbsent) {
			err = errors.Join(err, failure)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}
