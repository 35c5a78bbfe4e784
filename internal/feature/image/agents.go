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
)

// npmRegistry falls back on Yarn's name for the public one, for a host with no npm to ask.
func (b *builder) npmRegistry() string {
	if b.NPM != "" {
		return b.NPM
	}
	return append(b.config.Registries().Find("@npm").Indexes, "https://registry.yarnpkg.com")[0]
}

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
	err = b.get(strings.TrimSuffix(b.npmRegistry(), "/")+"/"+strings.Replace(name, "/", "%2f", 1), func(body io.Reader) error {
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

// stable returns the versions up to "latest", the highest first.
func (p packument) stable() []string {
	versions := slices.DeleteFunc(slices.Collect(maps.Keys(p.Versions)), func(version string) bool {
		reason, _ := p.Versions[version].Deprecated.(string)
		return !isStable(version) || semver.Compare("v"+version, "v"+cmp.Or(p.Tags["latest"], version)) > 0 || reason != ""
	})
	slices.SortFunc(versions, highestFirst)
	return versions
}

func isStable(version string) bool {
	return semver.IsValid("v"+version) && semver.Prerelease("v"+version) == ""
}

func highestFirst(a, b string) int { return semver.Compare("v"+b, "v"+a) }

// nativeOf returns the package that has the binary for Linux. That is all of an agent that runs.
func nativeOf(agent published.Package, optional map[string]string) (name, version string) {
	for _, binary := range agent.Binaries("linux") {
		if alias, isAlias := strings.CutPrefix(optional[binary.Package], "npm:"); isAlias {
			at := max(0, strings.LastIndexByte(alias, '@'))
			return alias[:at], strings.TrimPrefix(alias[at:], "@")
		} else if alias != "" {
			return binary.Package, alias
		}
	}
	return "", ""
}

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
		} else if date.After(b.Cutoff) || name == "" {
			continue
		} else if _, isKnown := listings[name]; !isKnown {
			if listings[name], err = b.packument(name); err != nil {
				return err
			}
		}
		native, isListed := listings[name].Versions[exact]
		if date, err = listings[name].published(exact); !isListed || date.After(b.Cutoff) {
			continue
		} else if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		} else if len(native.Dependencies) > 0 {
			return fmt.Errorf("%s %s has dependencies of its own, which this Cordon cannot install; update Cordon", name, exact)
		}
		b.say("  %s %s of %s", agent.Name, version, when(date))
		return b.pin(agent.Program, release{Name: name, Version: exact, Published: date, Path: name + "/-/" + path.Base(name) + "-" + exact + ".tgz"}, native.Dist.Integrity)
	}
	return errors.New("it has no release for Linux from before the cutoff; shorten that with --cooldown")
}

// pin has to have the file, as npm lists no SHA-256.
func (b *builder) pin(program string, r release, integrity string) error {
	isIt := func(name string) bool {
		sum := hashOf(name, sha512.New())
		return sum != nil && slices.Contains(strings.Fields(integrity), "sha512-"+base64.StdEncoding.EncodeToString(sum))
	}
	last, address := b.cache+"/"+program, below(b.npmRegistry(), r.Path)
	if !isIt(last) {
		_ = os.Remove(last) // it is another name for a file in the cache
		if err := b.get(address, func(body io.Reader) error { return save(last, body) }); err != nil {
			return err
		} else if !isIt(last) {
			return fmt.Errorf("%s does not have the SHA-512 that the registry lists; the mirror is damaged, or has been tampered with", address)
		}
	}
	r.SHA256 = sha256Of(last)
	_ = os.Link(last, b.cache+"/"+r.SHA256) // it may be there
	b.Agents[program] = r
	return nil
}
