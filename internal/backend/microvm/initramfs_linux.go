package microvm

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/backend/microvm/machine"
	"github.com/cordon/cordon/internal/backend/microvm/vmimage"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// writeInitramfs packs the running binary, so that both ends are always one version.
func writeInitramfs(name string, image vmimage.Image) error {
	modules, _, err := hostfs.List(image.Path(vmimage.Modules), 0)
	if err != nil {
		return err
	}
	out, err := os.Create(name) //nolint:forbidigo // it is in Cordon's state directory
	if err != nil {
		return err
	}
	err = errors.Join(
		addFile(out, machine.Program, "/proc/self/exe"),
		addEntry(out, machine.ModulesDir, unix.S_IFDIR|0o755, 0, nil),
	)
	for _, module := range modules {
		source := image.Path(vmimage.Modules + "/" + module.Name())
		err = errors.Join(err, addFile(out, machine.ModulesDir+"/"+module.Name(), source))
	}
	return errors.Join(err, addEntry(out, "TRAILER!!!", 0, 0, nil), out.Close())
}

func addFile(out io.Writer, name, source string) error {
	file, err := os.Open(source) //nolint:forbidigo // this is the running binary, or a file of the vetted image
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return addEntry(out, name, unix.S_IFREG|0o755, info.Size(), file)
}

// addEntry writes cpio's "newc" format, in which a name and a content each end on a multiple of four.
func addEntry(out io.Writer, name string, mode, size int64, content io.Reader) error {
	const links = 1
	head := []byte("070701")
	for _, field := range []int64{0, mode, 0, 0, links, 0, size, 0, 0, 0, 0, int64(len(name) + 1), 0} {
		head = fmt.Appendf(head, "%08x", field)
	}
	head = append(append(head, name...), 0)
	_, err := out.Write(append(head, make([]byte, -len(head)&3)...))
	if err == nil && size > 0 {
		_, err = io.CopyN(out, content, size)
	}
	if err == nil {
		_, err = out.Write(make([]byte, -size&3))
	}
	return err
}
