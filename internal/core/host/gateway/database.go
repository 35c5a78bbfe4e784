package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Database is a server that the gateway logs in to.
type Database struct {
	Target          policy.Target
	spelledPassword string
	url             *url.URL
	isRedis         bool
	// mode is an sslmode of libpq's.
	mode         string
	roots        *x509.CertPool
	certificates []tls.Certificate
}

var sslModes = []string{"disable", "allow", "prefer", "require", "verify-ca", "verify-full"}

// ParseDatabase returns nil for a value that is no database's URL. Its errors quote no part of that.
func ParseDatabase(value string) (d *Database, password string, err error) {
	scheme, _, _ := strings.Cut(value, "://")
	// SQLAlchemy names a driver after a plus.
	kind, _, _ := strings.Cut(strings.ToLower(scheme), "+")
	port := map[string]uint16{"postgres": 5432, "postgresql": 5432, "redis": 6379, "rediss": 6379}[kind]
	if port == 0 || scheme == value {
		return nil, "", nil
	}
	d = &Database{isRedis: port == 6379}
	if d.url, err = url.Parse(value); err == nil {
		d.Target, err = policy.ParseAuthority(d.url.Host, port)
	}
	if err != nil || d.url.Fragment != "" || strings.Contains(d.url.EscapedPath()+strings.Split(d.url.RawQuery, "=")[0], "@") || d.url.Query().Has("host") {
		return nil, "", errors.New("write its URL as SCHEME://USER:PASSWORD@HOST:PORT/NAME, with one host, and any odd character of the password %-encoded")
	}
	query := d.url.Query()
	for _, name := range []string{"port", "hostaddr", "sslcrl", "sslcrldir", "ssl_min_protocol_version", "sslpassword"} {
		if query.Has(name) {
			return nil, "", fmt.Errorf("the gateway cannot honour %s in its URL; remove that", name)
		}
	}
	if login, _, found := strings.Cut(value[len(scheme+"://"):], "@"); found {
		_, d.spelledPassword, _ = strings.Cut(login, ":")
	}
	password, hasPassword := d.url.User.Password()
	if user := d.url.User.Username(); d.isRedis && !hasPassword && user != "" {
		password, d.url.User = user, nil // as redis-cli reads it
	}
	if !d.isRedis && d.user() == "" {
		return nil, "", errors.New("its URL names no user")
	}
	return d, cmp.Or(password, query.Get("password")), d.readTLS(kind, query)
}

// SpelledPassword is the password as the URL has it. It is "" for a nil d.
func (d *Database) SpelledPassword() string {
	if d == nil {
		return ""
	}
	return d.spelledPassword
}

func (d *Database) user() string { return cmp.Or(d.url.User.Username(), d.url.Query().Get("user")) }

func (d *Database) readTLS(kind string, query url.Values) error {
	const largest = 16 << 20
	d.mode = cmp.Or(query.Get("sslmode"), map[string]string{"redis": "disable", "rediss": "verify-full"}[kind],
		map[string]string{"true": "verify-full", "1": "verify-full", "require": "require"}[query.Get("ssl")])
	switch file := query.Get("sslrootcert"); {
	case file == "system":
		d.mode = "verify-full" // any other would take a certificate for any name
	case file != "":
		data, err := hostfs.ReadFile(file, largest)
		if d.roots = x509.NewCertPool(); err != nil || !d.roots.AppendCertsFromPEM(data) {
			return errors.New("its sslrootcert is not a readable file of certificates")
		} else if d.mode == "require" {
			d.mode = "verify-ca" // as libpq has it
		}
	}
	if query.Has("sslcert") {
		certificate, _ := hostfs.ReadFile(query.Get("sslcert"), largest)
		key, _ := hostfs.ReadFile(query.Get("sslkey"), largest)
		pair, err := tls.X509KeyPair(certificate, key)
		if d.certificates = []tls.Certificate{pair}; err != nil {
			return errors.New("its sslcert and sslkey are not a readable pair, with no passphrase")
		}
	}
	if d.mode = cmp.Or(d.mode, "prefer"); !slices.Contains(sslModes, d.mode) {
		return errors.New("its sslmode is not one of " + strings.Join(sslModes, ", "))
	}
	return nil
}

// LocalURL is what the command gets. TLS is the gateway's business, so none is asked for.
func (d *Database) LocalURL(port uint16, placeholder string) string {
	local, query := *d.url, d.url.Query()
	for name := range query {
		if strings.HasPrefix(name, "ssl") || slices.Contains([]string{"user", "password", "passfile", "channel_binding", "require_auth"}, name) {
			query.Del(name)
		}
	}
	if d.isRedis {
		local.Scheme = "redis"
		// Some clients would send an empty name.
		local.User = url.UserPassword(cmp.Or(d.user(), "default"), placeholder)
	} else if local.User = url.UserPassword(d.user(), placeholder); d.url.Query().Has("sslmode") {
		query.Set("sslmode", "disable")
	}
	local.Host, local.RawQuery = "127.0.0.1:"+strconv.Itoa(int(port)), strings.ReplaceAll(query.Encode(), "+", "%20")
	return local.String()
}

// login makes a connection that is ready for the client's commands.
type login func(ctx context.Context, conn net.Conn) (net.Conn, error)

func (s *session) serveDatabase(c *Credential) error {
	if s.startClock(); c.Database.isRedis {
		return s.serveRedis(c)
	}
	return s.servePostgres(c)
}

// connectDatabase needs no grant but the credential. startReturn must follow.
func (s *session) connectDatabase(c *Credential, logIn login) error {
	s.stopClock()
	target := c.Database.Target
	entry := allowedNow(target)
	ctx, cancel := context.WithTimeout(context.WithValue(s.running, databaseKey{}, true), dialTimeout)
	defer cancel()
	var conn, ready net.Conn
	err := s.checkDatabase(target)
	if err == nil {
		conn, err = s.dial(ctx, target)
	}
	if err == nil {
		stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
		ready, err = logIn(ctx, conn)
		if stop(); err != nil {
			_ = conn.Close()
		}
	}
	if err != nil {
		s.noteFailure(entry, err)
		return err
	}
	s.attach(ready, entry)
	s.tunnel.target = target
	return nil
}

// databaseKey marks the dial of a server that a credential names, which may be on the user's own machine or network.
type databaseKey struct{}

func (g *Gateway) checkDatabase(target policy.Target) error {
	if _, denied := g.Policy.Denies(target); denied {
		hint, grant := g.howToReach(target)
		return g.refuse(target.String(), hint, grant)
	} else if g.Policy.On(policy.Offline) {
		return g.refuse(target.String(), "the run is offline; drop "+g.Policy.Origin(policy.Offline), policy.Grant{})
	}
	return nil
}

// secureDatabase verifies as much as the URL asks.
func (g *Gateway) secureDatabase(ctx context.Context, conn net.Conn, d *Database) (*tls.Conn, error) {
	config := &tls.Config{ServerName: d.Target.Name, RootCAs: cmp.Or(d.roots, g.Roots), Certificates: d.certificates}
	// The system's roots vouch for names, so with those the name must be checked.
	config.InsecureSkipVerify = d.mode != "verify-full" && (d.mode != "verify-ca" || d.roots != nil)
	if d.mode == "verify-ca" && d.roots != nil {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}
	}
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS with %s failed (%w); if you trust its issuer, pass that with --ca-file", d.Target, err)
	}
	return secured, nil
}

// refuseLogin is for a client that does not have the placeholder.
func (s *session) refuseLogin(c *Credential) error {
	refusal := &Refusal{Category: "secret", What: "a login to " + c.Name + " with another user or password", Hint: "use the URL in $" + c.Env[0]}
	s.Blocked(refusal)
	return refusal
}
