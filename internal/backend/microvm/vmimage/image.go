// Package vmimage builds and finds the kernel and the disks that the microvm backend boots.
// Start with Image, and then Build.
package vmimage

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// storeDir is in the data directory. Its last name is the format's version.
const storeDir = "cordon/microvm/v1"

// The names in the store, and in an image's folder.
const (
	currentLink = "current"
	aboutFile   = "image.json"
	// Kernel is an uncompressed ELF file.
	Kernel = "vmlinux"
	// Modules is a folder of NAME.ko.
	Modules = "modules"
	// Root is the system's files, as ext4.
	Root = "root.ext4"
	// Blank is a sparse, empty ext4, which each run gets a copy of.
	Blank = "blank.ext4"
)

// The modules that a guest loads, in that order, unless they are built in.
var (
	BaseModules   = []string{"virtio_ring", "virtio", "virtio_mmio", "virtio_blk", "overlay"}
	SerialModules = []string{"virtio_console"}
	VsockModules  = []string{"vsock", "vmw_vsock_virtio_transport_common", "vmw_vsock_virtio_transport"}
)

// Image is one build.
type Image struct {
	// Dir is a real path.
	Dir     string    `json:"-"`
	Release string    `json:"kernel"`
	Built   time.Time `json:"built"`
}

// ErrAbsent means that no image has been built.
var ErrAbsent = errors.New("the microvm backend has no image; make one with `cordon build --backend microvm`")

// Current returns the image that was built last.
func Current(host config.Host) (Image, error) {
	store := host.XDG("DATA", storeDir)
	place := hostfs.Resolve(path.Join(store, currentLink))
	if store == "" || !place.Exists {
		return Image{}, ErrAbsent
	}
	image := Image{Dir: place.Path}
	data, err := hostfs.ReadFile(image.Path(aboutFile), 1<<20)
	if err == nil {
		err = json.Unmarshal(data, &image)
	}
	if err != nil {
		return Image{}, fmt.Errorf("%w, as the one in %s is damaged (%w)", ErrAbsent, image.Dir, err)
	}
	return image, nil
}

// Path returns where one of the image's files is.
func (i Image) Path(name string) string { return path.Join(i.Dir, name) }
