package login

import (
	"context"
	"errors"
	"os"
	"strconv"

	"github.com/godbus/dbus/v5"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// This speaks the Secret Service API itself, as an item must be changed in place. A library would add a second item,
// without the attributes by which the agent finds its own.

const (
	secretsName = "org.freedesktop.secrets"
	secretsAPI  = "org.freedesktop.Secret."
)

// secretValue is the API's Secret.
type secretValue struct {
	Session           dbus.ObjectPath
	Parameters, Value []byte
	ContentType       string
}

var errNoItem = errors.New("the keyring has no such item")

// sessionBus returns "" if there is none. Left to itself, the library would run dbus-launch from PATH.
func sessionBus() string {
	if address := os.Getenv("DBUS_SESSION_BUS_ADDRESS"); address != "" && address != "autolaunch:" {
		return address
	}
	if socket := "/run/user/" + strconv.Itoa(os.Getuid()) + "/bus"; hostfs.Resolve(socket).Exists {
		return "unix:path=" + socket
	}
	return ""
}

// withItem calls use with an item and its present value.
func withItem(service, account string, use func(dbus.BusObject, secretValue) error) error {
	address := sessionBus()
	if address == "" {
		return errNoItem
	}
	ctx, cancel := context.WithTimeout(context.Background(), keyringPatience)
	defer cancel()
	bus, err := dbus.Connect(address, dbus.WithContext(ctx))
	if err != nil {
		return err
	}
	defer bus.Close()
	secrets := bus.Object(secretsName, "/org/freedesktop/secrets")
	var unlocked, locked []dbus.ObjectPath
	for _, accountKey := range []string{"username", "account"} { // the second is keytar's, for Node
		attributes := map[string]string{"service": service, accountKey: account}
		err = secrets.Call(secretsAPI+"Service.SearchItems", 0, attributes).Store(&unlocked, &locked)
		if err != nil || len(unlocked)+len(locked) > 0 {
			break
		}
	}
	switch {
	case err != nil:
		return err
	case len(unlocked) == 0 && len(locked) > 0:
		return errors.New("the keyring is locked; unlock it")
	case len(unlocked) == 0:
		return errNoItem
	}
	var output dbus.Variant
	var session dbus.ObjectPath
	err = secrets.Call(secretsAPI+"Service.OpenSession", 0, "plain", dbus.MakeVariant("")).Store(&output, &session)
	if err != nil {
		return err
	}
	found := bus.Object(secretsName, unlocked[0])
	var value secretValue
	if err := found.Call(secretsAPI+"Item.GetSecret", 0, session).Store(&value); err != nil {
		return err
	}
	return use(found, value)
}

func readKeyring(service, account string) (text []byte, err error) {
	err = withItem(service, account, func(_ dbus.BusObject, value secretValue) error {
		text = value.Value
		return nil
	})
	if errors.Is(err, errNoItem) {
		return nil, nil
	}
	return text, err
}

func writeKeyring(service, account string, text []byte) error {
	return withItem(service, account, func(found dbus.BusObject, value secretValue) error {
		value.Value = text
		return found.Call(secretsAPI+"Item.SetSecret", 0, value).Err
	})
}
