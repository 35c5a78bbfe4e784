package e2e

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb"
	"golang.org/x/mod/sumdb/dirhash"
	"golang.org/x/mod/sumdb/note"

	"github.com/cordon/cordon/internal/test/testenv"
	"github.com/cordon/cordon/internal/test/testenv/registries"
)

// shop is a project whose user's settings lead to registries on loopback, where lib 1.0.0 is old and 1.1.0 is young.
type shop struct {
	project
	*registries.Server
	plain string
	young time.Time
}

func goSum(name, version string) ([]byte, error) {
	hash := func(files map[string]string) string {
		sum, _ := dirhash.Hash1(slices.Collect(maps.Keys(files)), func(name string) (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader(files[name])), nil
		})
		return sum
	}
	mod, all := registries.GoModule(name, version)
	return fmt.Appendf(nil, "%s %s %s\n%[1]s %[2]s/go.mod %[4]s\n", name, version, hash(all),
		hash(map[string]string{"go.mod": mod})), nil
}

func newShop(t *testing.T, isDated bool) shop {
	s := shop{project: newProject(t), young: registries.DaysAgo(2)}
	s.Server = &registries.Server{Dated: isDated, Releases: []registries.Release{
		{Name: "lib", Version: "1.0.0", Published: registries.DaysAgo(100)}, {
			Name: "lib", Version: "1.1.0", Published: s.young,
		},
	}}
	signer, verifier, err := note.GenerateKey(rand.Reader, "sums.test")
	s.check(err)
	site := http.NewServeMux()
	site.Handle("/", s.Server)
	site.HandleFunc("/go/sumdb/sums.test/supported", func(http.ResponseWriter, *http.Request) {})
	site.Handle("/go/sumdb/sums.test/", http.StripPrefix("/go/sumdb/sums.test",
		sumdb.NewServer(sumdb.NewTestServer(signer, goSum))))
	plain, secure := httptest.NewServer(site), httptest.NewUnstartedServer(site)
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{s.serverCertificate()}}
	secure.EnableHTTP2 = true
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	t.Cleanup(plain.Close)
	t.Cleanup(secure.Close)
	config := fmt.Sprintf(
		"env.pass = ['GOSUMDB']\nenv.set.GOFLAGS = '-modcacherw'\n[network]\nallow = ['@npm', '@pypi', '@go', "+
			"'@crates', '@gems']\nca_files = [%q]\n[network.resolve]\n", s.root+"/server.pem")
	for _, name := range []string{
		"mirror.test", "pypi.org", "files.pythonhosted.org", "index.crates.io", "static.crates.io", "crates.io",
		"rubygems.org", "index.rubygems.org",
	} {
		config += fmt.Sprintf("%q = %q\n", name, secure.Listener.Addr())
	}
	s.write("home/.config/cordon/config.toml", config)
	s.write("ws/.npmrc", "fetch-retries=0")
	s.plain = plain.URL
	s.env = []string{
		"npm_config_registry=https://mirror.test/npm/", "GOPROXY=https://mirror.test/go", "GOSUMDB=" + verifier,
		"RUSTUP_HOME=" + cmp.Or(os.Getenv("RUSTUP_HOME"), os.Getenv("HOME")+"/.rustup"),
	}
	if isDated {
		s.env = append(s.env, "PIP_INDEX_URL="+plain.URL+"/pypi/simple")
		s.write("home/.cargo/config.toml", "source.crates-io.replace-with = 'own'\nsource.own.registry = 'sparse+"+
			plain.URL+"/crates/index/'")
		s.write("home/.gemrc", ":sources:\n- "+plain.URL+"/gems/\n")
	}
	return s
}

// try runs a script in a new home, as the host's and an earlier run's caches would hide a download.
func (s shop) try(script string, flags ...string) (output string) {
	s.Helper()
	s.write("fresh.toml", "filesystem.home = 'ephemeral'")
	if len(flags) == 0 { // the client meets the server's own certificate
		root := s.root + "/server.pem"
		flags = []string{"--read", root}
		for _, name := range []string{"SSL_CERT_FILE", "npm_config_cafile", "NODE_EXTRA_CA_CERTS", "PIP_CERT",
			"CARGO_HTTP_CAINFO"} {
			flags = append(flags, "--env", name+"="+root)
		}
	}
	stdout, stderr, status := s.run(slices.Concat([]string{"run", "--config", s.root + "/fresh.toml", "-c", script},
		flags)...)
	return fmt.Sprintf("%s%s\nstatus %d", stdout, stderr, status)
}

// manager is a real client. Its install takes the newest and leaves a lock file, if it has those, and locked installs
// from that.
type manager struct {
	name, install, locked, show string
	// hasDated is true if its kind of registry has a form with no times in the listings.
	hasDated bool
}

const (
	npmProject   = `echo '{"name": "app", "dependencies": {"lib": "latest"}}' >package.json; `
	showNPM      = "cat node_modules/lib/package.json"
	cargoProject = `mkdir -p src; : >src/lib.rs; printf '[package]\nname = "app"\nversion = "0.1.0"\nedition = ` +
		`"2021"\n[dependencies]\nlib = "1"' >Cargo.toml; `
	pip = "pip3 install -q --disable-pip-version-check --no-warn-script-location --target got "
)

var managers = []manager{
	{"npm", npmProject + "echo >>.npmrc; echo cafile=/dev/null >>.npmrc; npm install --min-release-age=0", "npm ci",
		showNPM, false},
	{"pnpm", npmProject + "pnpm install --config.minimum-release-age=0", "pnpm install --frozen-lockfile", showNPM,
		false},
	{
		"yarn", npmProject + "yarn --cache-folder ~/yarn --registry $npm_config_registry",
		"yarn --cache-folder ~/yarn --frozen-lockfile", showNPM, false,
	},
	{"bun", npmProject + "bun install", "bun install --frozen-lockfile", showNPM, false},
	{"pip3", pip + "--report - lib | grep -o 'http[^\"]*whl' >lock.txt", pip + "-r lock.txt", "ls got", true},
	{
		"uv", `printf '[project]\nname = "app"\nversion = "0"\ndependencies = ["lib"]' >pyproject.toml; ` +
			`UV_PROJECT_ENVIRONMENT=got uv sync`, "UV_PROJECT_ENVIRONMENT=got uv sync --frozen",
		"ls got/lib/*/site-packages", true,
	},
	{"go", "go mod init app; go get example.test/lib@latest", "go mod download", "cat go.sum", false},
	{"cargo", cargoProject + "cargo fetch", "cargo fetch --locked", "ls ~/.cargo/registry/cache/*", true},
	{
		"gem", "gem install -q --no-document -i got lib",
		"gem install -q --no-document -i got lib -v 1.1.0 || curl -fsS $(gem sources | tail -1)gems/lib-1.1.0.gem",
		"ls got/gems", true,
	},
	{
		"bundle", `echo "source 'https://rubygems.org'; gem 'lib'" >Gemfile; BUNDLE_PATH=got bundle install`,
		"BUNDLE_PATH=got BUNDLE_FROZEN=true bundle install", "ls got/ruby/*/gems", false,
	},
}

const youngFile = `lib(-|/|/@v/v)1\.1\.0(\.tgz|.*\.whl$|\.zip|\.crate|/download|\.gem$)`

func TestCooldownWithRealClients(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	if os.Getuid() == plainUser {
		t.Skip("some of the clients lie in the home of root")
	}
	for _, m := range managers {
		for _, isDated := range slices.Compact([]bool{false, m.hasDated}) {
			t.Run(fmt.Sprint(m.name, map[bool]string{true: "-dated"}[isDated]), func(t *testing.T) {
				t.Parallel()
				testenv.Need(t, m.name, "curl")
				s := newShop(t, isDated)
				s.holds("with no cooldown", s.try(m.install+" && "+m.show), `1\.1\.0`, "^status 0")
				s.holds("what was fetched", s.TakeRequests(), youngFile)
				locked := s.try("rm -rf node_modules got; "+m.locked, "--cooldown=7")
				s.holds("from a lock file", locked, "!^status 0", `cooldown: .*lib.*1\.1\.0.*`+
					s.young.UTC().Add(7*24*time.Hour+time.Minute-1).Format(time.DateOnly)+"|cooldown hid .*lib 1.1.0")
				s.holds("with one", s.try("rm -rf ./*; "+m.install+" && "+m.show, "--cooldown=7"), `1\.0\.0`,
					`!1\.1\.0`, "^status 0", "!cordon: ")
				s.holds("what was fetched", s.TakeRequests(), "!"+youngFile)
			})
		}
	}
}

func TestCooldownHoldsOnEveryWayOut(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "curl", "npm")
	s := newShop(t, false)
	s.env[0] = "npm_config_registry=" + s.plain + "/npm/"
	const file = "/npm/lib/-/lib-1.1.0.tgz"
	refused := `^cordon: blocked: cooldown: npm lib 1.1.0 is 2 days old \(it clears on \d{4}-.* --cooldown-exempt ` +
		`npm:lib\)$`
	ways := fmt.Sprintf(
		`for way in "%s" "%s" "--noproxy= -x $http_proxy %[1]s" "--noproxy= -px $http_proxy %[1]s"; `+
			`do curl -fso /dev/null ${way/--noproxy=/--noproxy none}%[3]s && echo got; done`,
		s.plain, strings.Replace(s.plain, "127.0.0.1", "localhost", 1), file)
	for _, backend := range []string{"native", "landlock"} {
		s.holds(backend, s.try(ways, "--backend", backend), "(got\n){4}")
		s.holds(backend, s.try(ways, "--backend", backend, "--cooldown=7"), "!got", refused)
	}
	s.holds("exempt", s.try(ways, "--cooldown=7", "--cooldown-exempt=npm:lib"), "(got\n){4}")
	s.holds("once it has cleared", s.try(ways, "--cooldown=1.5"), "(got\n){4}")
	_, stderr, _ := s.run("fetch", "--cooldown=7", s.plain+file)
	s.holds("fetch", stderr, refused)
	s.holds("a hidden version", s.try("npm install lib@1.1.0", "--cooldown=7"), "ETARGET",
		"cordon: warning: the cooldown hid npm lib 1.1.0, until")

	// A workspace can lengthen the wait, and can exempt nothing.
	s.write("ws/cordon.toml", "[cooldown]\ndays = 7\nexempt = ['lib']")
	s.holds("by the workspace", s.try(ways), "!got", "cooldown.exempt had no effect")
	s.write("ws/package.json", `{"name": "lib", "version": "2.0.0"}`)
	publish := "npm publish --" + strings.TrimPrefix(s.plain, "http:") + "/npm/:_authToken=made-up"
	s.TakeRequests()
	s.holds("publishing", s.try(publish), "blocked: cooldown: PUT .* would change the registry", "!^status 0")
	s.holds("what arrived", s.TakeRequests(), "!PUT")
	s.holds("with no cooldown", s.try(publish, "--cooldown=0")+s.TakeRequests(), "PUT /npm/lib")
}

func TestAgentsHaveACooldown(t *testing.T) {
	t.Parallel()
	s := newShop(t, false)
	s.write("home/bin/claude", "#!/bin/sh\ncurl -s https://mirror.test/npm/lib/latest")
	s.check(os.Chmod(s.root+"/home/bin/claude", 0o755))
	s.env = append(s.env, "PATH="+s.root+"/home/bin:"+os.Getenv("PATH"), "ANTHROPIC_API_KEY="+madeUpKey)
	s.holds("the agent", s.must("cordon", "claude"), `"version":"1.0.0"`)
}
