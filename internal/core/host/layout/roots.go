package layout

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// rootFiles are where distributions keep their root certificates.
var rootFiles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// These variables each name a file of root certificates.
const (
	// bundleVariables replace all of a client's roots. A run that adds a root sets every one.
	bundleVariables = `SSL_CERT_FILE NIX_SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT
		CARGO_HTTP_CAINFO AWS_CA_BUNDLE GRPC_DEFAULT_SSL_ROOTS_FILE_PATH DENO_CERT`
	// rareVariables are like those, but are set only if the user has them.
	rareVariables = `npm_config_cafile NPM_CONFIG_CAFILE YARN_CAFILE YARN_HTTPS_CA_FILE_PATH BUNDLE_SSL_CA_CERT
		CONDA_SSL_VERIFY HTTPLIB2_CA_CERTS CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE HEX_CACERTS_PATH COMPOSER_CAFILE
		PERL_LWP_SSL_CA_FILE`
	// nodeVariable adds to Node's own roots.
	nodeVariable = "NODE_EXTRA_CA_CERTS"

	rootFileVariables = bundleVariables + " " + rareVariables + " " + nodeVariable
)

// rootDirVariables each name folders of root certificates.
const rootDirVariables = "SSL_CERT_DIR GIT_SSL_CAPATH"

const maxRootsSize = 16 << 20

// rootSet makes the sandbox's files of root certificates.
type rootSet struct {
	*planner
	// added is what every client is to trust beside its usual roots: the run's own root, and network.ca_files.
	added string
	// read has the certificates in each file of the host's, and made has the sandbox's file for each content.
	read, made map[string]string
}

// addRoots makes each client trust what it does on the host, and the added roots too.
func (p *planner) addRoots() {
	r := rootSet{planner: p, added: p.secrets.Root, read: map[string]string{}, made: map[string]string{}}
	for _, entry := range p.Policy.Entries(policy.CAFiles) {
		r.added += r.certificates(entry.Path().String())
	}
	for name := range strings.FieldsSeq(rootDirVariables) {
		r.carryDirs(name)
	}
	if r.added == "" {
		for name := range strings.FieldsSeq(rootFileVariables) {
			r.carry(name)
		}
		r.addJavaRoots("")
		return
	}
	usual := r.usual()
	r.addToVariables(usual)
	r.addJavaRoots(usual)
}

// ClientRoots returns the files of roots that the user has named for any client, beyond the system's. It leaves out
// those that a command could have written.
func ClientRoots(c *config.Config) (files []string) {
	names := slices.Collect(maps.Values(c.ToolRoots))
	for variable := range strings.FieldsSeq(rootFileVariables) {
		names = append(names, c.Host.PathVariable(variable, ""))
	}
	system := append([]string{"", c.Host.PathVariable("SSL_CERT_FILE", "")}, rootFiles...)
	for _, name := range names {
		if slices.Contains(system, name) {
			continue
		}
		place, isHostile := hostfs.Resolve(name), c.HostileTest()
		isPlanted := slices.ContainsFunc(place.Links, func(l hostfs.Link) bool { return isHostile(l.Path) })
		if place.Exists && !isHostile(place.Path) && !isPlanted && !slices.Contains(files, place.Path) {
			files = append(files, place.Path)
		}
	}
	return files
}

// usual returns the roots of a client that has no setting of its own.
func (r rootSet) usual() string {
	for _, name := range append([]string{r.source("SSL_CERT_FILE"), r.source("NIX_SSL_CERT_FILE")}, rootFiles...) {
		if roots := r.certificates(name); roots != "" {
			return roots
		}
	}
	return ""
}

// source returns the file that the user has named for a variable's client, or "".
func (r rootSet) source(variable string) string {
	if r.isListed(variable) {
		return r.plan.Env[variable]
	}
	name, _ := r.Host.Getenv(variable)
	if name == "" && variable == "GIT_SSL_CAINFO" {
		git := r.userGit.loaded(r.Host.Home)
		if named := git.Values("http.sslcainfo"); len(named) > 0 {
			name = git.Path(named[len(named)-1], r.Workspace)
		}
	}
	if name = cmp.Or(name, r.ToolRoots[variable], r.plan.Env[variable]); name == "" {
		return ""
	}
	return r.Host.Abs(name)
}

// isListed reports whether the policy sets a variable.
func (p *planner) isListed(variable string) bool {
	return slices.ContainsFunc(p.Policy.Entries(policy.EnvSet), func(e policy.Entry) bool { return e.Name == variable })
}

// carry points a variable at the user's file, or at a copy of its certificates if the sandbox does not show that.
func (r rootSet) carry(variable string) {
	name := r.source(variable)
	if name == "" || r.isListed(variable) {
		return
	}
	if r.shows(r.fs.Resolve(name)) {
		r.plan.Env[variable] = name
	} else if roots := r.allowedCertificates(name); roots != "" {
		r.plan.Env[variable] = r.file(roots)
	}
}

// addToVariables points the variables at files with the added roots, and those that their clients would have had.
func (r rootSet) addToVariables(usual string) {
	own := func(variable string) string { return r.allowedCertificates(r.source(variable)) }
	withUsual := sync.OnceValue(func() string { return r.file(r.added + usual) }) // which is large
	for name := range strings.FieldsSeq(bundleVariables) {
		if roots := own(name); roots != "" {
			r.plan.Env[name] = r.file(r.added + roots)
		} else {
			r.plan.Env[name] = withUsual()
		}
	}
	extra := own(nodeVariable)
	r.plan.Env[nodeVariable] = r.file(r.added + extra)
	for name := range strings.FieldsSeq(rareVariables) {
		if roots := own(name); roots != "" {
			r.plan.Env[name] = r.file(r.added + roots)
		}
	}
	if r.plan.Env["npm_config_cafile"] == "" && r.Policy.HasCooldown() && r.npmHasOwnRoots() {
		r.plan.Env["npm_config_cafile"] = r.file(r.added + usual + strings.TrimPrefix(extra, usual))
	}
}

// file returns a file in the sandbox with that content.
func (r rootSet) file(content string) string {
	if r.made[content] == "" {
		number := strings.TrimPrefix(strconv.Itoa(-len(r.made)), "0")
		r.made[content] = link.OwnDir + "/roots" + number + ".pem"
		r.addOwn(link.Mount{Op: link.File, Path: r.made[content], Source: content})
	}
	return r.made[content]
}

// carryDirs is carry for a variable that lists folders.
func (r rootSet) carryDirs(variable string) {
	value, _ := r.Host.Getenv(variable)
	if value == "" || r.isListed(variable) {
		return
	}
	var dirs []string
	for i, dir := range strings.Split(value, ":") {
		if dir == "" {
			continue
		}
		dir = r.Host.Abs(dir)
		own := link.OwnDir + "/" + strings.ToLower(variable) + "-" + strconv.Itoa(i)
		if r.showsAllIn(dir) {
			dirs = append(dirs, dir)
		} else if r.copyDir(dir, own) {
			dirs = append(dirs, own)
		}
	}
	if len(dirs) > 0 {
		r.plan.Env[variable] = strings.Join(dirs, ":")
	}
}

// showsAllIn reports whether the sandbox shows a folder, and what its links lead to.
func (r rootSet) showsAllIn(dir string) bool {
	place := r.fs.Resolve(dir)
	if !r.shows(place) {
		return false
	}
	// The system's folders have hundreds of links, which stay within the system.
	_, g, _ := nearest(r.grants, place.Path)
	isMissing := func(name string) bool { return !r.shows(r.fs.Resolve(name)) }
	return g.origin == "system" || !slices.ContainsFunc(matching(place.Path+"/*"), isMissing)
}

// copyDir copies the certificates in a folder, under the names by which OpenSSL finds them.
func (r rootSet) copyDir(dir, own string) (hasAny bool) {
	const mostFiles = 1000
	names := matching(dir + "/*")
	if len(names) > mostFiles {
		r.warn("%s has over %d files, so only the first are taken for root certificates", dir, mostFiles)
		names = names[:mostFiles]
	}
	for _, name := range names {
		if roots := r.allowedCertificates(name); roots != "" {
			r.addOwn(link.Mount{Op: link.File, Path: own + "/" + path.Base(name), Source: roots})
			hasAny = true
		}
	}
	if hasAny && r.shape.Scratch != "" {
		r.plan.Folders = append(r.plan.Folders, Folder{r.onHost(own), 0o755})
	}
	return hasAny
}

// mayCopy is false for a file that the policy hides, or that a command may have chosen by a link.
func (p *planner) mayCopy(name string) bool {
	place := p.fs.Resolve(name)
	deniesName := func(entry policy.Entry) bool { return entry.Path().Covers(name) }
	isDenied := p.isReadDenied(place.Path) || slices.ContainsFunc(p.Policy.Entries(policy.DenyRead), deniesName)
	return path.IsAbs(name) && !isDenied && p.plantedLink(place, nil) == ""
}

func (r rootSet) allowedCertificates(name string) string {
	if name == "" || !r.mayCopy(name) {
		return ""
	}
	return r.certificates(name)
}

func (r rootSet) certificates(name string) string {
	if name == "" {
		return ""
	}
	name = r.fs.Resolve(name).Path
	if _, isKnown := r.read[name]; !isKnown {
		data, _ := hostfs.ReadFile(name, maxRootsSize)
		r.read[name] = certificatesIn(string(data))
	}
	return r.read[name]
}

// certificatesIn returns the certificates in PEM text, and nothing else: the same file may hold a private key.
func certificatesIn(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for _, block := range strings.Split(text, "-----BEGIN ")[1:] {
		label, rest, _ := strings.Cut(block, "-----")
		body, _, isWhole := strings.Cut(rest, "-----END "+label+"-----")
		isCertificate := label == "CERTIFICATE" || label == "TRUSTED CERTIFICATE"
		if isCertificate && isWhole && !strings.Contains(body, "-") {
			for _, part := range []string{"-----BEGIN ", label, "-----", body, "-----END ", label, "-----\n"} {
				out.WriteString(part)
			}
		}
	}
	return out.String()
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
