package gateway

// On a company's network, the host may reach the outside only through a parent proxy, which its variables name.

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

type proxySettings struct {
	forPort80, forOtherPorts *parentProxy // nil if no variable names one
	// unlessExempt returns nil for a host in NO_PROXY.
	unlessExempt func(*url.URL) (*url.URL, error)
	// unresolvable holds the names on which the host's resolver timed out, so that each costs only one wait.
	unresolvable targetSet
}

// parentProxy is one proxy. Its URL may hold a password, so messages name its variable instead.
type parentProxy struct {
	variable string
	url      *url.URL // nil if the value is not usable
}

func readProxySettings(getenv func(string) (string, bool)) *proxySettings {
	firstSet := func(names ...string) (name, value string) {
		for _, upper := range names {
			for _, name := range []string{upper, strings.ToLower(upper)} {
				if value, _ := getenv(name); strings.TrimSpace(value) != "" {
					return name, strings.TrimSpace(value)
				}
			}
		}
		return "", ""
	}
	_, exempt := firstSet("NO_PROXY")
	exemptions := httpproxy.Config{HTTPProxy: "proxy", NoProxy: strings.Join(strings.Fields(exempt), ",")}
	return &proxySettings{
		forPort80:     parseParentProxy(firstSet("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")),
		forOtherPorts: parseParentProxy(firstSet("HTTPS_PROXY", "ALL_PROXY")),
		unlessExempt:  exemptions.ProxyFunc(),
	}
}

func parseParentProxy(variable, value string) *parentProxy {
	if value == "" {
		return nil
	}
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	address, err := url.Parse(value)
	if err != nil || address.Hostname() == "" {
		return &parentProxy{variable: variable}
	}
	port := map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}[address.Scheme]
	if port == "" {
		return &parentProxy{variable: variable}
	}
	address.Host = net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), port))
	return &parentProxy{variable, address}
}

// parentProxyFor returns nil for a target that is dialled directly.
func (g *Gateway) parentProxyFor(target policy.Target) *parentProxy {
	if _, isRedirected := g.Policy.Redirect(target); isRedirected || g.IsHostPort(target) {
		return nil
	}
	settings := g.proxies()
	parent := settings.forOtherPorts
	if target.Port == 80 {
		parent = settings.forPort80
	}
	if parent == nil {
		return nil
	}
	if applied, _ := settings.unlessExempt(&url.URL{Scheme: "http", Host: target.String()}); applied == nil {
		return nil
	}
	return parent
}

// privateZones are top-level domains that only private networks use.
var privateZones = []string{
	"localhost", "localdomain", "local", "internal", "intranet", "corp", "home", "lan", "arpa", "svc",
}

// checkAheadOfProxy judges a target's addresses as far as the host can know them. The proxy gets the name, which its
// own rules need, and may then pick any address, so every address must pass.
func (g *Gateway) checkAheadOfProxy(ctx context.Context, target policy.Target, basis Basis) error {
	const lookupTimeout = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	unresolvable := &g.proxies().unresolvable
	if !unresolvable.has(target) {
		found, err := g.resolve(ctx, target)
		if err == nil {
			_, private, err := g.splitPrivate(target, found.addresses, basis)
			if err == nil && len(private) > 0 {
				err = g.blockPrivate(target, private[0])
			}
			return err
		}
		unresolvable.set(target, errors.Is(ctx.Err(), context.DeadlineExceeded))
	}
	// With no address to go by, a name that looks private must be listed as it is; a wildcard is not enough.
	zone := target.Name[strings.LastIndexByte(target.Name, '.')+1:]
	looksPrivate := zone == target.Name || slices.Contains(privateZones, zone)
	if !looksPrivate || g.Policy.AllowsByName(target) || basis == ByDatabaseURL {
		return nil
	}
	hint := "only the proxy can resolve it, and it is not a public name; allow it with --allow " +
		printable.ShellWord(target.Pattern())
	grant := policy.Grant{Key: policy.Allow, Value: target.Pattern(), Warning: target.Name + " is on your own network"}
	return g.blockWithGrant(target.String(), hint, grant)
}

// proxyStatus is the HTTP status with which a proxy declined a request.
type proxyStatus int

func (s proxyStatus) Error() string {
	return fmt.Sprint("it answered ", int(s), " ", http.StatusText(int(s)))
}

// errProxyNotHTTP replaces net/http's error, which would quote the proxy's answer.
var errProxyNotHTTP = errors.New("it gave no answer in HTTP")

func (g *Gateway) dialThroughProxy(ctx context.Context, parent *parentProxy, target policy.Target) (net.Conn, error) {
	conn, err := g.openProxyTunnel(ctx, parent, target)
	status, wasDeclined := errors.AsType[proxyStatus](err)
	switch {
	case err == nil:
		return conn, nil
	case wasDeclined && status == http.StatusProxyAuthRequired:
		err = fmt.Errorf("%w; give it a valid user:password@ there", err)
	case wasDeclined && target.Port == 80:
		return g.relayRequests(parent, target), nil
	}
	err = fmt.Errorf("the proxy in %s did not connect to %s: %w", parent.variable, target, err)
	if !errors.Is(ctx.Err(), context.Canceled) {
		g.Warn(err.Error())
	}
	return nil, err
}

func (g *Gateway) dialProxy(ctx context.Context, parent *parentProxy) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", parent.url.Host)
	if err == nil && parent.url.Scheme == "https" {
		return g.startTLS(ctx, conn, parent.url.Hostname())
	}
	return conn, err
}

func (g *Gateway) openProxyTunnel(ctx context.Context, parent *parentProxy, target policy.Target) (net.Conn, error) {
	if parent.url == nil {
		return nil, errors.New("its value is not a proxy's URL; write http://USER:PASSWORD@HOST:PORT, " +
			"with any odd character of the password %-encoded")
	}
	conn, err := g.dialProxy(ctx, parent)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	if strings.HasPrefix(parent.url.Scheme, "socks") {
		err = requestSOCKSTunnel(conn, parent.url, target)
	} else {
		err = requestHTTPTunnel(conn, parent.url.User, target)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func requestSOCKSTunnel(conn net.Conn, address *url.URL, target policy.Target) error {
	dialer, err := proxy.FromURL(address, fixedDialer{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", target.String())
	}
	return err
}

// fixedDialer hands the SOCKS library a connection that is already made.
type fixedDialer struct{ conn net.Conn }

func (d fixedDialer) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

func requestHTTPTunnel(conn net.Conn, user *url.Userinfo, target policy.Target) error {
	h := head{method: http.MethodConnect, target: target.String(), version: "HTTP/1.1"}
	h.fields = []field{{"Host", target.String()}}
	if user != nil {
		password, _ := user.Password()
		login := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		h.fields = append(h.fields, field{"Proxy-Authorization", "Basic " + login})
	}
	if _, err := conn.Write(appendFields(h.requestLine(), h.fields)); err != nil {
		return err
	}
	// The server's first bytes may follow at once. Reading the answer as one to HEAD leaves them unread.
	reader := wire.NoReadAhead(io.LimitReader(conn, wire.MaxHandshake))
	response, err := http.ReadResponse(reader, &http.Request{Method: http.MethodHead})
	if err != nil {
		return errProxyNotHTTP
	}
	_ = response.Body.Close()
	if response.StatusCode/100 != 2 {
		return proxyStatus(response.StatusCode)
	}
	return nil
}
