// Package image builds the podman backend's image. Everything in the image was published before one cutoff, which
// the cooldown sets, and a lock file can pin all of it.
//
// Start with recipe.go, which says what an image is made from, and then Recipe.Build in build.go. base.go,
// debian.go, uv.go and agents.go each choose one part.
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
	// ErrUntrusted means that the workspace's lock file has not been approved.
	ErrUntrusted = errors.New(paths.LockFile + " is not approved, and it chooses the programs in the image")
)

// settings decide what a build chooses. Their JSON is hashed into the image's name, so the fields must not change.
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
	// binary is the path of Cordon's binary for Linux.
	binary string
	// lock is nil if the choices are still to be made.
	lock *choices
	// isOwn means that the workspace's config or a lock shapes the image, so other workspaces must not get it.
	isOwn bool
	// plain, if it is set, is this recipe without the flags of `cordon build`. Runs look for that recipe's image.
	plain *Recipe
}

// Unlocked returns the recipe without any lock. It takes the cooldown from the user's own config files, so that
// neither a run's flag nor a repository can move the cutoff of an image that all workspaces share.
func Unlocked(c *config.Config, binary string) *Recipe {
	p := c.Policy
	r := &Recipe{config: c, binary: binary, settings: settings{
		Window:       defaultWindow,
		BaseImage:    p.Text(policy.ImageBase),
		NPM:          p.Text(policy.ImageNPM),
		PyPI:         p.Text(policy.ImagePyPI),
		FloatingBase: p.On(policy.ImageFloatingBase),
	}}
	r.TakeCooldown(c.OwnPolicy())
	inWorkspaceFile := path.Join(c.Origin, config.WorkspaceFile) + ":"
	for entry := range p.All() {
		r.isOwn = r.isOwn || (entry.Key.IsForImage() && strings.HasPrefix(entry.Origin, inWorkspaceFile))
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

// TakeCooldown uses a policy's cooldown, if the policy sets one.
func (r *Recipe) TakeCooldown(p *policy.Policy) {
	if !p.IsDefault(policy.Cooldown) {
		r.Window = p.CooldownWindow()
	}
}

// For returns the recipe with the workspace's lock, if the workspace has one.
func For(c *config.Config, binary string) (*Recipe, error) {
	r := Unlocked(c, binary)
	file, err := r.workspaceLock()
	if err != nil || file == nil {
		return r, err
	}
	return r, r.use(file, paths.LockFile)
}

// StandFor gives the image the name and the inputs of plain's image, so that runs use it.
func (r *Recipe) StandFor(plain *Recipe) { r.plain = plain }

// UseLock uses a lock file that the user has named. The image is then named for that lock, and is not the shared one.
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
	r.isOwn = true
	r.lock = file.Images[runtime.GOARCH]
	if r.lock == nil {
		return fmt.Errorf("%s has no image for %s; add one with `cordon lock`", name, runtime.GOARCH)
	}
	return nil
}

// IsLocked reports whether a lock has made all of a build's choices.
func (r *Recipe) IsLocked() bool { return r.lock != nil }

// checkCutoff refuses a lock that is newer than the administrator's cooldown allows.
func (r *Recipe) checkCutoff() error {
	ceiling := r.config.Ceiling()
	if r.lock != nil && ceiling.CooldownWindow() > 0 && time.Since(r.lock.Cutoff) < ceiling.CooldownWindow() {
		return fmt.Errorf("the lock's cutoff, %s, is within the cooldown of %s; run `cordon lock` again",
			when(r.lock.Cutoff), ceiling.Origin(policy.Cooldown))
	}
	return nil
}

// CheckWorkspaceLock fails if the workspace has a lock file that is damaged or not approved.
func (r *Recipe) CheckWorkspaceLock() error {
	_, err := r.workspaceLock()
	return err
}

// workspaceLock reads the workspace's approved lock file. It returns nil if there is none.
func (r *Recipe) workspaceLock() (*lockFile, error) {
	data, err := hostfs.ReadBeneath(r.config.Origin, paths.LockFile, maxLockSize)
	if hostfs.IsAbsent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the lock: %w; it must be a plain file within the workspace", err)
	}
	file, err := parseLock(paths.LockFile, data)
	isTrusted, _ := trust.Open(r.config.Host, r.config.Origin).Vouch(paths.LockFile, data)
	if err == nil && !isTrusted {
		return nil, ErrUntrusted
	}
	return file, err
}

// digest hashes what decides the image's content: the lock, or else the settings.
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

// Name returns the image's name.
func (r *Recipe) Name() string {
	if r.isOwn {
		digest := r.digest()
		return fmt.Sprintf("%s:%x", repository, digest[:8])
	}
	return repository + ":latest"
}

// Inputs returns a hash of everything that a build is given. The image has it as a label.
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

// Staleness says that the image was built from other inputs, or returns "" if it is current.
func (r *Recipe) Staleness() (string, error) {
	found, err := r.inspect(r.Name())
	if now := r.Inputs(); err == nil && found.Labels[inputsLabel] != now {
		const stale = "the image %s is stale: its inputs were %.16s, and are now %s; run `cordon build`"
		return fmt.Sprintf(stale, r.Name(), cmp.Or(found.Labels[inputsLabel], "unknown"), now), nil
	}
	return "", err
}
