package image

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/agent/published"
	"github.com/cordon/cordon/internal/feature/trust"
)

const (
	lockVersion = 1
	maxLockSize = 1 << 20
)

type lockFile struct {
	Version int `json:"version"`
	// Images has the choices for each architecture, by Go's name for it.
	Images map[string]*choices `json:"images"`
}

// choices are the exact versions of everything in an image.
type choices struct {
	Cutoff time.Time `json:"cutoff"`
	Base   base      `json:"base"`
	Debian []archive `json:"debian"`
	// Agents has each agent's release, by the name of its program.
	Agents map[string]release `json:"agents"`
	UV     release            `json:"uv"`
}

type base struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
	// ID is the hash of the image's config, which is the same at any mirror.
	ID       string    `json:"id"`
	Suite    string    `json:"suite"`
	Created  time.Time `json:"created,omitzero"`
	Floating bool      `json:"floating,omitempty"`
}

type archive struct {
	URL      string    `json:"url"`
	Suite    string    `json:"suite"`
	Date     time.Time `json:"date"`
	Packages []release `json:"packages"`
}

type release struct {
	Name      string    `json:"name"`
	Version   string    `json:"version"`
	Published time.Time `json:"published,omitzero"`
	// Path is relative to the archive or the registry. For a wheel it is the file's name, which Index listed at URL.
	Path   string `json:"path"`
	Index  string `json:"index,omitempty"`
	URL    string `json:"url,omitempty"`
	SHA256 string `json:"sha256"`
}

func parseLock(name string, data []byte) (*lockFile, error) {
	var file lockFile
	err := json.Unmarshal([]byte(hostfs.PlainText(string(data))), &file)
	if file.Version > lockVersion {
		return nil, fmt.Errorf("%s has format %d, and this Cordon reads %d; update Cordon",
			name, file.Version, lockVersion)
	} else if err == nil && (file.Version != lockVersion || len(file.Images) == 0) {
		err = errors.New("it has no version, or no image")
	}
	for _, image := range file.Images {
		err = cmp.Or(err, image.check())
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w); restore it, or remove it and run `cordon lock`", name, err)
	}
	return &file, nil
}

func isSHA256(text string) bool {
	return len(text) == 2*sha256.Size && strings.Trim(text, "0123456789abcdef") == ""
}

// check accepts only values that are safe in a URL, a file's name or podman's arguments.
func (c *choices) check() error {
	if c == nil || !c.Base.isValid() {
		return errors.New("the base needs a name, a digest and an id")
	}
	for _, agent := range published.All {
		if _, isThere := c.Agents[agent.Program]; !isThere {
			return errors.New("it lacks " + agent.Program)
		}
	}
	for _, r := range c.releases() {
		if !isSHA256(r.SHA256) || !fs.ValidPath(r.Path) {
			return fmt.Errorf("%.100q needs a path and a SHA-256", r.Name)
		}
		if r.Published.After(c.Cutoff) {
			return fmt.Errorf("%.100q is from after the cutoff", r.Name)
		}
	}
	return nil
}

func (b base) isValid() bool {
	return policy.IsImageName(b.Name) && isSHA256(strings.TrimPrefix(b.Digest, "sha256:")) && isSHA256(b.ID)
}

func (c *choices) releases() []release {
	all := []release{c.UV}
	for _, agent := range published.All {
		all = append(all, c.Agents[agent.Program])
	}
	for _, a := range c.Debian {
		all = append(all, a.Packages...)
	}
	return all
}

func (f *lockFile) text() []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(f) // cannot fail, as it holds only strings and valid times
	return text.Bytes()
}

// Lock makes the choices, writes them to the workspace's lock file, and approves that file. It returns the path.
func (r *Recipe) Lock(ctx context.Context, progress io.Writer) (string, error) {
	// An existing file must be approved already, as its entries for other architectures will be approved with it.
	file, err := r.workspaceLock()
	if err != nil {
		return "", err
	}
	if file == nil {
		file = &lockFile{lockVersion, map[string]*choices{}}
	}
	b, err := r.begin(ctx, progress)
	if err != nil {
		return "", err
	}
	defer b.end()
	if err := b.run("lock", b.resolving()); err != nil {
		return "", err
	}
	file.Images[runtime.GOARCH] = b.choices
	name := path.Join(r.config.Origin, paths.LockFile)
	text := file.text()
	if len(text) > maxLockSize {
		return "", errors.New("the lock would be over 1 MiB; name fewer packages")
	}
	output, err := hostfs.OpenOutput(name, func(string) bool { return true })
	if err != nil {
		return "", err
	}
	defer output.Close()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	output.Durable = true
	if err := output.Replace(text); err != nil {
		return "", err
	}
	store := trust.Open(r.config.Host, r.config.Origin)
	files, err := store.Files()
	files = slices.DeleteFunc(files, func(f *trust.File) bool {
		return f.Path != paths.LockFile || f.SHA256 != fmt.Sprintf("%x", sha256.Sum256(text))
	})
	if err = cmp.Or(err, store.Approve(files)); err != nil {
		return "", fmt.Errorf("%s is written, and cannot be approved: %w", name, err)
	}
	return name, nil
}
