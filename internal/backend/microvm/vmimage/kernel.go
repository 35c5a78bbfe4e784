package vmimage

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
)

// addKernel adds the kernel, and the modules that a guest needs.
//
//nolint:forbidigo // the image's folder is new, in Cordon's own data directory, and a run vets it before use
func (b *builder) addKernel() (err error) {
	if err := os.Mkdir(b.image.Path(Modules), 0o755); err != nil {
		return err
	}
	if b.Kernel != "" {
		return b.fromFile(b.Kernel, b.takeKernel)
	}
	return b.fromDebian(b.takeKernel, "--variant=extract", "--mode=chrootless", "--include="+kernelPackage)
}

// takeKernel reads an archive that is laid out as a distribution's package is.
func (b *builder) takeKernel(archive io.Reader) error {
	wanted := slices.Concat(BaseModules, SerialModules, VsockModules)
	err := eachEntry(archive, func(name string, header *tar.Header, content io.Reader) error {
		module, _, isModule := strings.Cut(path.Base(name), ".ko")
		release, isKernel := strings.CutPrefix(name, "boot/vmlinuz-")
		switch {
		case header.Typeflag != tar.TypeReg:
		case isModule && slices.Contains(wanted, module):
			return b.expand(content, saveAs(b.image.Path(Modules+"/"+module+".ko")))
		case isKernel && b.image.Release != "":
			return errors.New("it holds several kernels")
		case isKernel:
			b.image.Release = release
			return b.saveKernel(content)
		}
		return nil
	})
	if err == nil && b.image.Release == "" {
		return errors.New("it holds no boot/vmlinuz-VERSION; give a kernel's .deb, or a tar with the same layout")
	}
	return err
}

// saveKernel decompresses the kernel, which Firecracker cannot do, and an emulated guest does slowly.
func (b *builder) saveKernel(content io.Reader) error {
	const largest = 1 << 30
	data, err := io.ReadAll(io.LimitReader(content, largest))
	if err == nil {
		data, err = payload(data)
	}
	if err != nil {
		return err
	}
	return b.expand(bytes.NewReader(data), saveAs(b.image.Path(Kernel)))
}

// payload returns the ELF file within a bzImage, still compressed, by the x86 boot protocol.
func payload(kernel []byte) ([]byte, error) {
	const sector, sectorsAt, magicAt, offsetAt, lengthAt, sizeField = 512, 0x1f1, 0x202, 0x248, 0x24c, 4
	if bytes.HasPrefix(kernel, []byte("\x7fELF")) {
		return kernel, nil
	}
	if len(kernel) < lengthAt+4 || string(kernel[magicAt:magicAt+4]) != "HdrS" {
		return nil, errors.New("its kernel is not one for x86")
	}
	start := (int64(kernel[sectorsAt])+1)*sector + int64(binary.LittleEndian.Uint32(kernel[offsetAt:]))
	end := start + int64(binary.LittleEndian.Uint32(kernel[lengthAt:]))
	if end > int64(len(kernel)) || end-start < sizeField {
		return nil, errors.New("its kernel is cut short")
	}
	// The uncompressed size follows the stream. Only gzip counts it as part of the stream.
	if !bytes.HasPrefix(kernel[start:end], []byte("\x1f\x8b")) {
		end -= sizeField
	}
	return kernel[start:end], nil
}

// saveAs returns a function that writes an ELF file.
//
//nolint:forbidigo // the image's folder is new, in Cordon's own data directory, and a run vets it before use
func saveAs(name string) func(io.Reader) error {
	return func(content io.Reader) error {
		file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o644)
		if err != nil {
			return err
		}
		var magic [4]byte
		_, err = io.Copy(file, content)
		_, _ = file.ReadAt(magic[:], 0)
		if err == nil && string(magic[:]) != "\x7fELF" {
			err = fmt.Errorf("%s is compressed in a way that Cordon does not know", path.Base(name))
		}
		return errors.Join(err, file.Close())
	}
}
