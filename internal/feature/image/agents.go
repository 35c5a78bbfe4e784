package image

import (
	"cmp"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/semver"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/agent/published"
	"github.com/cordon/cordon/internal/feature/presets"
)

// npmRegistry returns the registry to use. On a host with no npm to ask, that is Yarn's name for the public one.
func (b *builder) npmRegistry() string {
	if b.NPM != "" {
		return b.NPM
	}
	return append(presets.NewFinder(b.config).Find("@npm").Indexes, "https://registry.yarnpkg.com")[0]
}

// packument is npm's listing of a package's versions.
type packument struct {
	Tags     map[string]string `json:"dist-tags"`
	Time     map[string]any
	Versions map[string]struct {
		Dependencies, OptionalDependencies map[string]string
		Deprecated                         any
		Dist                               struct{ Integrity string }
	}
}

func (b *builder) packument(name string) (p packument, err error) {
	const largest = 256 << 20
	address := strings.TrimSuffix(b.npmRegistry(), "/") + "/" + strings.Replace(name, "/", "%2f", 1)
	err = b.get(address, func(body io.Reader) error {
		return json.NewDecoder(io.LimitReader(body, largest)).Decode(&p)
	})
	return p, err
}

func (p packument) published(version string) (time.Time, error) {
	text, _ := p.Time[version].(string)
	date, err := time.Parse(time.RFC3339, text)
	if err != nil || date.Year() <= 1970 {
		return date, fmt.Errorf("the registry gives no time for %s; name one that does in %s", version, policy.ImageNPM)
	}
	return date.UTC().Truncate(time.Second), nil
}

// stable returns the stable versions up to "latest" that are not deprecated, the highest first.
func (p packument) stable() []string {
	versions := slices.DeleteFunc(slices.Collect(maps.Keys(p.Versions)), func(version string) bool {
		reason, _ := p.Versions[version].Deprecated.(string)
		isPastLatest := semver.Compare("v"+version, "v"+cmp.Or(p.Tags["latest"], version)) > 0
		return !isStable(version) || isPastLatest || reason != ""
	})
	slices.SortFunc(versions, highestFirst)
	return versions
}

func isStable(version string) bool {
	return semver.IsValid("v"+version) && semver.Prerelease("v"+version) == ""
}

func highestFirst(a, b string) int { return semver.Compare("v"+b, "v"+a) }

// nativeOf returns the optional dependency that has an agent's binary for Linux. Nothing else of the agent is needed.
func nativeOf(agent published.Package, optional map[string]string) (name, version string) {
	for _, binary := range agent.Binaries("linux") {
		alias, isAlias := strings.CutPrefix(optional[binary.Package], "npm:")
		if isAlias {
			at := max(0, strings.LastIndexByte(alias, '@'))
			return alias[:at], strings.TrimPrefix(alias[at:], "@")
		}
		if alias != "" {
			return binary.Package, alias
		}
	}
	return "", ""
}

// chooseAgent picks the highest version whose own package and native package are both from before the cutoff.
func (b *builder) chooseAgent(agent published.Package) error {
	own, err := b.packument(agent.Name)
	if err != nil {
		return err
	}
	listings := map[string]packument{agent.Name: own}
	for _, version := range own.stable() {
		date, err := own.published(version)
		name, exact := nativeOf(agent, own.Versions[version].OptionalDependencies)
		if err != nil {
			return err
		}
		if date.After(b.Cutoff) || name == "" {
			continue
		}
		if _, isKnown := listings[name]; !isKnown {
			if listings[name], err = b.packument(name); err != nil {
				return err
			}
		}
		native, isListed := listings[name].Versions[exact]
		date, err = listings[name].published(exact)
		if !isListed || date.After(b.Cutoff) {
			continue
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if len(native.Dependencies) > 0 {
			return fmt.Errorf("%s %s has dependencies of its own, which this Cordon cannot install; update Cordon",
				name, exact)
		}
		b.say("  %s %s of %s", agent.Name, version, when(date))
		tarball := name + "/-/" + path.Base(name) + "-" + exact + ".tgz"
		chosen := release{Name: name, Version: exact, Published: date, Path: tarball}
		return b.pin(agent.Program, chosen, native.Dist.Integrity)
	}
	return errors.New("it has no release for Linux from before the cutoff; shorten that with --cooldown")
}

// pin adds an agent's release to the choices. npm lists no SHA-256, so pin downloads the file to compute it.
func (b *builder) pin(program string, r release, integrity string) error {
	hasIntegrity := func(name string) bool {
		sum := hashOf(name, sha512.New())
		field := "sha512-" + base64.StdEncoding.EncodeToString(sum)
		return sum != nil && slices.Contains(strings.Fields(integrity), field)
	}
	last := b.cache + "/" + program // the agent's latest download
	address := below(b.npmRegistry(), r.Path)
	if !hasIntegrity(last) {
		// Do not overwrite it, as it is a hard link to another file in the cache.
		_ = os.Remove(last) //nolint:forbidigo // in the state directory
		if err := b.get(address, func(body io.Reader) error { return save(last, body) }); err != nil {
			return err
		}
		if !hasIntegrity(last) {
			return fmt.Errorf("%s does not have the SHA-512 that the registry lists; "+
				"the mirror is damaged, or has been tampered with", address)
		}
	}
	r.SHA256 = sha256Of(last)
	_ = os.Link(last, b.cache+"/"+r.SHA256) // the cache may have it already
	b.Agents[program] = r
	return nil
}
