package intercept

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Database is a server that the interceptor logs in to, as a credential's URL describes it.
type Database struct {
	Target          policy.Target
	url             *url.URL
	spelledPassword string
	isRedis         bool
	sslMode         sslMode
	roots           *x509.CertPool
	certificates    []tls.Certificate
}

// sslMode is a value of libpq's sslmode. It is used for Redis too.
type sslMode string

const (
	sslDisable    sslMode = "disable"
	sslAllow      sslMode = "allow"
	sslPrefer     sslMode = "prefer"
	sslRequire    sslMode = "require"
	sslVerifyCA   sslMode = "verify-ca"
	sslVerifyFull sslMode = "verify-full"
)

// isOptional is true for the modes that work both with and without TLS.
func (m sslMode) isOptional() bool { return m == sslAllow || m == sslPrefer }

const postgresPort, redisPort = 5432, 6379

var (
	unsupportedParameters = []string{
		"port", "hostaddr", "sslcrl", "sslcrldir", "ssl_min_protocol_version", "sslpassword",
	}
	// loginParameters concern the real login, and are left out of the command's URL.
	loginParameters = []string{"user", "password", "passfile", "channel_binding", "require_auth"}
)

// ParseDatabase returns nil for a value that is not a database's URL. Its errors quote no part of the value.
func ParseDatabase(value string) (d *Database, password string, err error) {
	if d, password, err = parseDatabaseURL(value); d != nil {
		err = d.readTLSSettings()
	}
	return d, password, err
}

// DatabaseLogin returns whom a hostile URL logs in as, and where. It opens no file.
func DatabaseLogin(value string) (user string, server policy.Target, err error) {
	d, _, err := parseDatabaseURL(value)
	switch {
	case err != nil:
		return "", server, err
	case d == nil:
		return "", server, errors.New("its value is not a postgres://, redis:// or rediss:// URL")
	case d.url.Query().Has("sslcert"):
		return "", server, errors.New("a URL in the workspace may not choose a client's certificate; " +
			"define the credential in your own config")
	}
	return d.user(), d.Target, nil
}

func parseDatabaseURL(value string) (d *Database, password string, err error) {
	scheme, rest, isURL := strings.Cut(value, "://")
	// SQLAlchemy names a driver after a plus.
	kind, _, _ := strings.Cut(strings.ToLower(scheme), "+")
	ports := map[string]uint16{
		"postgres": postgresPort, "postgresql": postgresPort, "redis": redisPort, "rediss": redisPort,
	}
	if ports[kind] == 0 || !isURL {
		return nil, "", nil
	}
	d = &Database{isRedis: ports[kind] == redisPort}
	if d.url, err = url.Parse(value); err == nil {
		d.Target, err = policy.ParseAuthority(d.url.Host, ports[kind])
	}
	if err != nil || hasStrayPassword(d.url) || d.url.Query().Has("host") {
		return nil, "", errors.New("write its URL as SCHEME://USER:PASSWORD@HOST:PORT/NAME, with one host, " +
			"and any odd character of the password %-encoded")
	}
	query := d.url.Query()
	for _, name := range unsupportedParameters {
		if query.Has(name) {
			return nil, "", fmt.Errorf("the gateway cannot honour %s in its URL; remove that", name)
		}
	}
	if login, _, found := strings.Cut(rest, "@"); found {
		_, d.spelledPassword, _ = strings.Cut(login, ":")
	}
	password, hasPassword := d.url.User.Password()
	if user := d.url.User.Username(); d.isRedis && !hasPassword && user != "" {
		// redis-cli takes a lone name for the password.
		password = user
		d.url.User = nil
	}
	if !d.isRedis && d.user() == "" {
		return nil, "", errors.New("its URL names no user")
	}
	return d, cmp.Or(password, query.Get("password")), nil
}

// hasStrayPassword is true if an unescaped /, ? or # may have moved part of the password to where the command sees it.
func hasStrayPassword(address *url.URL) bool {
	firstParameter, _, _ := strings.Cut(address.RawQuery, "=")
	return address.Fragment != "" || strings.Contains(address.EscapedPath()+firstParameter, "@")
}

// SpelledPassword is the password as the URL has it, with its escapes. It is "" for a nil d.
func (d *Database) SpelledPassword() string {
	if d == nil {
		return ""
	}
	return d.spelledPassword
}

func (d *Database) user() string { return cmp.Or(d.url.User.Username(), d.url.Query().Get("user")) }

func (d *Database) readTLSSettings() error {
	const maxFileSize = 16 << 20
	kind, _, _ := strings.Cut(d.url.Scheme, "+")
	query := d.url.Query()
	d.sslMode = cmp.Or(
		sslMode(query.Get("sslmode")),
		map[string]sslMode{"redis": sslDisable, "rediss": sslVerifyFull}[kind],
		map[string]sslMode{"true": sslVerifyFull, "1": sslVerifyFull, "require": sslRequire}[query.Get("ssl")],
		sslPrefer,
	)
	switch file := query.Get("sslrootcert"); file {
	case "":
	case "system":
		d.sslMode = sslVerifyFull // any weaker mode would accept a public certificate for any name
	default:
		data, err := hostfs.ReadFile(file, maxFileSize)
		d.roots = x509.NewCertPool()
		if err != nil || !d.roots.AppendCertsFromPEM(data) {
			return errors.New("its sslrootcert is not a readable file of certificates")
		}
		if d.sslMode == sslRequire {
			d.sslMode = sslVerifyCA // as libpq does
		}
	}
	if query.Has("sslcert") {
		certificate, _ := hostfs.ReadFile(query.Get("sslcert"), maxFileSize)
		key, _ := hostfs.ReadFile(query.Get("sslkey"), maxFileSize)
		pair, err := tls.X509KeyPair(certificate, key)
		if err != nil {
			return errors.New("its sslcert and sslkey are not a readable pair, with no passphrase")
		}
		d.certificates = []tls.Certificate{pair}
	}
	switch d.sslMode {
	case sslDisable, sslAllow, sslPrefer, sslRequire, sslVerifyCA, sslVerifyFull:
		return nil
	}
	return errors.New("its sslmode is not one of disable, allow, prefer, require, verify-ca, verify-full")
}

// LocalURL is the URL that the command gets. It asks for no TLS, as the interceptor adds that.
func (d *Database) LocalURL(port uint16, placeholder string) string {
	local := *d.url
	query := d.url.Query()
	for name := range query {
		if strings.HasPrefix(name, "ssl") || slices.Contains(loginParameters, name) {
			query.Del(name)
		}
	}
	user := d.user()
	if d.isRedis {
		local.Scheme = "redis"
		user = cmp.Or(user, redisDefaultUser) // some clients would send an empty name
	} else if d.url.Query().Has("sslmode") {
		query.Set("sslmode", string(sslDisable))
	}
	local.User = url.UserPassword(user, placeholder)
	local.Host = "127.0.0.1:" + strconv.Itoa(int(port))
	local.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	return local.String()
}
