package intercept

import (
	"errors"
	"strings"
	"testing"

	"github.com/xdg-go/scram"
)

// newExchange returns an exchange without TLS, and its nonce.
func newExchange(t *testing.T) (*scramExchange, string) {
	exchange, first, err := startSCRAM("hunter2", nil, []string{scramName})
	check(t, err)
	_, nonce, _ := strings.Cut(string(first), "r=")
	return exchange, nonce
}

func TestSCRAMChallenges(t *testing.T) {
	for challenge, isValid := range map[string]bool{
		"r=NONCEx,s=AAAA,i=1": true, "r=NONCEx,s=AAAA,i=0": false, "r=NONCEx,s=AAAA,i=10000001": false,
		"r=NONCEx,i=1,s=AAAA": false, "r=other,s=AAAA,i=1": false, "r=NONCEx,s=!,i=1": false, "": false,
	} {
		exchange, nonce := newExchange(t)
		_, err := exchange.prove(strings.Replace(challenge, "NONCE", nonce, 1))
		if (err == nil) != isValid || errors.Is(err, errSCRAMChallenge) == isValid {
			t.Errorf("%q: got %v", challenge, err)
		}
	}
}

func TestSCRAMMessagesOutOfOrder(t *testing.T) {
	exchange, nonce := newExchange(t)
	challenge := "r=" + nonce + "x,s=AAAA,i=1"
	if exchange.checkServer(challenge) || exchange.checkServer("v=") {
		t.Error("a last message passed before any challenge")
	}
	_, err := exchange.prove(challenge)
	check(t, err)
	if _, err := exchange.prove(challenge); err == nil || exchange.isProven() {
		t.Error("a second challenge passed")
	}
}

func TestPasswordsArePreparedAsPostgreSQLDoes(t *testing.T) {
	for given, stored := range map[string]string{
		"plain": "plain", "\uff41\u00adb\u00a0c\u200bd": "ab c d", "\uff41\U0001f511": "\uff41\U0001f511",
	} {
		account, _ := scram.SHA256.NewClientUnprepped("", stored, "")
		server, _ := scram.SHA256.NewServer(func(string) (scram.StoredCredentials, error) {
			return account.GetStoredCredentialsWithError(scram.KeyFactors{Salt: "salt", Iters: 2})
		})
		theirs := server.NewConversation()
		exchange, first, err := startSCRAM(given, nil, []string{scramName})
		check(t, err)
		challenge, err := theirs.Step(string(first))
		check(t, err)
		proof, err := exchange.prove(challenge)
		check(t, err)
		if final, err := theirs.Step(string(proof)); err != nil || !exchange.checkServer(final) {
			t.Errorf("%q: got %v", given, err)
		}
	}
}
