package gitprogram

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strconv"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// MaxPayload bounds a commit or a tag.
const MaxPayload = 1 << 20

// The values of gpg.format that need a treatment of their own.
const (
	OpenPGP = "openpgp"
	SSH     = "ssh"
)

// The actions of a Request.
const (
	Sign       = "sign"
	Verify     = "verify"
	DefaultKey = "default-key"
)

// Request follows link.SignMark on a connection to the gateway, as JSON. The client keeps the connection open until
// it has the Answer.
type Request struct {
	Token, Action, Format string
	// Keys has the spellings of the one key that git has asked for. They only choose among the user's own keys.
	Keys               []string
	Payload, Signature []byte
	// FailedInside means that this is a second request, as the sandbox has no such key either.
	FailedInside bool
}

// Answer is what the signing program is to print, and its exit status.
type Answer struct {
	Output, Messages []byte
	Status           int
	// NotOnHost, if it is set, says why the host has done nothing. The sandbox may have a key of its own.
	NotOnHost string
}

func ask(request Request) (answer Answer, err error) {
	address := os.Getenv(link.SignerVariable)
	if address == "" {
		address = "127.0.0.1:" + strconv.Itoa(link.GatewayPort)
	}
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return answer, fmt.Errorf("the supervisor cannot be reached: %w", err)
	}
	defer conn.Close()
	text, _ := json.Marshal(request) // it has only strings and bytes
	if _, err = conn.Write(append([]byte{link.SignMark}, text...)); err == nil {
		err = json.NewDecoder(conn).Decode(&answer)
	}
	if err != nil {
		return answer, fmt.Errorf("the supervisor gave no answer: %w", err)
	}
	return answer, nil
}
