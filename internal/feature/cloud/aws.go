package cloud

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/smithy-go/aws-http-auth/credentials"
	"github.com/aws/smithy-go/aws-http-auth/sigv4"

	"github.com/cordon/cordon/internal/core/host/config"
)

// modelServices are the only services that a request is signed for.
var modelServices = []string{"bedrock", "bedrock-mantle", "aws-external-anthropic"}

// scopeHeader carries the region and the service from admit to send.
const scopeHeader = "Cordon-Scope"

// AWS signs requests with the keys of one account.
type AWS struct {
	host    Host
	profile string
	regions []string
	// command, if it is set, prints the keys.
	command []string
	// ID and Secret are the sandbox's keys, which AWS does not know.
	ID, Secret string
	keys       Renewing[credentials.Credentials]
}

// NewAWS reads nothing yet. profile and command may be empty.
func NewAWS(host Host, profile string, regions, command []string) *AWS {
	const idLength = 14
	return &AWS{
		host: host, profile: profile, regions: regions, command: command,
		ID: "CORDON" + rand.Text()[:idLength], Secret: newPlaceholder(),
	}
}

// Check reports whether the account has keys.
func (a *AWS) Check() error {
	_, err := a.currentKeys()
	return err
}

func (a *AWS) currentKeys() (credentials.Credentials, error) {
	return a.keys.Get(func() (keys credentials.Credentials, _ time.Time, err error) {
		if a.command != nil {
			keys, err = a.host.printedAWSKeys(a.command)
		} else {
			keys, err = a.host.awsKeys(a.profile)
		}
		return keys, keys.Expires, err
	})
}

// CredentialsFile returns the sandbox's file of keys, in which the agent's profile has the placeholders too.
func (a *AWS) CredentialsFile() string {
	var text strings.Builder
	for _, profile := range slices.Compact([]string{"default", a.profile, a.host.Getenv("AWS_PROFILE")}) {
		if profile != "" && !strings.Contains(text.String(), "["+profile+"]") {
			fmt.Fprintf(&text, "[%s]\naws_access_key_id = %s\naws_secret_access_key = %s\n", profile, a.ID, a.Secret)
		}
	}
	return text.String()
}

// Key signs the requests to its hosts. The caller gives it those, and limits it to the model's API.
func (a *AWS) Key() config.Key {
	return config.Key{Placeholder: a.Secret, Admit: a.admit, Send: a.send}
}

// admit puts the placeholder in place of the client's signature, which proves nothing that the key's ID does not.
func (a *AWS) admit(r *http.Request) error {
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "AWS4-HMAC-SHA256 Credential=")
	scope := strings.SplitN(credential, "/", 5) // ID, date, region, service
	if len(scope) < 5 || !isSame(scope[0], a.ID) {
		return errForeign
	}
	for name := range r.URL.Query() {
		if strings.HasPrefix(strings.ToLower(name), "x-amz-") {
			return errForeign
		}
	}
	if !slices.Contains(a.regions, scope[2]) || !slices.Contains(modelServices, scope[3]) {
		return errors.New("your AWS keys sign only for the model's service, in " + strings.Join(a.regions, " and "))
	}
	for name := range r.Header {
		// X-Amz-Target, for one, can choose another operation than the path does.
		if strings.HasPrefix(name, "X-Amz-") || name == "X-Api-Key" {
			delete(r.Header, name)
		}
	}
	r.Header.Set("Authorization", "Bearer "+a.Secret)
	r.Header.Set(scopeHeader, scope[2]+"/"+scope[3])
	return nil
}

func (a *AWS) send(r *http.Request, next http.RoundTripper) (*http.Response, error) {
	const largest = 64 << 20
	keys, err := a.currentKeys()
	if err != nil {
		return nil, config.Showable{Err: err}
	}
	var body []byte
	if r.Body != nil {
		if body, err = io.ReadAll(io.LimitReader(r.Body, largest+1)); err != nil {
			return nil, err
		}
	}
	if len(body) > largest {
		return nil, config.Showable{Err: errors.New("it is over 64 MiB, which is the most that the gateway signs")}
	}
	r = r.Clone(r.Context())
	r.Body, r.ContentLength, r.TransferEncoding = http.NoBody, int64(len(body)), nil
	if len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	region, service, _ := strings.Cut(r.Header.Get(scopeHeader), "/")
	r.Header.Del(scopeHeader)
	digest := sha256.Sum256(body)
	err = sigv4.New().SignRequest(&sigv4.SignRequestInput{
		Request: r, PayloadHash: digest[:], Credentials: keys, Service: service, Region: region,
	})
	if err != nil {
		return nil, err
	}
	response, err := send(r, next, keys.SessionToken, keys.AccessKeyID, keys.SecretAccessKey)
	if err == nil && response.StatusCode == http.StatusForbidden {
		a.keys.Forget() // the user may have logged in again since
	}
	return response, err
}
