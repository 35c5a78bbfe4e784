package e2e

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/feature/agent/published"
	"github.com/cordon/cordon/internal/test/testenv"
	"github.com/cordon/cordon/internal/test/testenv/registries"
)

// sources are all that an image is made from, on loopback. Each has something 30 days old, and something 3 days old.
type sources struct {
	project
	*registries.Server
	url string
	// tags has the digest of each base, whose files are in /files.
	tags map[string]string
}

// debianScript makes two signed snapshots, and a layer with their key.
const debianScript = `export GNUPGHOME=$PWD/keys; mkdir -m 700 keys; trap 'gpgconf --kill gpg-agent' EXIT
gpg -q --batch --passphrase '' --quick-generate-key test ed25519
mkdir -p layer/etc/apt/trusted.gpg.d; gpg --export >layer/etc/apt/trusted.gpg.d/test.gpg
tar -C layer --owner=0 --group=0 -cf key.tar etc
for days in 30 3; do
	index=debian/$days/dists/bookworm/main/binary-$ARCH/Packages; mkdir -p ${index%/*} debian/$days/pool
	for name in ca-certificates curl git less procps ripgrep extra; do
		rm -rf p; mkdir -p p/DEBIAN p/usr/share/marks; echo "$name of $days days" >p/usr/share/marks/$name
		file=pool/${name}_1+$((100-days))_all.deb
		printf 'Package: %s\nVersion: 1:1+%s\nArchitecture: all\nMaintainer: none\nDescription: none\n' \
			$name $((100-days)) |
			tee p/DEBIAN/control >>$index
		dpkg-deb -Znone --root-owner-group -b p debian/$days/$file >/dev/null
		(cd debian/$days; printf 'Filename: %s\nSize: %s\nSHA256: %s\n\n' \
			$file $(stat -c %s $file) $(sha256sum $file | cut -c-64)) >>$index
	done
	printf 'Suite: bookworm\nDate: %s\nValid-Until: %s\nSHA256:\n %s %s main/binary-%s/Packages\n' \
		"$(date -Rud "$days days ago")" "$(date -Rud "2 days ago")" \
		$(sha256sum $index | cut -c-64) $(stat -c %s $index) $ARCH |
		gpg -q --clearsign >debian/$days/dists/bookworm/InRelease
done`

func (s *sources) blob(mediaType string, data []byte) map[string]any {
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(data))
	s.write("files/"+digest, string(data))
	return map[string]any{"mediaType": "application/vnd.oci.image." + mediaType, "digest": digest, "size": len(data)}
}

func (s *sources) addBases(system string) {
	data, err := os.ReadFile(system)
	s.check(err)
	layers := []map[string]any{s.blob("layer.v1.tar", data), s.blob("layer.v1.tar", []byte(s.read("files/key.tar")))}
	dated := func(days int) string { return "bookworm-" + registries.DaysAgo(days).Format("20060102") }
	for tag, created := range map[string]time.Time{dated(30): registries.DaysAgo(30), dated(16): registries.DaysAgo(13),
		dated(3): registries.DaysAgo(3), "bookworm": time.Unix(0, 0)} {
		config, _ := json.Marshal(map[string]any{"created": created, "architecture": runtime.GOARCH, "os": "linux",
			"rootfs": map[string]any{"type": "layers", "diff_ids": []any{layers[0]["digest"], layers[1]["digest"]}}})
		manifest, _ := json.Marshal(map[string]any{"schemaVersion": 2, "config": s.blob("config.v1+json", config),
			"layers": layers})
		s.tags[tag] = s.blob("", manifest)["digest"].(string)
	}
}

func (s *sources) addReleases() {
	for version, days := range map[string][2]int{"1.0.0": {30, 30}, "1.1.0": {30, 3}, "1.2.0": {3, 30}} {
		program := func(name string) string { return "#!/bin/sh\necho " + name + " " + version }
		for _, agent := range published.All {
			native := agent.Binaries("linux")[0]
			s.Releases = append(s.Releases,
				registries.Release{Name: agent.Name, Version: version, Published: registries.DaysAgo(days[0]),
					Manifest: map[string]any{"optionalDependencies": map[string]string{native.Package: version}}},
				registries.Release{Name: native.Package, Version: version, Published: registries.DaysAgo(days[1]),
					Files: map[string]string{native.File: program(agent.Program)}})
		}
		s.Releases = append(s.Releases, registries.Release{Name: "uv", Version: version,
			Published: registries.DaysAgo(min(days[0], days[1])), Tag: "py3-none-manylinux_2_17_" + published.Machine(),
			Files: map[string]string{
				"uv-" + version + ".data/scripts/uv":  program("uv"),
				"uv-" + version + ".data/scripts/uvx": program("uvx"),
			}})
	}
	s.Releases = append(s.Releases, registries.Release{Name: "uv", Version: "1.0.1", Published: registries.DaysAgo(30),
		IsYanked: true, Tag: "py3-none-manylinux_2_17_" + published.Machine()})
	slices.SortFunc(s.Releases, func(a, b registries.Release) int { return strings.Compare(a.Version, b.Version) })
}

func (s *sources) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	parts := strings.SplitN(r.URL.Path, "/", 4)
	switch last := path.Base(r.URL.Path); {
	case r.URL.Path == "/v2/":
	case parts[1] == "v2" && last == "list":
		var tags []string
		for tag := range s.tags {
			tags = append(tags, tag)
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"tags": tags})
	case parts[1] == "v2":
		w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
		http.ServeFile(w, r, s.root+"/files/"+cmp.Or(s.tags[last], last))
	case parts[1] == "debian":
		snapshot := "3"
		if stamp, err := time.Parse("20060102T150405Z", parts[2]); err == nil && stamp.Before(registries.DaysAgo(3)) {
			snapshot = "30"
		}
		http.ServeFile(w, r, s.root+"/files/debian/"+snapshot+"/"+parts[3])
	default:
		s.Server.ServeHTTP(w, r)
	}
}

func podmanVariant() variant {
	return variants[slices.IndexFunc(variants, func(v variant) bool { return v.name == "podman" })]
}

func newSources(t *testing.T) *sources {
	testenv.Need(t, "gpg", "dpkg-deb")
	s := &sources{project: newProject(t), Server: &registries.Server{}, tags: map[string]string{}}
	s.env = append(podmanVariant().variables(t), "CONTAINERS_REGISTRIES_CONF="+s.root+"/registries.conf",
		"CONTAINERS_STORAGE_CONF="+s.root+"/storage.conf",
		"XDG_DATA_HOME="+s.root+"/data", "XDG_RUNTIME_DIR="+s.root+"/run")
	s.write("storage.conf", "[storage]\ndriver = 'overlay'")
	s.check(os.Mkdir(s.root+"/run", 0o700))
	t.Cleanup(func() { // the second ends the process that holds podman's user namespace
		remove := exec.Command("sh", "-c",
			`podman unshare rm -rf "$XDG_DATA_HOME"/containers/storage/overlay/*; podman system migrate`)
		remove.Dir, remove.Env = "/", s.command("sh").Env
		_ = remove.Run()
	})
	s.must("sh", "-ec", "mkdir ../files; cd ../files; ARCH="+runtime.GOARCH+"\n"+debianScript)
	s.addBases(os.Getenv(podmanVariable) + "/../base.tar")
	s.addReleases()
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	s.write("registries.conf", fmt.Sprintf("[[registry]]\nlocation = %q\ninsecure = true\n", server.Listener.Addr()))
	s.write("home/.config/cordon/config.toml", fmt.Sprintf(`backend = "podman"
fallback = true
[image]
base = "%s/debian:bookworm-{date}"
debian = ["%s/debian/{date}"]
npm = "%[2]s/npm"
pypi = "%[2]s/pypi/simple"
`, server.Listener.Addr(), s.url))
	return s
}

// cordon checks the status, and then the output.
func (s *sources) cordon(line string, status int, patterns ...string) {
	s.Helper()
	stdout, stderr, got := s.run(strings.Fields(line)...)
	s.holds(line, fmt.Sprintf("%s%s\nstatus %d", stdout, stderr, got),
		append(patterns, fmt.Sprintf("^status %d$", status))...)
}

func TestImage(t *testing.T) {
	testenv.Slow(t)
	if os.Getuid() == 0 {
		t.Skip("podman is meant to be rootless, and TestUnprivileged runs this")
	}
	t.Parallel()
	s := newSources(t)
	s.write("ws/show", "cat /usr/share/marks/*; for p in claude codex opencode uv; do $p; done; cordon version")
	const old = `(?s)^git of 30 days.*^claude 1.0.0\ncodex 1.0.0\nopencode 1.0.0\nuv 1.0.0\ncordon `
	s.cordon("verify", 125, "has not been built")
	config := s.read("home/.config/cordon/config.toml")
	s.write("home/.config/cordon/config.toml", strings.Replace(config, "podman", "landlock", 1))
	s.write("ws/cordon.toml", "backend = 'podman'")
	s.cordon("run true", 125, "cordon.toml:1 asks for podman, whose image has not been built")
	s.write("home/.config/cordon/config.toml", config)
	s.cordon("run sh show", 0, "^cordon: build 6/6", old, "!extra",
		s.tags["bookworm-"+registries.DaysAgo(30).Format("20060102")])
	s.cordon("run --cooldown 0 sh show", 0, "!cordon: ", old)
	inputs := regexp.MustCompile(`image inputs (\w+)`).FindStringSubmatch(s.must("cordon", "version"))[1]
	s.cordon("build --cooldown 15", 0, "inputs "+inputs)
	s.holds("doctor", s.doctor(), "localhost/cordon:latest is current")

	undated := "--base " + strings.TrimPrefix(s.url, "http://") + "/debian:bookworm"
	s.cordon("build "+undated, 3, "does not say when it was made.*--floating-base")
	s.cordon("build --cooldown 40", 3, "no tag like")
	s.cordon("build --mirror "+s.url+"/debian/live", 3, "after the cutoff; name a snapshot")
	for i, r := range s.Releases {
		if r.Version == "1.0.0" && (r.Name == "uv" || strings.HasPrefix(r.Name, "opencode")) {
			s.Releases[i].Published = time.Time{}
			s.cordon("build", 3, "gives no (upload )?time")
			s.Releases[i] = r
		}
	}
	const release = "files/debian/30/dists/bookworm/InRelease"
	signed := s.read(release)
	s.write(release, strings.Replace(signed, "Suite: bookworm", "Suite: bookworm\nLabel: forged", 1))
	s.cordon("build", 3, "signature|not signed")
	s.write(release, signed)

	s.write("ws/cordon.toml", "cooldown.days = 0.001")
	s.cordon("lock --floating-base --package extra "+undated, 0, "^wrote .*/cordon.lock.json")
	s.check(os.Remove(s.root + "/ws/cordon.toml"))
	lock := s.read("ws/cordon.lock.json")
	s.holds("the lock", lock, `"floating": true`, `"version": "1:1\+70"`)
	// All that was young has cleared, and nothing is cached.
	for i := range s.Releases {
		s.Releases[i].Published = registries.DaysAgo(50)
	}
	downloads := s.root + "/home/.local/state/cordon/downloads"
	s.check(os.RemoveAll(downloads))
	s.must("podman", "rmi", strings.Fields(undated)[1])
	s.check(os.Remove(s.root + "/" + release))
	const deb = "files/debian/30/pool/git_1+70_all.deb"
	sound := s.read(deb)
	s.write(deb, sound+" ")
	s.cordon("run true", 3, "git_1.*has the SHA-256")
	s.write(deb, sound)
	// Files come four at a time, so the failed build may have cached any number of the others.
	s.check(os.RemoveAll(downloads))
	s.TakeRequests()
	s.cordon("run sh show", 0, "^cordon: build 3/3", old, "^extra of 30")
	s.holds("what was asked", s.TakeRequests(), `\A(GET .*\.(tgz|whl)(\n|\z)){4}\z`)

	s.cordon("run touch cordon.lock.json", 1, "blocked: write")
	s.write("ws/cordon.lock.json", lock+" ")
	for _, line := range []string{"run true", "build", "lock"} {
		s.cordon(line, 126, "^cordon: blocked: trust: cordon.lock.json")
	}
	s.cordon("build --lock cordon.lock.json", 0, "will not use this image", "!:latest")
	s.check(os.Remove(s.root + "/ws/cordon.lock.json"))
	s.cordon("run sh show", 0, "!cordon: ", old, "!extra")
	s.write("home/.config/cordon/config.toml", config+"[cooldown]\ndays = 20")
	s.cordon("version", 0, "image inputs", "!"+inputs)
	s.holds("doctor", s.doctor(), "is stale: its inputs were "+inputs)
	stdout, stderr, _ := s.run("verify", "--quick")
	s.holds("verify", stdout+stderr, "is stale: its inputs were "+inputs)
}

func (s *sources) doctor() string {
	stdout, _, _ := s.run("doctor")
	return stdout
}

// TestAgentsInTheImage uses the one that .ci/images has built from real mirrors.
func TestAgentsInTheImage(t *testing.T) {
	testenv.Slow(t)
	if os.Getuid() != 0 {
		t.Skip("only root has that image, and can run podman in a network namespace")
	}
	eachAgent(t, func(b *bench) {
		b.env = append(b.env, podmanVariant().variables(b.T)...)
		b.plan(shell("rg --version; uv --version; readlink /usr/local/bin/"+b.name+"; echo made >made.txt"),
			shell("git push"))
		b.holds("the output", b.launch("--backend", "podman"), modelIsDone, "changed 1 file: made.txt")
		b.told(0, "^ripgrep ", "^uv ", "^/opt/"+b.name)
		b.told(1, b.denial)
	})
}
