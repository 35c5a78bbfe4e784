package microvm

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/backend/microvm/machine"
	"github.com/cordon/cordon/internal/backend/microvm/vmimage"
	"github.com/cordon/cordon/internal/backend/remote/bridge"
	"github.com/cordon/cordon/internal/backend/remote/copies"
	"github.com/cordon/cordon/internal/backend/scratch"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/program"
)

// bootError marks a machine that did not come up.
type bootError struct{ error }

// boot returns once the guest has sent its first byte.
func (b Backend) boot(image vmimage.Image) (*guest, error) {
	name, start, patience := "qemu-system-x86_64", startQEMU, 20*time.Second
	if b.driver() == firecracker {
		name, start = firecracker, startFirecracker
	}
	program, _, err := program.ForBackend(b.config, name)
	if err != nil {
		return nil, err
	}
	// The VMM's mounts keep these files alive, so the folder can be removed as soon as the VMM runs.
	folder, err := scratch.Make(b.config.Host.StateDir())
	if err != nil {
		return nil, err
	}
	defer folder.Remove()
	p := parts{
		program: hostfs.Resolve(program).Path, folder: folder.Path, hardware: hardwareFor(b.config.Policy.Limits()),
	}
	if err := p.makeFiles(image); err != nil {
		return nil, fmt.Errorf("cannot make the machine's files: %w", err)
	}
	// Emulation is never chosen by auto, which takes this backend only where KVM works.
	if why := b.noKVM(); why != nil && b.driver() != firecracker {
		p.emulatedKHz = counterKHz()
		patience = 2 * time.Minute
	} else if why == nil {
		p.mounts = append(p.mounts, bindFile(kvmDevice, kvmDevice, link.Device|link.Writable))
	}
	v, connect, err := start(p)
	if err != nil {
		return nil, err
	}
	defer time.AfterFunc(patience, v.stop).Stop()
	port, err := connect()
	if err == nil {
		err = copies.Expect(port, machine.Hello)
	}
	if err != nil {
		if port != nil {
			_ = port.Close()
		}
		err = v.explain(errors.New("it ended, or hung, and did not say why"))
		if why := b.noKVM(); why != nil && b.driver() == firecracker {
			return nil, fmt.Errorf("the guest did not boot (%w); Firecracker needs KVM, and %w", err, why)
		}
		return nil, bootError{fmt.Errorf("the guest did not boot (%w)", err)}
	}
	return &guest{vmm: v, session: bridge.Multiplex(port, true)}, nil
}

// parts are what a driver makes a machine of.
type parts struct {
	hardware
	program, folder string
	mounts          []link.Mount
}

func (p *parts) makeFiles(image vmimage.Image) error {
	initramfs, disk := p.folder+"/initramfs", p.folder+"/disk"
	p.mounts = []link.Mount{
		bindFile(image.Path(vmimage.Kernel), kernelFile, 0), bindFile(image.Path(vmimage.Root), rootFile, 0),
		bindFile(initramfs, initramfsFile, 0), bindFile(disk, diskFile, link.Writable|link.NoExec),
	}
	blank := hostfs.Entry{Dir: unix.AT_FDCWD, Name: image.Path(vmimage.Blank)}
	return errors.Join(
		writeInitramfs(initramfs, image),
		blank.CopyTo(hostfs.Entry{Dir: unix.AT_FDCWD, Name: disk}),
		os.Chmod(disk, 0o600),
	)
}

// connector returns the link, or fails once the VMM has ended.
type connector func() (io.ReadWriteCloser, error)

func startQEMU(p parts) (*vmm, connector, error) {
	ends, err := link.SocketPair()
	if err != nil {
		return nil, nil, err
	}
	defer unix.Close(ends[1])
	_ = unix.SetNonblock(ends[0], true) // so that a Close ends a Read
	port := os.NewFile(uintptr(ends[0]), "link")
	v, err := startVMM(append([]string{p.program}, qemuArguments(p.hardware)...), p.mounts, ends[1])
	if err != nil {
		_ = port.Close()
	}
	return v, func() (io.ReadWriteCloser, error) { return port, nil }, err
}

func startFirecracker(p parts) (*vmm, connector, error) {
	// The folder's own path may be too long for a socket's address.
	dir, err := os.Open(p.folder) //nolint:forbidigo // it is in Cordon's state directory
	if err != nil {
		return nil, nil, err
	}
	defer dir.Close()
	address := &net.UnixAddr{Name: "/proc/self/fd/" + strconv.Itoa(int(dir.Fd())) + "/link"}
	listener, err := net.ListenUnix("unix", address)
	if err != nil {
		return nil, nil, err
	}
	listener.SetUnlinkOnClose(false)
	v, err := startVMM(append([]string{p.program}, firecrackerArguments()...), append(p.mounts,
		link.Mount{Op: link.File, Path: configFile, Source: firecrackerConfig(p.hardware)},
		link.Mount{Op: link.Tmpfs, Flags: link.Create | link.Writable | link.NoExec, Path: vsockDir, Source: "4096"},
		bindFile(p.folder+"/link", vsockListener(), link.Socket)))
	if err != nil {
		return nil, nil, errors.Join(err, listener.Close())
	}
	go func() {
		<-v.ended
		_ = listener.Close()
	}()
	return v, func() (io.ReadWriteCloser, error) {
		defer listener.Close()
		return listener.Accept()
	}, nil
}
