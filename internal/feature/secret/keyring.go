package secret

import "github.com/zalando/go-keyring"

// FromKeyring reads what another program keeps in the user's keyring.
func FromKeyring(service, user string) (string, error) {
	return askKeyring(func() (string, error) { return keyring.Get(service, user) })
}
