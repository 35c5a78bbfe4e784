package notify

import (
	"bytes"
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Read copies from the caller's memory.
func (c *Caller) Read(address uint64, into []byte) error {
	return c.transfer(unix.SYS_PROCESS_VM_READV, address, into)
}

// Write copies to the caller's memory.
func (c *Caller) Write(address uint64, data []byte) error {
	return c.transfer(unix.SYS_PROCESS_VM_WRITEV, address, data)
}

// ReadValue copies a C value from the caller's memory.
func ReadValue[T any](c *Caller, address uint64) (value T, err error) {
	err = c.Read(address, bytesOf(&value))
	return value, err
}

// WriteValue copies a C value to the caller's memory.
func WriteValue[T any](c *Caller, address uint64, value *T) error {
	return c.Write(address, bytesOf(value))
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

func (c *Caller) transfer(call uintptr, address uint64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	local := unix.Iovec{Base: &data[0], Len: uint64(len(data))}
	remote := unix.RemoteIovec{Base: uintptr(address), Len: len(data)}
	size, _, errno := unix.RawSyscall6(call, uintptr(c.tid),
		uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
	if errno == unix.EPERM {
		size = c.transferByFile(call, address, data)
		errno = 0
	}
	if errno != 0 || int(size) != len(data) {
		return unix.EFAULT
	}
	return nil
}

// transferByFile is for a container whose own filter refuses process_vm_readv, as containerd's did up to 1.6.
func (c *Caller) transferByFile(call uintptr, address uint64, data []byte) uintptr {
	flags, move := unix.O_RDONLY, unix.Pread
	if call == unix.SYS_PROCESS_VM_WRITEV {
		flags, move = unix.O_WRONLY, unix.Pwrite
	}
	memory, err := unix.Openat(c.thread().proc, "mem", flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(memory)
	size, _ := move(memory, data, int64(address))
	return uintptr(max(size, 0))
}

// ReadString reads a C string of up to PATH_MAX bytes, and never reads past the page that ends it.
func (c *Caller) ReadString(address uint64) (string, error) {
	const usualLength = 256
	page := uint64(os.Getpagesize())
	for have, want := uint64(0), uint64(usualLength); have < unix.PathMax; want = unix.PathMax {
		chunk := c.buffer[have:min(want, have+page-(address+have)%page)]
		if err := c.Read(address+have, chunk); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(chunk, 0); end >= 0 {
			return string(c.buffer[:have+uint64(end)]), nil
		}
		have += uint64(len(chunk))
	}
	return "", unix.ENAMETOOLONG
}

// ReadArgv reads an argv. It keeps only the start of a long argument, which is all that a command rule can be about.
func (c *Caller) ReadArgv(address uint64) (argv []string, err error) {
	const pointerSize, kernelLimit = 8, 6 << 20
	for size := 0; address != 0; address += pointerSize {
		pointer, err := ReadValue[uint64](c, address)
		if err != nil || pointer == 0 {
			return argv, err
		}
		arg, err := c.ReadString(pointer)
		if errors.Is(err, unix.ENAMETOOLONG) {
			arg = string(c.buffer[:])
		} else if err != nil {
			return nil, err
		}
		argv = append(argv, arg)
		size += len(arg) + pointerSize
		if size > kernelLimit {
			return nil, unix.E2BIG
		}
	}
	return nil, nil
}
