// Package image makes the podman backend's image, with all of it held to one cutoff.
package image

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"runtime"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/trust"
)

const (
	repository  = "localhost/cordon"
	defaultBase = "docker.io/library/debian:bookworm-" + policy.DateMark + "-slim"
	// Programs is where the image has the agents.
	Programs = "/usr/local/bin/"

	defaultWindow = 14 * 24 * time.Hour
)

var (
	// ErrAbsent means that the image has not been built.
	ErrAbsent = errors.New("the image has not been built; the first run does that, and so does `cordon build`")
	// ErrUntrusted is about the workspace's lock file.
	ErrUntrusted = errors.New(paths.LockFile + " is not approved, and it chooses the programs in the image")
)

// settings decide what a build chooses.
type settings struct {
	Window               time.Duration
	BaseImage, NPM, PyPI string
	FloatingBase         bool
	Mirrors, Packages    []string
}

// Recipe is what one workspace's image is made from.
type Recipe struct {
	settings
	config *config.Config
	// binary is Cordon's, for Linux.
	binary string
	// lock is nil if the choices are still to be made.
	lock *choices
	// isOwn means that the workspace has a part in it, and so it is not for other workspaces.
	isOwn bool
	// plain, if it is set, is this recipe without a build's flags. Runs know only that one.
	plain *Recipe
}

// Unlocked takes the cooldown of the user's own files, so that no run's flag and no repository moves the cutoff of an image that all share.
func Unlocked(c *config.Config, binary string) *Recipe {
	p := c.Policy
	r := &Recipe{config: c, binary: binary, settings: settings{
		Window: defaultWindow, BaseImage: p.Text(policy.ImageBase), NPM: p.Text(policy.ImageNPM), PyPI: p.Text(policy.ImagePyPI), FloatingBase: p.On(policy.ImageFloatingBase),
	}}
	r.TakeCooldown(c.OwnPolicy())
	for entry := range p.All() {
		r.isOwn = r.isOwn || (entry.Key.IsImages() && strings.HasPrefix(entry.Origin, path.Join(c.Origin, config.WorkspaceFile)+":"))
		switch entry.Key {
		case policy.ImageDebian:
			r.Mirrors = append(r.Mirrors, entry.Text)
		case policy.ImagePackages:
			r.Packages = append(r.Packages, entry.Text)
		default:
		}
	}
	return r
}

// TakeCooldown does nothing if p sets none.
func (r *Recipe) TakeCooldown(p *policy.Policy) {
	if !p.IsDefault(policy.Cooldown) {
		r.Window = p.Window()
	}
}

// For returns the recipe with the workspace's lock, if that has one.
func For(c *config.Config, binary string) (*Recipe, error) {
	r := Unlocked(c, binary)
	file, err := r.workspaceLock()
	if err != nil || file == nil {
		return r, err
	}
	return r, r.use(file, paths.LockFile)
}

// StandFor has the image pass for the one that plain describes.
func (r *Recipe) StandFor(plain *Recipe) { r.plain = plain }

// UseLock takes a file that the user has named. The image is then that lock's own, so no other workspace gets it.
func (r *Recipe) UseLock(name string) error {
	data, err := hostfs.ReadFile(name, maxLockSize)
	if err != nil {
		return fmt.Errorf("cannot read the lock: %w", err)
	}
	file, err := parseLock(name, data)
	if err != nil {
		return err
	}
	return r.use(file, name)
}

func (r *Recipe) use(file *lockFile, name string) error {
	if r.isOwn, r.lock = true, file.Images[runtime.GOARCH]; r.lock == nil {
		return fmt.Errorf("%s has no image for %s; add one with `cordon lock`", name, runtime.GOARCH)
	}
	return nil
}

// IsLocked reports whether a build will resolve nothing.
func (r *Recipe) IsLocked() bool { return r.lock != nil }

// checkCutoff holds a lock to the administrator's cooldown.
func (r *Recipe) checkCutoff() error {
	ceiling := r.config.Ceiling()
	if r.lock != nil && ceiling.Window() > 0 && time.Since(r.lock.Cutoff) < ceiling.Window() {
		return fmt.Errorf("the lock's cutoff, %s, is within the cooldown of %s; run `cordon lock` again", when(r.lock.Cutoff), ceiling.Origin(policy.Cooldown))
	}
	return nil
}

// CheckWorkspaceLock returns nil if there is none, or one that may be added to.
func (r *Recipe) CheckWorkspaceLock() error {
	_, err := r.workspaceLock()
	return err
}

// workspaceLock returns nil if there is none.
func (r *Recipe) workspaceLock() (*lockFile, error) {
	data, err := hostfs.ReadBeneath(r.config.Origin, paths.LockFile, maxLockSize)
	if hostfs.IsAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the lock: %w; it must be a plain file within the workspace", err)
	}
	file, err := parseLock(paths.LockFile, data)
	if isTrusted, _ := trust.Open(r.config.Host, r.config.Origin).Vouch(paths.LockFile, data); err == nil && !isTrusted {
		return nil, ErrUntrusted
	}
	return file, err
}

func (r *Recipe) digest() [sha256.Size]byte {
	var decides any = r.settings
	if r.lock != nil {
		decides = r.lock
	} else if r.plain != nil {
		decides = r.plain.settings
	}
	data, _ := json.Marshal(decides)
	return sha256.Sum256(data)
}

// Name is the image's.
func (r *Recipe) Name() string {
	if digest := r.digest(); r.isOwn {
		return fmt.Sprintf("%s:%x", repository, digest[:8])
	}
	return repository + ":latest"
}

// Inputs hashes all that a build is given.
func (r *Recipe) Inputs() string {
	hash := sha256.New()
	fmt.Fprint(hash, r.digest(), installScript(), usualPackages)
	if binary, err := hostfs.OpenRegular(r.binary); err == nil {
		defer binary.Close()
		_, _ = io.Copy(hash, binary)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

// HasBuiltAny reports whether this user has ever begun a build.
func (r *Recipe) HasBuiltAny() bool { return hostfs.Resolve(r.cacheDir()).Exists }

func (r *Recipe) cacheDir() string { return path.Join(r.config.Host.StateDir(), "downloads/v1") }

// Staleness returns "" if the image was built from these inputs.
func (r *Recipe) Staleness() (string, error) {
	found, err := r.inspect(r.Name())
	if now := r.Inputs(); err == nil && found.Labels[inputsLabel] != now {
		return fmt.Sprintf("the image %s is stale: its inputs were %.16s, and are now %s; run `cordon build`", r.Name(), cmp.Or(found.Labels[inputsLabel], "unknown"), now), nil
	}
	return "", err
}
