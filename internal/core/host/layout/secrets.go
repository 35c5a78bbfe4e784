package layout

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Secrets is what a command gets of a run's secrets.
type Secrets struct {
	// Placeholders has the variables that stand for credentials. Env has base URLs and tool secrets.
	Placeholders, Env map[string]string
	Swaps             []Swap
	// Logins are for git, which reads no variable.
	Logins []Login
	Ports  []uint16
	// Root is the gateway's certificate, if it opens any TLS.
	Root string
	// Disguiser makes what a command sees of a credential file. Without it, each such file is empty.
	Disguiser Disguiser
}

// Disguiser reads the formats of credential files. standIn may give the value to show for a key.
type Disguiser interface {
	// Disguise returns a file with placeholders for its secrets, and the names of those.
	Disguise(format paths.Format, content []byte, standIn StandIn) (shown []byte, hidden []string)
	// Restore puts the real values back into an edited copy. lost names the secrets that the result lacks.
	Restore(format paths.Format, original, written []byte, standIn StandIn) (restored []byte, lost []string)
}

// StandIn returns the value that a command is to see for a key, if that is one of the run's credentials.
type StandIn = func(key, value string) (shown string, found bool)

func (s Secrets) standIn(key, value string) (string, bool) {
	if shown, found := s.Placeholders[key]; found {
		return shown, true
	}
	i := slices.IndexFunc(s.Swaps, func(swap Swap) bool { return swap.Real == value })
	if i < 0 {
		return "", false
	}
	return s.Swaps[i].Shown, true
}

// Swap is a real value, and what a command may see in its place.
type Swap struct{ Real, Shown string }

// Login is a host pattern and a placeholder.
type Login struct{ Host, Password string }

// Hide replaces the real values in text.
func (s Secrets) Hide(text string) string {
	for _, swap := range s.Swaps {
		text = strings.ReplaceAll(text, swap.Real, swap.Shown)
	}
	return text
}

// appearIn reports whether text has any of this run's placeholders, which mean nothing in another run.
func (s Secrets) appearIn(text []byte) bool {
	has := func(shown string) bool { return bytes.Contains(text, []byte(shown)) }
	return slices.ContainsFunc(slices.Collect(maps.Values(s.Placeholders)), has) ||
		slices.ContainsFunc(s.Swaps, func(swap Swap) bool { return has(swap.Shown) })
}

func (s Secrets) gitSettings() (settings []gitconfig.Setting) {
	for _, login := range s.Logins {
		settings = append(settings, gitconfig.Setting{
			Key:   "credential.https://" + login.Host + ".helper",
			Value: "!f() { echo username=x-access-token; echo password=" + login.Password + "; }; f",
		})
	}
	return settings
}

// rootFiles are where distributions keep their root certificates.
var rootFiles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// bundleVariables each name a file that replaces all of a client's root certificates.
var bundleVariables = []string{
	"SSL_CERT_FILE", "NIX_SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT",
	"CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "DENO_CERT",
}

// addRoot makes clients trust the gateway's root certificate, beside those that they would trust anyway.
func (p *planner) addRoot() {
	if p.secrets.Root == "" {
		return
	}
	const bundle, extra = link.OwnDir + "/roots.pem", link.OwnDir + "/extra-roots.pem"
	var roots string
	for _, name := range append([]string{p.plan.Env["SSL_CERT_FILE"], p.plan.Env["NIX_SSL_CERT_FILE"]}, rootFiles...) {
		if roots == "" {
			roots = certificatesIn(name)
		}
	}
	extras := certificatesIn(p.plan.Env["NODE_EXTRA_CA_CERTS"])
	p.replaceFile(extra, p.secrets.Root+extras)
	if p.Policy.HasCooldown() && p.npmHasOwnRoots() {
		p.plan.Env["npm_config_cafile"] = bundle
		if extras != roots {
			roots += extras
		}
	}
	p.replaceFile(bundle, p.secrets.Root+roots)
	p.plan.Env["NODE_EXTRA_CA_CERTS"] = extra
	for _, name := range bundleVariables {
		p.plan.Env[name] = bundle
	}
}

// npmHasOwnRoots reports whether an npmrc sets a cafile, which replaces all of Node's roots. Only then is npm given a
// cafile, as it reads the file anew for each connection.
func (p *planner) npmHasOwnRoots() bool {
	files := []string{"/etc/npmrc", p.Workspace + "/.npmrc"}
	for dir := range strings.SplitSeq(p.plan.Env["PATH"], ":") {
		files = append(files, path.Join("/", dir, "../etc/npmrc"))
	}
	return slices.ContainsFunc(files, func(name string) bool {
		text, _ := hostfs.ReadFile(name, 1<<20)
		return strings.Contains(string(text), "cafile")
	})
}

// certificatesIn leaves out all else that a file holds, so that a link to a key shows nothing.
func certificatesIn(name string) string {
	const begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
	data, _ := hostfs.ReadFile(name, 16<<20)
	var out strings.Builder
	for _, block := range strings.Split(string(data), begin)[1:] {
		if body, _, found := strings.Cut(block, end); found {
			out.WriteString(begin + body + end + "\n")
		}
	}
	return out.String()
}
