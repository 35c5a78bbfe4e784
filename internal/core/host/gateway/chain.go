package gateway

import (
	"bufio"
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

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// chain is the company's proxy, as the host's variables give it.
type chain struct {
	secure, plain *parent
	// applies returns nil for a host in NO_PROXY.
	applies func(*url.URL) (*url.URL, error)
	// unresolvable holds the names that the host's resolver was silent on.
	unresolvable targetSet
}

// parent is one proxy. Its URL may hold a password, so messages name its variable.
type parent struct {
	variable string
	url      *url.URL // nil if the value is not usable
}

func newChain(getenv func(string) (string, bool)) *chain {
	first := func(names ...string) (name, value string) {
		for _, name := range names {
			for _, name := range []string{name, strings.ToLower(name)} {
				if value, _ := getenv(name); strings.TrimSpace(value) != "" {
					return name, strings.TrimSpace(value)
				}
			}
		}
		return "", ""
	}
	_, exempt := first("NO_PROXY")
	return &chain{
		secure:  newParent(first("HTTPS_PROXY", "ALL_PROXY")),
		plain:   newParent(first("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")),
		applies: (&httpproxy.Config{HTTPProxy: "proxy", NoProxy: strings.Join(strings.Fields(exempt), ",")}).ProxyFunc(),
	}
}

func newParent(variable, value string) *parent {
	if value == "" {
		return nil
	} else if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	address, err := url.Parse(value)
	if err != nil || address.Hostname() == "" {
		return &parent{variable: variable}
	}
	port := map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}[address.Scheme]
	if port == "" {
		return &parent{variable: variable}
	}
	address.Host = net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), port))
	return &parent{variable, address}
}

// proxyFor returns nil for a target that is dialled directly.
func (c *chain) proxyFor(target policy.Target) *parent {
	via := c.secure
	if target.Port == 80 {
		via = c.plain
	}
	if via != nil {
		if applied, _ := c.applies(&url.URL{Scheme: "http", Host: target.String()}); applied == nil {
			return nil
		}
	}
	return via
}

func (g *Gateway) dialThrough(ctx context.Context, via *parent, target policy.Target) (net.Conn, error) {
	if err := g.checkAhead(ctx, target); err != nil {
		return nil, err
	}
	conn, err := g.askParent(ctx, via, target)
	status, isAnswer := errors.AsType[proxyStatus](err)
	switch {
	case err == nil:
		return conn, nil
	case isAnswer && status != http.StatusProxyAuthRequired && target.Port == 80:
		return g.relayRequests(via, target), nil
	case isAnswer && status == http.StatusProxyAuthRequired:
		err = fmt.Errorf("%w; give it a valid user:password@ there", err)
	}
	err = fmt.Errorf("the proxy in %s did not connect to %s: %w", via.variable, target, err)
	if !errors.Is(ctx.Err(), context.Canceled) {
		g.Warn(err.Error())
	}
	return nil, err
}

// checkAhead judges a target's addresses as far as the host can know them. The
// proxy may pick any, so each must pass. It gets the name, which its own rules need.
func (g *Gateway) checkAhead(ctx context.Context, target policy.Target) error {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if unresolvable := &g.chain().unresolvable; !unresolvable.has(target) {
		found, err := g.resolve(ctx, target)
		if err == nil {
			_, others, err := g.sort(ctx, target, found)
			if err == nil && len(others) > 0 {
				err = g.refusePrivate(target, others[0])
			}
			return err
		}
		unresolvable.set(target, errors.Is(ctx.Err(), context.DeadlineExceeded))
	}
	zone := target.Name[strings.LastIndexByte(target.Name, '.')+1:]
	if (zone == target.Name || slices.Contains(innerZones, zone)) && !g.Policy.Names(target) && ctx.Value(databaseKey{}) == nil {
		return g.refuse(target.String(), "only the proxy can resolve it, and it is not a public name; allow it with --allow "+printable.ShellWord(target.Pattern()),
			policy.Grant{Key: policy.Allow, Value: target.Pattern(), Warning: target.Name + " is on your own network"})
	}
	return nil
}

var innerZones = []string{"localhost", "localdomain", "local", "internal", "intranet", "corp", "home", "lan", "arpa", "svc"}

// proxyStatus is a proxy's answer to a CONNECT that it did not serve.
type proxyStatus int

func (s proxyStatus) Error() string {
	return fmt.Sprint("it answered ", int(s), " ", http.StatusText(int(s)))
}

func (g *Gateway) dialParent(ctx context.Context, via *parent) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", via.url.Host)
	if err == nil && via.url.Scheme == "https" {
		return g.secure(ctx, conn, via.url.Hostname())
	}
	return conn, err
}

func (g *Gateway) askParent(ctx context.Context, via *parent, target policy.Target) (net.Conn, error) {
	if via.url == nil {
		return nil, errors.New("its value is not a proxy's URL; write http://USER:PASSWORD@HOST:PORT, with any odd character of the password %-encoded")
	}
	conn, err := g.dialParent(ctx, via)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if strings.HasPrefix(via.url.Scheme, "socks") {
		var dialer proxy.Dialer
		if dialer, err = proxy.FromURL(via.url, dialled{conn}); err == nil {
			_, err = dialer.Dial("tcp", target.String())
		}
	} else {
		err = requestTunnel(conn, via.url.User, target)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// dialled gives a library a connection that is already made.
type dialled struct{ net.Conn }

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.Conn, nil }

func requestTunnel(conn net.Conn, user *url.Userinfo, target policy.Target) error {
	h := head{method: http.MethodConnect, target: target.String(), version: "HTTP/1.1", fields: []field{{"Host", target.String()}}}
	if password, _ := user.Password(); user != nil {
		h.fields = append(h.fields, field{"Proxy-Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))})
	}
	if _, err := conn.Write(appendFields(h.firstLine(), h.fields)); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(byteWise{io.LimitReader(conn, maxHandshake)}), &http.Request{Method: http.MethodHead})
	if err != nil {
		return errors.New("it gave no answer in HTTP") // the error would quote what it gave
	}
	if _ = response.Body.Close(); response.StatusCode/100 != 2 {
		return proxyStatus(response.StatusCode)
	}
	return nil
}

// byteWise keeps a buffered reader from taking what the server sends after the proxy's answer.
type byteWise struct{ io.Reader }

func (b byteWise) Read(buffer []byte) (int, error) {
	return b.Reader.Read(buffer[:min(len(buffer), 1)])
}
