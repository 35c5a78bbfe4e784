package cloud

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/jwt"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// googleTokenHost issues access tokens. The sandbox's requests to it are answered by the gateway, and never sent on.
const googleTokenHost = "oauth2.googleapis.com"

const (
	googleTokenURL = "https://" + googleTokenHost + "/token"
	googleLogin    = "run `gcloud auth application-default login`"
)

// GoogleAccount is a file of application default credentials.
type GoogleAccount struct {
	Type         string `json:"type"`
	Project      string `json:"project_id,omitempty"`
	QuotaProject string `json:"quota_project_id,omitempty"`
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
	RefreshToken string `json:"refresh_token"`
	Email        string `json:"client_email,omitempty"`
	PrivateKey   string `json:"private_key,omitempty"`
	PrivateKeyID string `json:"private_key_id,omitempty"`
	Source       struct {
		URL         string `json:"url"`
		Environment string `json:"environment_id"`
	} `json:"credential_source,omitzero"`
}

// GoogleAccount reads the user's application default credentials.
func (h Host) GoogleAccount() (account GoogleAccount, err error) {
	dir := cmp.Or(h.Getenv("CLOUDSDK_CONFIG"), path.Join(h.Home, ".config/gcloud"))
	name := cmp.Or(h.Getenv("GOOGLE_APPLICATION_CREDENTIALS"), path.Join(dir, "application_default_credentials.json"))
	data, err := h.ReadFile(name)
	if hostfs.IsAbsent(err) {
		return account, fmt.Errorf("%s does not exist, and Cordon asks no metadata service; %s", name, googleLogin)
	}
	if err != nil {
		return account, err
	}
	if json.Unmarshal(data, &account) != nil || account.Type == "" {
		return account, fmt.Errorf("%s is not a file of Google credentials; %s", name, googleLogin)
	}
	if source := account.Source; source.Environment != "" || strings.HasPrefix(source.URL, "http://169.254.") ||
		strings.HasPrefix(source.URL, "http://metadata") {
		return account, fmt.Errorf("%s uses a metadata service, which Cordon does not ask; %s", name, googleLogin)
	}
	return account, nil
}

// Google gives requests the access token of one account.
type Google struct {
	host    Host
	account GoogleAccount
	// placeholder is the sandbox's access token. Its refresh token differs, as each is blocked at the other's host.
	placeholder, refreshToken string
	token                     Renewing[string]
}

// NewGoogle asks for no token yet.
func NewGoogle(host Host, account GoogleAccount) *Google {
	return &Google{host: host, account: account, placeholder: newPlaceholder(), refreshToken: newPlaceholder()}
}

// Check runs gcloud if the account needs it. Other accounts ask for their token at the first request.
func (g *Google) Check() error {
	if g.account.Type == "authorized_user" || g.account.Type == "service_account" {
		return nil
	}
	_, err := g.token.Get(g.askGcloud)
	return err
}

// CredentialsFile returns the sandbox's application default credentials.
func (g *Google) CredentialsFile() string {
	text, _ := json.Marshal(GoogleAccount{
		Type: "authorized_user", Project: g.account.Project, QuotaProject: g.account.QuotaProject,
		ClientID: "cordon", ClientSecret: g.refreshToken, RefreshToken: g.refreshToken,
	})
	return string(text)
}

// Key gives the token to the requests to its hosts. The caller gives it those, and limits it to the model's API.
func (g *Google) Key() config.Key {
	return config.Key{Placeholder: g.placeholder, Admit: g.admit, Send: g.send}
}

// TokenKey answers the sandbox's requests for an access token.
func (g *Google) TokenKey() config.Key {
	key := config.Key{Placeholder: g.refreshToken, Send: g.issuePlaceholder}
	key.Name, key.Hosts = "of your Google account", []string{googleTokenHost}
	return key
}

func (g *Google) issuePlaceholder(r *http.Request, _ http.RoundTripper) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(io.LimitReader(r.Body, 1<<16))
	}
	form, _ := url.ParseQuery(string(body))
	if !isSame(form.Get("refresh_token"), g.refreshToken) {
		return nil, config.Showable{Err: errForeign}
	}
	token := fmt.Sprintf(`{"access_token":%q,"token_type":"Bearer","expires_in":3600}`, g.placeholder)
	return answer(r, http.StatusOK, http.Header{"Content-Type": {"application/json"}}, []byte(token)), nil
}

func (g *Google) admit(r *http.Request) error {
	if !isSame(r.Header.Get("Authorization"), "Bearer "+g.placeholder) {
		return errForeign
	}
	// A parameter such as access_token could name another account, and $httpMethod another operation.
	for name := range r.URL.Query() {
		if name != "alt" && name != "$alt" && name != "beta" {
			return fmt.Errorf("the model's API needs no parameter %q", printable.Short(name, 40))
		}
	}
	return nil
}

func (g *Google) send(r *http.Request, next http.RoundTripper) (*http.Response, error) {
	token, err := g.token.Get(func() (string, time.Time, error) {
		ctx, cancel := detached(r)
		defer cancel()
		return g.mint(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: next, Timeout: time.Minute}))
	})
	if err != nil {
		return nil, config.Showable{Err: err}
	}
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+token)
	response, err := send(r, next, token)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		g.token.Forget()
	}
	return response, err
}

func (g *Google) mint(ctx context.Context) (string, time.Time, error) {
	// The user may have logged in again since the start.
	account, err := g.host.GoogleAccount()
	if err != nil {
		return "", time.Time{}, err
	}
	var source oauth2.TokenSource
	switch account.Type {
	case "authorized_user":
		endpoint := oauth2.Endpoint{TokenURL: googleTokenURL, AuthStyle: oauth2.AuthStyleInParams}
		user := oauth2.Config{ClientID: account.ClientID, ClientSecret: account.ClientSecret, Endpoint: endpoint}
		source = user.TokenSource(ctx, &oauth2.Token{RefreshToken: account.RefreshToken})
	case "service_account":
		service := jwt.Config{
			Email: account.Email, PrivateKey: []byte(account.PrivateKey), PrivateKeyID: account.PrivateKeyID,
			Scopes: []string{"https://www.googleapis.com/auth/cloud-platform"}, TokenURL: googleTokenURL,
		}
		source = service.TokenSource(ctx)
	default:
		return g.askGcloud()
	}
	token, err := source.Token()
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return "", time.Time{}, fmt.Errorf("Google refused your credentials with status %d; %s",
			refusal.Response.StatusCode, googleLogin)
	}
	if err != nil {
		return "", time.Time{}, errors.New("there is no token from " + googleTokenHost +
			"; check the network, and that your Google credentials work outside Cordon")
	}
	return token.AccessToken, token.Expiry, nil
}

// askGcloud serves federated and impersonated accounts.
func (g *Google) askGcloud() (string, time.Time, error) {
	out, err := g.host.Run([]string{"gcloud", "auth", "application-default", "print-access-token"},
		"CLOUDSDK_CORE_CHECK_GCE_METADATA=false", "NO_GCE_CHECK=true")
	if err != nil {
		return "", time.Time{}, fmt.Errorf("cannot get a token for your Google credentials: %w", err)
	}
	return strings.TrimSpace(string(out)), time.Now().Add(15 * time.Minute), nil
}
