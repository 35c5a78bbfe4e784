package config

import (
	"crypto/x509"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Roots returns the system's root certificates and those of network.ca_files. If that key is unset it returns
// nil, which crypto/tls takes for the system's.
func (c *Config) Roots() (*x509.CertPool, error) {
	const largest = 16 << 20
	var roots *x509.CertPool
	for _, entry := range c.Policy.Entries(policy.CAFiles) {
		if roots == nil {
			if roots, _ = x509.SystemCertPool(); roots == nil {
				roots = x509.NewCertPool()
			}
		}
		data, err := hostfs.ReadFile(entry.Path().String(), largest)
		if err != nil {
			return nil, fmt.Errorf("%s: cannot read %w", entry.Origin, err)
		}
		if !roots.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(data), "\ufeff"))) {
			return nil, fmt.Errorf("%s: %s holds no certificate in PEM form; "+
				"convert it with openssl x509 -inform der", entry.Origin, entry.Text)
		}
	}
	return roots, nil
}
