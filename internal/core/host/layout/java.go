package layout

import (
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// KeyStores reads and writes Java's files of root certificates.
type KeyStores interface {
	// Roots returns the trusted certificates in a store, as PEM. It returns "" if it cannot read them.
	Roots(store []byte) string
	// Store returns a store with the certificates in PEM text.
	Store(roots string) string
}

// javaOptionVariables are where users name a trust store of their own.
const javaOptionVariables = "JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS _JAVA_OPTIONS JAVA_OPTS MAVEN_OPTS GRADLE_OPTS"

const trustStoreOption = "-Djavax.net.ssl.trustStore="

// addJavaRoots makes Java trust the added roots. Java reads no variable for that without printing it, so its own
// stores are replaced where mounts allow. usual stands in for a store that cannot be read.
func (r rootSet) addJavaRoots(usual string) {
	stores := r.secrets.KeyStores
	if stores == nil {
		return
	}
	added := r.added + r.usersJavaRoots()
	if added == "" {
		return
	}
	rootsIn := func(name string) string {
		data, _ := hostfs.ReadFile(name, maxRootsSize)
		if roots := stores.Roots(data); roots != "" {
			return roots
		}
		return usual
	}
	found := r.javaStores()
	switch {
	case r.shape.Image:
		r.nameJavaStore(stores.Store(added + usual))
	case runtime.GOOS == "darwin" && len(found) > 0:
		r.nameJavaStore(stores.Store(added + rootsIn(found[0])))
	default:
		for _, name := range found {
			r.addStandIn(name, stores.Store(added+rootsIn(name)))
		}
	}
}

// nameJavaStore is for a sandbox in which Java's own store cannot be replaced.
func (p *planner) nameJavaStore(content string) {
	const name, variable = link.OwnDir + "/cacerts", "JAVA_TOOL_OPTIONS"
	p.addOwn(link.Mount{Op: link.File, Path: name, Source: content})
	p.plan.Env[variable] = strings.TrimSpace(trustStoreOption + name + " " + p.plan.Env[variable])
}

// usersJavaRoots returns the certificates of the trust stores that the user's variables name.
func (r rootSet) usersJavaRoots() (roots string) {
	for variable := range strings.FieldsSeq(javaOptionVariables) {
		value, _ := r.Host.Getenv(variable)
		_, rest, isNamed := strings.Cut(value, trustStoreOption)
		name := firstWord(rest)
		if !isNamed || !r.mayCopy(name) {
			continue
		}
		data, _ := hostfs.ReadFile(name, maxRootsSize)
		more := r.secrets.KeyStores.Roots(data)
		if more == "" && r.hasNetwork() {
			r.warn("Java will not trust the roots in %s, which $%s names, as they are missing or encrypted; "+
				"pass them to --ca-file as PEM", name, variable)
		}
		roots += more
	}
	return roots
}

// javaStores returns the real path of the trust store of each Java that the sandbox shows.
func (p *planner) javaStores() (stores []string) {
	const mostStores = 32
	homes := []string{p.Host.PathVariable("JAVA_HOME", "")}
	if java := p.findProgram("java"); java != "" {
		homes = append(homes, path.Dir(path.Dir(java)))
	}
	// A build may pick any of these as its toolchain, and a version manager's shim does not lead to its choice.
	for _, dir := range []string{
		"/usr/lib/jvm", "/usr/lib64/jvm", "/opt/java", "/Library/Java/JavaVirtualMachines",
		p.Host.PathVariable("SDKMAN_DIR", ".sdkman") + "/candidates/java",
		p.Host.PathVariable("ASDF_DATA_DIR", ".asdf") + "/installs/java",
		p.Host.PathVariable("MISE_DATA_DIR", ".local/share/mise") + "/installs/java",
		p.Host.PathVariable("GRADLE_USER_HOME", ".gradle") + "/jdks",
	} {
		homes = append(homes, matching(dir+"/*")...)
	}
	for _, dir := range homes {
		place := p.javaStoreOf(dir)
		if p.shows(place) && !p.isHostile(place.Path) && !slices.Contains(stores, place.Path) {
			stores = append(stores, place.Path)
		}
	}
	return stores[:min(len(stores), mostStores)]
}

// javaStoreOf returns the store that the Java in a folder would read, or the zero Place.
func (p *planner) javaStoreOf(home string) hostfs.Place {
	for _, dir := range []string{"/lib", "/jre/lib", "/Contents/Home/lib"} {
		for _, name := range []string{"/security/jssecacerts", "/security/cacerts"} {
			if place := p.fs.Resolve(home + dir + name); home != "" && place.Exists {
				return place
			}
		}
	}
	return hostfs.Place{}
}

// pointJavaAtGateway gives Maven and Gradle the proxy where nothing redirects their connections, as Java ignores the
// proxy variables. Seatbelt's gateway is on a port that is not known yet.
func (p *planner) pointJavaAtGateway() {
	if p.shape.Guarded || !p.hasNetwork() || runtime.GOOS == "darwin" {
		return
	}
	const format = "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=%d -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=%[1]d"
	options := fmt.Sprintf(format, link.GatewayPort)
	p.plan.Env["GRADLE_OPTS"] = options
	p.plan.Env["MAVEN_OPTS"] = options + " -Daether.connector.http.useSystemProperties=true"
}
