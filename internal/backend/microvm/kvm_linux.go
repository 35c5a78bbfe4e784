package microvm

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const kvmDevice = "/dev/kvm"

// checkKVM makes an empty machine, and says why if it cannot.
var checkKVM = sync.OnceValue(func() error {
	const createMachine = 0xAE01
	// Some hosts offer a KVM without VT-x or AMD-V. Only a special kernel boots there, and any other hangs.
	info, _ := os.ReadFile("/proc/cpuinfo") //nolint:forbidigo // no sandbox can shape the host's /proc
	flags := strings.Fields(string(info))
	if !slices.Contains(flags, "vmx") && !slices.Contains(flags, "svm") {
		return errors.New("this processor offers neither VT-x nor AMD-V")
	}
	kvm, err := unix.Open(kvmDevice, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.EACCES) {
		return errors.New("you may not open " + kvmDevice + " (join the kvm group)")
	}
	if err != nil {
		return fmt.Errorf("%s cannot be opened (%w)", kvmDevice, err)
	}
	defer unix.Close(kvm)
	var machine int
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		machine, err = unix.IoctlRetInt(kvm, createMachine)
	}
	if err != nil {
		return fmt.Errorf("KVM makes no machine (%w)", err)
	}
	return unix.Close(machine)
})
