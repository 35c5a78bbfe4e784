package intercept

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/cordon/cordon/internal/core/host/gateway"
)

// databaseSession serves one client of a database credential's port. It checks that the client logs in with the
// placeholder, logs in to the real server with the real password, and then relays both directions.
type databaseSession struct {
	*gateway.Session
	gateway    *gateway.Gateway
	credential *Credential
}

func (s *databaseSession) serve() error {
	s.StartTimer()
	if s.credential.Database.isRedis {
		return s.serveRedis()
	}
	return s.servePostgres()
}

// loginFunc logs in over a new connection, and returns a connection that is ready for the client's commands.
type loginFunc func(ctx context.Context, conn net.Conn) (net.Conn, error)

// connect dials the database and logs in. StartDownstream must follow.
func (s *databaseSession) connect(logIn loginFunc) error {
	target := s.credential.Database.Target
	return s.Connect(target, func(ctx context.Context) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, gateway.DialTimeout)
		defer cancel()
		conn, err := s.gateway.Dial(ctx, target, gateway.ByCredential)
		if err != nil {
			return nil, err
		}
		stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
		ready, err := logIn(ctx, conn)
		stop()
		if err != nil {
			_ = conn.Close()
			return nil, err
		}
		return ready, nil
	})
}

// startTLS verifies as much of the server's certificate as the URL's sslmode asks.
func (s *databaseSession) startTLS(ctx context.Context, conn net.Conn) (*tls.Conn, error) {
	d := s.credential.Database
	config := &tls.Config{
		ServerName:   d.Target.Name,
		RootCAs:      cmp.Or(d.roots, s.gateway.Roots),
		Certificates: d.certificates,
	}
	switch {
	case d.sslMode == sslVerifyFull:
	case d.sslMode == sslVerifyCA && d.roots == nil:
		// Anyone can get a certificate from the system's roots, so with those the name is checked too.
	case d.sslMode == sslVerifyCA:
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyIssuer(state, d.roots) }
	default:
		config.InsecureSkipVerify = true
	}
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		const format = "TLS with %s failed (%w); if you trust its issuer, pass that with --ca-file"
		return nil, fmt.Errorf(format, d.Target, err)
	}
	return secured, nil
}

// verifyIssuer checks that the server's certificate comes from roots, whichever name it is for.
func verifyIssuer(state tls.ConnectionState, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(certificate)
	}
	_, err := state.PeerCertificates[0].Verify(options)
	return err
}

// blockLogin is for a client that has not got the placeholder, or that asks for another user.
func (s *databaseSession) blockLogin() error {
	block := &gateway.BlockedError{
		Category: categorySecret,
		What:     "a login to " + s.credential.Name + " with another user or password",
		Hint:     "use the URL in $" + s.credential.Env[0],
	}
	s.gateway.Blocked(block)
	return block
}

func isBlockedLogin(err error) bool {
	block, ok := errors.AsType[*gateway.BlockedError](err)
	return ok && block.Category == categorySecret
}
