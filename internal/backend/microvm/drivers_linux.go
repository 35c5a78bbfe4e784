package microvm

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/backend/microvm/machine"
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// These are the paths within the VMM's walls, so no name of the user's gets into its options.
const (
	kernelFile    = "/machine/kernel"
	initramfsFile = "/machine/initramfs"
	rootFile      = "/machine/root"
	diskFile      = "/machine/disk"
	configFile    = "/machine/config.json"
	vsockDir      = "/machine/link"
	vsockFile     = vsockDir + "/vsock"
)

// hardware is the size of a machine.
type hardware struct {
	mebibytes, cores int64
	// emulatedKHz is the rate of the time-stamp counter, or 0 under KVM.
	emulatedKHz int64
}

func hardwareFor(limits policy.Limits) hardware {
	// Sizes are in MiB. room is added to a memory limit for the kernel, Cordon and a page cache.
	const room, usual, least, maxCores = 384, 4096, 512, 32
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host)
	all := int64(host.Totalram * uint64(host.Unit) >> 20)
	h := hardware{mebibytes: min(usual, all/2), cores: min(int64(runtime.NumCPU()), maxCores)}
	if limits.Memory > 0 {
		h.mebibytes = min(limits.Memory>>20+room, all)
	}
	if limits.CPUs > 0 {
		h.cores = min(h.cores, backend.Cores(limits))
	}
	h.mebibytes = max(h.mebibytes, least)
	return h
}

// kernelArguments make the VMM exit when the guest's PID 1 does.
const kernelArguments = "console=ttyS0 quiet loglevel=1 panic=-1 cryptomgr.notests " +
	"lsm=landlock,yama rdinit=" + machine.Program

// qemuOptions give the machine no monitor, no network, and no device but two disks and two serial ports. The link is
// QEMU's descriptor 3.
const qemuOptions = `-machine microvm,rtc=on -nodefaults -no-user-config -no-reboot
	-display none -monitor none -nic none -serial stdio
	-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny
	-kernel ` + kernelFile + ` -initrd ` + initramfsFile + `
	-drive if=none,id=root,format=raw,readonly=on,file.locking=off,file.filename=` + rootFile + `
	-device virtio-blk-device,drive=root
	-drive if=none,id=disk,format=raw,cache=unsafe,werror=report,file.locking=off,file.filename=` + diskFile + `
	-device virtio-blk-device,drive=disk
	-chardev socket,id=link,fd=3 -device virtio-serial-device,max_ports=2
	-device virtserialport,chardev=link,name=cordon`

func qemuArguments(h hardware) []string {
	list := strings.Fields(qemuOptions)
	list = append(list, "-m", fmt.Sprint(h.mebibytes, "M"), "-smp", strconv.FormatInt(h.cores, 10))
	if h.emulatedKHz == 0 {
		return append(list, "-accel", "kvm", "-cpu", "host", "-append", kernelArguments+" reboot=t")
	}
	// Westmere has the instructions that current programs take for granted. An emulated processor does not speculate,
	// and so needs no mitigations.
	emulated := fmt.Sprint(" reboot=t mitigations=off no_timer_check tsc=reliable tsc_early_khz=", h.emulatedKHz)
	return append(list, "-accel", "tcg", "-cpu", "Westmere,+rdrand", "-append", kernelArguments+emulated)
}

func firecrackerArguments() []string { return []string{"--no-api", "--config-file", configFile} }

// vsockListener is where Firecracker takes a connection that the guest makes to the link's port.
func vsockListener() string { return vsockFile + "_" + strconv.Itoa(machine.VsockPort) }

func firecrackerConfig(h hardware) string {
	type object = map[string]any
	const firstGuest = 3
	drive := func(id, file string, isReadOnly bool) object {
		return object{"drive_id": id, "path_on_host": file, "is_root_device": false, "is_read_only": isReadOnly}
	}
	data, _ := json.Marshal(object{ // it holds only plain values
		"boot-source": object{
			"kernel_image_path": kernelFile, "initrd_path": initramfsFile,
			"boot_args": kernelArguments + " reboot=k i8042.noaux i8042.nomux i8042.dumbkbd " + machine.OnVsock,
		},
		"drives":         []object{drive("root", rootFile, true), drive("disk", diskFile, false)},
		"machine-config": object{"vcpu_count": h.cores, "mem_size_mib": h.mebibytes, "smt": false},
		"vsock":          object{"guest_cid": firstGuest, "uds_path": vsockFile},
	})
	return string(data)
}
