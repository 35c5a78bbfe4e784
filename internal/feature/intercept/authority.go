package intercept

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// Authority is the certificate authority for the hosts whose TLS is intercepted. It lasts one run, and its key never
// leaves this process.
type Authority struct {
	key, leafKey *ecdsa.PrivateKey
	root         *x509.Certificate

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

// NewAuthority makes a key and a root certificate.
func NewAuthority() (a *Authority, err error) {
	a = &Authority{}
	if a.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Cordon"}, CommonName: "Cordon run " + rand.Text()[:8]},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &a.key.PublicKey, a.key)
	if err == nil {
		a.root, err = x509.ParseCertificate(der)
	}
	return a, err
}

// PEM returns the root certificate.
func (a *Authority) PEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.root.Raw}))
}

// certificate returns a server certificate for target, from a cache that is emptied when it is full.
func (a *Authority) certificate(target policy.Target) (leaf *tls.Certificate, err error) {
	const maxLeaves = 1024
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf = a.leaves[target.Name]; leaf != nil {
		return leaf, nil
	}
	if a.leaves == nil || len(a.leaves) == maxLeaves {
		a.leaves = map[string]*tls.Certificate{}
		if a.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, err
		}
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Cordon"}},
		NotBefore:             a.root.NotBefore,
		NotAfter:              a.root.NotAfter,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if target.Addr.IsValid() {
		template.IPAddresses = []net.IP{target.Addr.AsSlice()}
	} else {
		template.DNSNames = []string{target.Name}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.root, &a.leafKey.PublicKey, a.key)
	if err != nil {
		return nil, err
	}
	a.leaves[target.Name] = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey}
	return a.leaves[target.Name], nil
}
