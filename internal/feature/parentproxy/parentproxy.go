// Package parentproxy carries the gateway's connections through a company's proxy, which the host's variables name.
// It judges nothing: the gateway has done that before it calls Dial. Start with New.
package parentproxy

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
	"strings"
	"sync"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// dialer implements gateway.ParentProxy.
type dialer struct {
	gateway *gateway.Gateway
	// settings reads the variables at the first connection, to keep that work out of start-up.
	settings func() *proxySettings
}

// New is the value for gateway.Options.NewParentProxy.
func New(g *gateway.Gateway) gateway.ParentProxy {
	return &dialer{g, sync.OnceValue(func() *proxySettings { return readProxySettings(g.Getenv) })}
}

type proxySettings struct {
	forPort80, forOtherPorts *parentProxy // nil if no variable names one
	// unlessExempt returns nil for a host in NO_PROXY.
	unlessExempt func(*url.URL) (*url.URL, error)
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

// Covers implements gateway.ParentProxy.
func (d *dialer) Covers(target policy.Target) bool { return d.proxyFor(target) != nil }

// proxyFor returns nil for a target that is dialled directly.
func (d *dialer) proxyFor(target policy.Target) *parentProxy {
	settings := d.settings()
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

// proxyStatus is the HTTP status with which a proxy declined a request.
type proxyStatus int

func (s proxyStatus) Error() string {
	return fmt.Sprint("it answered ", int(s), " ", http.StatusText(int(s)))
}

// errProxyNotHTTP replaces net/http's error, which would quote the proxy's answer.
var errProxyNotHTTP = errors.New("it gave no answer in HTTP")

// Dial implements gateway.ParentProxy.
func (d *dialer) Dial(ctx context.Context, target policy.Target) (net.Conn, error) {
	parent := d.proxyFor(target)
	conn, err := d.openProxyTunnel(ctx, parent, target)
	status, wasDeclined := errors.AsType[proxyStatus](err)
	switch {
	case err == nil:
		return conn, nil
	case wasDeclined && status == http.StatusProxyAuthRequired:
		err = fmt.Errorf("%w; give it a valid user:password@ there", err)
	case wasDeclined && target.Port == 80:
		return d.relayRequests(parent, target), nil
	}
	err = fmt.Errorf("the proxy in %s did not connect to %s: %w", parent.variable, target, err)
	if !errors.Is(ctx.Err(), context.Canceled) {
		d.gateway.Warn(err.Error())
	}
	return nil, err
}

func (d *dialer) dialProxy(ctx context.Context, parent *parentProxy) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", parent.url.Host)
	if err == nil && parent.url.Scheme == "https" {
		return d.gateway.StartTLS(ctx, conn, parent.url.Hostname())
	}
	return conn, err
}

func (d *dialer) openProxyTunnel(ctx context.Context, parent *parentProxy, target policy.Target) (net.Conn, error) {
	if parent.url == nil {
		return nil, errors.New("its value is not a proxy's URL; write http://USER:PASSWORD@HOST:PORT, " +
			"with any odd character of the password %-encoded")
	}
	conn, err := d.dialProxy(ctx, parent)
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
	socks, err := proxy.FromURL(address, fixedDialer{conn})
	if err == nil {
		_, err = socks.Dial("tcp", target.String())
	}
	return err
}

// fixedDialer hands the SOCKS library a connection that is already made.
type fixedDialer struct{ conn net.Conn }

func (d fixedDialer) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

func requestHTTPTunnel(conn net.Conn, user *url.Userinfo, target policy.Target) error {
	head := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", target)
	if user != nil {
		password, _ := user.Password()
		login := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		head += "Proxy-Authorization: Basic " + login + "\r\n"
	}
	if _, err := io.WriteString(conn, head+"\r\n"); err != nil {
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
