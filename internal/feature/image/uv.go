package image

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/agent/published"
	"github.com/cordon/cordon/internal/feature/cooldown"
	"github.com/cordon/cordon/internal/feature/presets"
)

const publicPyPI = "https://pypi.org/simple"

func (b *builder) pypiIndex() string {
	index := b.PyPI
	if index == "" {
		index = append(presets.NewFinder(b.config).Find("@pypi").Indexes, publicPyPI)[0]
	}
	return strings.TrimSuffix(index, "/")
}

func (b *builder) uvFiles() (map[string]cooldown.File, error) {
	index, err := policy.ParseRegistry(policy.PyPI, b.pypiIndex())
	if err != nil {
		return nil, err
	}
	send := func(request *http.Request, _ policy.Target) (*http.Response, error) {
		return b.client.Transport.RoundTrip(request)
	}
	files, err := cooldown.Files(b.ctx, index, "uv", send)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; name a mirror in %s", index.URL, err, policy.ImagePyPI)
	}
	return files, nil
}

// wheelVersion returns a wheel's version, or "" unless it is a stable release for this processor and glibc.
func wheelVersion(file string) string {
	parts := strings.Split(file, "-")
	if len(parts) != 5 || !isStable(parts[1]) {
		return ""
	}
	if !strings.Contains(parts[4], "manylinux") || !strings.HasSuffix(file, "_"+published.Machine()+".whl") {
		return ""
	}
	return parts[1]
}

// chooseUV picks the highest version of uv from before the cutoff.
func (b *builder) chooseUV() error {
	files, err := b.uvFiles()
	if err != nil {
		return err
	}
	isUnusable := func(name string) bool { return wheelVersion(name) == "" || files[name].IsYanked }
	wheels := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), isUnusable)
	slices.SortStableFunc(wheels, func(a, b string) int { return highestFirst(wheelVersion(a), wheelVersion(b)) })
	for _, name := range wheels {
		file := files[name]
		if file.Uploaded.IsZero() || !isSHA256(file.SHA256) {
			return fmt.Errorf("the index gives no upload time or no SHA-256 for %s; name one that does in %s",
				name, policy.ImagePyPI)
		}
		if !file.Uploaded.After(b.Cutoff) {
			b.UV = release{
				Name:      "uv",
				Version:   wheelVersion(name),
				Published: file.Uploaded.UTC().Truncate(time.Second),
				Path:      name,
				Index:     b.pypiIndex(),
				URL:       file.URL,
				SHA256:    file.SHA256,
			}
			b.say("  uv %s of %s", b.UV.Version, when(file.Uploaded))
			return nil
		}
	}
	return errors.New("it has no release for Linux from before the cutoff; shorten that with --cooldown")
}

// wheelURL returns where to fetch the chosen wheel. If the user has another index than the lock, it asks that index.
func (b *builder) wheelURL() (string, error) {
	if isPublic := b.pypiIndex() == publicPyPI; b.pypiIndex() == b.UV.Index || (isPublic && b.PyPI == "") {
		return b.UV.URL, nil
	}
	files, err := b.uvFiles()
	if err == nil && files[b.UV.Path].URL == "" {
		err = fmt.Errorf("%s does not list %s; name another mirror in %s", b.pypiIndex(), b.UV.Path, policy.ImagePyPI)
	}
	return files[b.UV.Path].URL, err
}
