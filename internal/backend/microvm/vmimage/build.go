package vmimage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"runtime"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/program"
)

// Recipe says what goes into an image.
type Recipe struct {
	// Root and Kernel are archives. What is not given comes from Debian.
	Root, Kernel string
	Suite        string
	Mirrors      []string
	// Packages are added to the usual ones.
	Packages []string
}

// DefaultSuite is the Debian release that the tests boot.
const DefaultSuite = "bookworm"

const (
	usualPackages = "ca-certificates,curl,git,less,procps,ripgrep"
	kernelPackage = "linux-image-cloud-amd64"
)

// ErrArchitecture is the error on any other processor.
var ErrArchitecture = errors.New("the microvm backend runs only on Linux for x86-64; use gvisor or podman")

type builder struct {
	Recipe
	ctx      context.Context
	config   *config.Config
	progress io.Writer
	image    Image
}

// Build replaces the current image in one step, or leaves it as it is.
func Build(ctx context.Context, c *config.Config, recipe Recipe, progress io.Writer) (Image, error) {
	store := program.BackendHost(c).XDG("DATA", storeDir)
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return Image{}, ErrArchitecture
	}
	if store == "" {
		return Image{}, errors.New("there is nowhere to keep the image; set HOME or XDG_DATA_HOME")
	}
	store = hostfs.Resolve(store).Path
	b := &builder{Recipe: recipe, ctx: ctx, config: c, progress: progress}
	if err := errors.Join(b.check(), hostfs.MakeDir(store, 0o755)); err != nil {
		return Image{}, err
	}
	unlock, err := hostfs.Lock(store)
	if err != nil {
		return Image{}, err
	}
	defer unlock()
	defer removeOldImages(store)
	if b.image.Dir, err = os.MkdirTemp(store, "image-"); err != nil {
		return Image{}, err
	}
	steps := []struct {
		what string
		do   func() error
	}{
		{"unpacking the kernel", b.addKernel},
		{"unpacking the system", b.unpackRoot},
		{"making the disks", b.makeDisks},
		{"installing", b.install},
	}
	for i, step := range steps {
		fmt.Fprintf(progress, "cordon: build %d/%d: %s\n", i+1, len(steps), step.what)
		if err := step.do(); err != nil {
			return Image{}, fmt.Errorf("%s: %w", step.what, err)
		}
	}
	return b.image, nil
}

// check finds what is missing before the slow steps do.
func (b *builder) check() error {
	for _, archive := range []string{b.Root, b.Kernel} {
		if archive == "" {
			if _, err := b.command("mmdebstrap"); err != nil {
				return fmt.Errorf("%w, or give both --root and --kernel", err)
			}
			continue
		}
		file, err := hostfs.OpenRegular(archive)
		if err != nil {
			return err
		}
		_ = file.Close()
	}
	_, err := b.command("mke2fs")
	return err
}

// removeOldImages removes every image but the current one, including what a killed build has left. A running guest
// keeps its own files open.
func removeOldImages(store string) {
	current, _ := os.Readlink(path.Join(store, currentLink))
	entries, _, _ := hostfs.List(store, 0)
	for _, entry := range entries {
		if name := entry.Name(); name != current && name != currentLink {
			_ = hostfs.RemoveAll(path.Join(store, name))
		}
	}
}

// fromDebian has mmdebstrap write an archive, and passes it to use.
func (b *builder) fromDebian(use func(io.Reader) error, options ...string) error {
	options = append(options, "--format=tar", "--", b.Suite, "-")
	if err := b.pipe(nil, use, "mmdebstrap", append(options, b.Mirrors...)...); err != nil {
		return fmt.Errorf("%w; it needs a Debian mirror (--mirror), "+
			"and as a plain user the uidmap package and a range in /etc/subuid", err)
	}
	return nil
}

func (b *builder) unpackRoot() error {
	unpack := func(archive io.Reader) error { return unpackTree(archive, b.image.Path(treeDir)) }
	if b.Root != "" {
		return b.fromFile(b.Root, unpack)
	}
	packages := append([]string{usualPackages}, b.Packages...)
	return b.fromDebian(unpack, "--variant=apt", "--include="+strings.Join(packages, ","))
}

// install flushes the image to disk, and makes it the current one.
//
//nolint:forbidigo // the image's folder is new, in Cordon's own data directory, and a run vets it before use
func (b *builder) install() error {
	b.image.Built = time.Now().UTC().Truncate(time.Second)
	about, _ := json.Marshal(b.image) // it holds only a string and a time
	err := errors.Join(os.WriteFile(b.image.Path(aboutFile), about, 0o644), os.Chmod(b.image.Dir, 0o755))
	written, _ := hostfs.Walk(b.image.Dir, func(string, os.DirEntry) (match, descend bool) { return true, true })
	for _, name := range append(written, b.image.Dir) {
		if file, openErr := os.Open(name); openErr == nil {
			err = errors.Join(err, file.Sync(), file.Close())
		}
	}
	link := b.image.Dir + ".link"
	if err = errors.Join(err, b.ctx.Err(), os.Symlink(path.Base(b.image.Dir), link)); err != nil {
		return err
	}
	return os.Rename(link, path.Join(path.Dir(b.image.Dir), currentLink))
}
