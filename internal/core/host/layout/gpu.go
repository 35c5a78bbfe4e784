package layout

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// In these tables, only the last name of a path may be a pattern.
var (
	// gpuDevices each mean that there is a GPU. /dev/dri/card* and /dev/nvidia-modeset drive the screen, and stay out.
	gpuDevices = []string{"/dev/nvidia[0-9]*", "/dev/dri/renderD*", "/dev/dxg"}
	// gpuHelpers are the drivers' other devices.
	gpuHelpers = []string{
		"/dev/nvidiactl", "/dev/nvidia-uvm*", "/dev/nvidia-nv*", "/dev/nvidia-caps/*",
		"/dev/nvidia-caps-imex-channels/*", "/dev/kfd",
	}
	// gpuFiles are what the drivers' libraries read. /proc/driver is in every /proc.
	gpuFiles = []string{
		"/usr/lib/wsl", "/run/opengl-driver",
		"/sys/module/nvidia*", "/sys/module/amdgpu", "/sys/class/kfd/kfd",
		"/sys/devices/system/node", "/sys/devices/system/memory/block_size_bytes",
	}
	// gpuCards are links to the cards' own folders. The rest of /sys tells of other hardware, and stays out.
	gpuCards = []string{"/sys/bus/pci/drivers/nvidia/*:*", "/sys/bus/pci/drivers/amdgpu/*:*"}
)

// grantGPU shows the devices and files that CUDA and ROCm need.
func (p *planner) grantGPU() error {
	if !p.Policy.On(policy.GPU) {
		return nil
	}
	origin := p.Policy.Origin(policy.GPU)
	if p.grantDevices(gpuDevices, origin) == 0 {
		const format = "%s: there is no GPU, as this host has none of %s; load its driver, or leave %s off"
		return fmt.Errorf(format, origin, strings.Join(gpuDevices, ", "), policy.GPU)
	}
	p.grantDevices(gpuHelpers, origin)
	for _, name := range matching(gpuFiles...) {
		p.grantPath(name, origin)
	}
	for _, card := range matching(gpuCards...) {
		p.grantPath(card, origin)
		p.grantPath("/sys/bus/pci/devices/"+path.Base(card), origin)
	}
	for _, node := range matching("/sys/class/drm/renderD*", "/sys/class/drm/card*") {
		p.grantPath(node, origin)
		p.grantPath(node+"/device", origin)
		// libdrm finds a node by its number.
		if number, _ := hostfs.ReadFile(node+"/dev", 4096); len(number) > 0 {
			p.grantPath("/sys/dev/char/"+strings.TrimSpace(string(number)), origin)
		}
	}
	p.passVisible("CUDA_HOME", "CUDA_PATH", "ROCM_PATH", "HIP_PATH")
	p.passLibraryPath()
	p.checkCUDA(origin)
	return nil
}

// grantDevices shows the character devices that match, and counts them.
func (p *planner) grantDevices(patterns []string, origin string) (count int) {
	for _, name := range matching(patterns...) {
		if p.fs.Resolve(name).Mode&fs.ModeCharDevice != 0 && p.grantPath(name, origin) {
			count++
		}
	}
	return count
}

// passLibraryPath passes the folders of LD_LIBRARY_PATH that are there and that no command can write to. Many
// installations of the toolkits are found in no other way.
func (p *planner) passLibraryPath() {
	value, _ := p.Host.Getenv("LD_LIBRARY_PATH")
	dirs := slices.DeleteFunc(strings.Split(value, ":"), func(dir string) bool {
		place := p.fs.Resolve(dir)
		return !path.IsAbs(dir) || !p.shows(place) || p.isHostile(place.Path) || p.plantedLink(place, nil) != ""
	})
	if len(dirs) > 0 {
		p.plan.Env["LD_LIBRARY_PATH"] = strings.Join(dirs, ":")
	}
}

// checkCUDA warns of what would make CUDA fail with no more than an error's number.
func (p *planner) checkCUDA(origin string) {
	if !p.isVisible("/dev/nvidiactl") {
		return
	}
	if !p.isVisible("/dev/nvidia-uvm") {
		p.warn("%s: CUDA needs /dev/nvidia-uvm, and cannot make it in a sandbox; run `nvidia-modprobe -u -c 0` first",
			origin)
	}
	if os.Geteuid() == 0 {
		p.warn("%s: a recent CUDA fails with error 304 where /proc is read-only, as it is for root; "+
			"run as another user", origin)
	}
}

// matching returns the paths that exist, given patterns with wildcards only in their last name.
func matching(patterns ...string) (names []string) {
	const mostEntries = 10_000
	for _, pattern := range patterns {
		entries, _, _ := hostfs.List(path.Dir(pattern), mostEntries)
		for _, entry := range entries {
			if matches, _ := path.Match(path.Base(pattern), entry.Name()); matches {
				names = append(names, path.Join(path.Dir(pattern), entry.Name()))
			}
		}
	}
	slices.Sort(names)
	return names
}
