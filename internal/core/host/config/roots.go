package config

import (
	"crypto/x509"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Roots returns the system's root certificates, and those of network.ca_files and ClientRoots. If there are only the
// system's it returns nil, which crypto/tls takes for those.
func (c *Config) Roots() (*x509.CertPool, error) {
	const largest = 16 << 20
	entries := c.Policy.Entries(policy.CAFiles)
	if len(entries)+len(c.ClientRoots) == 0 {
		return nil, nil //nolint:nilnil // see above
	}
	roots, _ := x509.SystemCertPool()
	if roots == nil {
		roots = x509.NewCertPool()
	}
	for _, name := range c.ClientRoots {
		data, _ := hostfs.ReadFile(name, largest)
		roots.AppendCertsFromPEM([]byte(hostfs.PlainText(string(data))))
	}
	for _, entry := range entries {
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
