package secret

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"time"

	"filippo.io/age"
	"github.com/zalando/go-keyring"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const (
	keyFile = "key"
	service = "cordon"
)

// key is the store's key file, which is written once. If Identity is empty, the private key is in the system's keyring,
// under the name Recipient.
type key struct {
	Recipient string `json:"recipient"`
	Identity  string `json:"identity,omitempty"`
}

// KeyFile returns the file that holds the key, or "" if none does.
func (s *Store) KeyFile() string {
	var k key
	if s.read(keyFile, &k) != nil || k.Identity == "" {
		return ""
	}
	return s.dir + "/" + keyFile
}

func (s *Store) recipient() (*age.X25519Recipient, error) {
	var k key
	err := s.read(keyFile, &k)
	if hostfs.IsAbsent(err) {
		if entries, _ := s.List(); len(entries) > 0 {
			err = nil // a new key would not open these; read again, as another process may have just made one
		} else {
			err = s.makeKey()
		}
		if err == nil || errors.Is(err, fs.ErrExist) {
			err = s.read(keyFile, &k)
		}
		if hostfs.IsAbsent(err) {
			err = fmt.Errorf("the store's key is gone; restore %s/%s, "+
				"or delete that folder and set each secret again", s.dir, keyFile)
		}
	}
	if err != nil {
		return nil, err
	}
	return age.ParseX25519Recipient(k.Recipient)
}

func (s *Store) makeKey() error {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	k := key{Recipient: identity.Recipient().String()}
	save := func() (string, error) { return "", keyring.Set(service, k.Recipient, identity.String()) }
	if _, err := askKeyring(save); err != nil {
		k.Identity = identity.String()
	}
	if err = s.write(keyFile, k, (*hostfs.Output).Create); err != nil && k.Identity == "" {
		_, _ = askKeyring(func() (string, error) { return "", keyring.Delete(service, k.Recipient) })
	}
	return err
}

func (s *Store) unlock() (*age.X25519Identity, error) {
	var k key
	err := s.read(keyFile, &k)
	if err != nil {
		return nil, fmt.Errorf("cannot read the store's key: %w", err)
	}
	if k.Identity == "" {
		k.Identity, err = askKeyring(func() (string, error) { return keyring.Get(service, k.Recipient) })
		if err != nil {
			return nil, fmt.Errorf("the store's key is in your keyring, which did not give it (%w); "+
				"unlock that, or delete %s and set each secret again", err, s.dir)
		}
	}
	identity, err := age.ParseX25519Identity(k.Identity)
	if err != nil {
		return nil, fmt.Errorf("the store's key is damaged; restore it, or delete %s and set each secret again", s.dir)
	}
	return identity, nil
}

func askKeyring(ask func() (string, error)) (string, error) {
	// With no bus, the library would run dbus-launch from PATH.
	address := os.Getenv("DBUS_SESSION_BUS_ADDRESS")
	if runtime.GOOS == "linux" && (address == "" || address == "autolaunch:") &&
		hostfs.Resolve("/run/user/"+strconv.Itoa(os.Getuid())+"/bus").Mode&fs.ModeSocket == 0 {
		return "", errors.New("there is no session bus")
	}
	var value string
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = ask()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-time.After(time.Minute): // it may be asking for a password
		return "", errors.New("no answer in a minute")
	}
}
