package login

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
)

// renewal is the outcome of a refresh.
type renewal struct {
	// spent is the refresh token that was sent.
	spent   string
	changes []change
}

func (r *renewal) applyTo(fields object) object {
	copied, _ := parse(encode(fields))
	for _, c := range r.changes {
		put(copied, c.steps, c.value)
	}
	return copied
}

// expiry returns when the token ends, by the login's own field or else the token's claim.
func (k *Kind) expiry(fields object) (end time.Time, isKnown bool) {
	if count, err := strconv.ParseFloat(textOf(fields, k.Expires), 64); err == nil {
		return time.UnixMilli(int64(count) * k.unit(fields).Milliseconds()), true
	}
	_, claims := splitJWT(textOf(fields, k.Token))
	seconds, err := strconv.ParseFloat(textOf(claims, "exp"), 64)
	return time.Unix(int64(seconds), 0), err == nil
}

// unit is that of the login's expiry. As milliseconds, a count in this range would be a date before 1974.
func (k *Kind) unit(fields object) time.Duration {
	if count, _ := strconv.ParseFloat(textOf(fields, k.Expires), 64); count >= 1e9 && count < 1e11 {
		return time.Second
	}
	return time.Millisecond
}

func (k *Kind) spellTime(fields object, when time.Time) json.Number {
	return json.Number(strconv.FormatInt(when.UnixMilli()/k.unit(fields).Milliseconds(), 10))
}

// refresh trades the refresh token for new tokens. The end of a run does not cancel it, as the answer would be lost.
func (l *Login) refresh(client Client, fields object, asked map[string]string) (*renewal, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	k := l.Kind
	address, err := k.tokenURL(ctx, client, fields)
	if err != nil {
		return nil, err
	}
	spent := textOf(fields, k.RefreshToken)
	values := map[string]string{"grant_type": "refresh_token", "refresh_token": spent}
	for name, template := range k.Refresh.Fields {
		if value := fillFrom(template, fields); value != "" {
			values[name] = value
		}
	}
	if k.isRenewedByAgent() {
		maps.Copy(values, asked)
	}
	request, err := k.newRequest(ctx, address, values)
	if err != nil {
		return nil, err
	}
	status, answer, err := send(client, request)
	if err != nil {
		return nil, err
	}
	if status != http.StatusOK || cmp.Or(textOf(answer, "access_token"), textOf(answer, "token")) == "" {
		return nil, refreshError(request.URL.Host, status, answer)
	}
	return &renewal{spent, k.changesBy(answer, fields)}, nil
}

func (k *Kind) newRequest(ctx context.Context, address string, values map[string]string) (*http.Request, error) {
	method, header := http.MethodPost, http.Header{}
	var body []byte
	switch k.Refresh.Format {
	case asBearer:
		method = http.MethodGet
		for name, value := range k.Refresh.Fields {
			header.Set(name, value)
		}
		header.Set("Authorization", "Bearer "+values["refresh_token"])
	case asJSON:
		body = encode(values)
		header.Set("Content-Type", "application/json")
	default:
		form := url.Values{}
		for name, value := range values {
			form.Set(name, value)
		}
		body = []byte(form.Encode())
		header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err == nil {
		request.Header = header
	}
	return request, err
}

// send returns a nil answer if that is not JSON.
func send(client Client, request *http.Request) (status int, answer object, err error) {
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", cmp.Or(request.Header.Get("User-Agent"), "cordon"))
	response, err := client.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	answer, _ = parse(text)
	return response.StatusCode, answer, nil
}

// errorCode is all of an answer that is quoted, as the rest could repeat a token.
var errorCode = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(invalid|unauthorized|unsupported|refresh_token)_[a-z_]{1,20}$`)
})

func refreshError(host string, status int, answer object) error {
	said := fmt.Sprintf("%s answered %d", host, status)
	code := cmp.Or(textOf(answer, "error"), textOf(answer, "error.code"))
	if errorCode().MatchString(code) {
		said += ", " + code
	}
	if code == "invalid_grant" || strings.HasPrefix(code, "refresh_token_") ||
		(status == http.StatusUnauthorized && code != "invalid_client") {
		return fmt.Errorf("%w, as %s", config.ErrLoggedOut, said)
	}
	return errors.New(said)
}

// changesBy returns what a token endpoint's answer changes in a login.
func (k *Kind) changesBy(answer, fields object) (changes []change) {
	set := func(name string, value any) {
		if name != "" && value != "" {
			changes = append(changes, change{splitPath(name), value})
		}
	}
	token := cmp.Or(textOf(answer, "access_token"), textOf(answer, "token"))
	set(k.Token, token)
	set(k.RefreshToken, textOf(answer, "refresh_token"))
	set(k.IDToken, textOf(answer, "id_token"))
	set(k.Renewed, time.Now().UTC().Format(time.RFC3339Nano))
	end := time.Now().Add(time.Hour)
	if seconds, err := strconv.ParseFloat(textOf(answer, "expires_in"), 64); err == nil {
		end = time.Now().Add(time.Duration(seconds) * time.Second)
	} else if seconds, err := strconv.ParseFloat(textOf(answer, "expires_at"), 64); err == nil {
		end = time.Unix(int64(seconds), 0)
	}
	set(k.Expires, k.spellTime(fields, end))
	if seconds, err := strconv.ParseFloat(textOf(answer, "refresh_token_expires_in"), 64); err == nil {
		set(k.Refresh.Expires, k.spellTime(fields, time.Now().Add(time.Duration(seconds)*time.Second)))
	}
	return changes
}

// tokenURL returns refresh.url, or else what the issuer's metadata says (RFC 8414, and OpenID Connect Discovery).
func (k *Kind) tokenURL(ctx context.Context, client Client, fields object) (string, error) {
	if address := fillFrom(k.Refresh.URL, fields); strings.HasPrefix(address, "https://") {
		return address, nil
	}
	issuer, err := url.Parse(fillFrom(k.Refresh.Issuer, fields))
	if err != nil || issuer.Scheme != "https" {
		return "", errors.New("it names no https:// server that can renew it")
	}
	// An MCP server may leave logins to another (RFC 9728).
	if issuer.String() == textOf(fields, k.Server) {
		if issuer, err = issuerFor(ctx, client, issuer); err != nil {
			return "", err
		}
	}
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	tenant := strings.TrimSuffix(issuer.EscapedPath(), "/")
	for _, name := range []string{oauth + tenant, openID + tenant, tenant + openID, oauth} {
		metadata, err := getMetadata(ctx, client, "https://"+issuer.Host+name)
		if err != nil {
			return "", err
		}
		if address := textOf(metadata, "token_endpoint"); strings.HasPrefix(address, "https://") {
			return address, nil
		}
	}
	return "", fmt.Errorf("%s does not say where to renew it", issuer.Host)
}

// issuerFor returns the server itself if it names no other.
func issuerFor(ctx context.Context, client Client, server *url.URL) (*url.URL, error) {
	for _, name := range []string{strings.TrimSuffix(server.EscapedPath(), "/"), ""} {
		metadata, err := getMetadata(ctx, client, "https://"+server.Host+"/.well-known/oauth-protected-resource"+name)
		if err != nil {
			return nil, err
		}
		if named := strings.Fields(textOf(metadata, "authorization_servers")); len(named) > 0 {
			return url.Parse(named[0])
		}
	}
	return server, nil
}

// getMetadata returns nil if the server has none at that address.
func getMetadata(ctx context.Context, client Client, address string) (object, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	status, metadata, err := send(client, request)
	if status != http.StatusOK {
		return nil, err
	}
	return metadata, nil
}

// Answer serves the agent's own request for a refresh, which has these fields. It renews the real token only if that is
// due, and returns the JSON of placeholders.
func (l *Login) Answer(client Client, request map[string]string) ([]byte, error) {
	asked := map[string]string{}
	for _, name := range []string{"client_id", "client_secret"} {
		if request[name] != "" {
			asked[name] = request[name]
		}
	}
	l.mu.Lock()
	rejected := l.rejected
	l.mu.Unlock()
	fields, err := l.current(client, rejected, asked)
	if err != nil {
		return nil, err
	}
	k, shown := l.Kind, l.shown(fields)
	end, isKnown := k.expiry(shown)
	if !isKnown {
		end = never
	}
	answer := object{
		"token_type": "Bearer", "expires_in": max(1, int64(time.Until(end).Seconds())), "expires_at": end.Unix(),
	}
	for name, value := range map[string]string{
		"access_token": textOf(shown, k.Token), "token": textOf(shown, k.Token),
		"refresh_token": textOf(shown, k.RefreshToken), "id_token": textOf(shown, k.IDToken),
		"scope": fillFrom(k.Refresh.Fields["scope"], shown),
	} {
		if value != "" {
			answer[name] = value
		}
	}
	return encode(answer), nil
}
