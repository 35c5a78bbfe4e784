package vmimage

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/program"
)

// packageOf lists the programs whose Debian package has another name.
var packageOf = map[string]string{"mke2fs": "e2fsprogs", "xz": "xz-utils", "dpkg-deb": "dpkg"}

func (b *builder) command(name string, args ...string) (*exec.Cmd, error) {
	found, env, err := program.ForBackend(b.config, name)
	// A plain user's PATH may lack /sbin.
	system := "/sbin/" + name
	if errors.Is(err, program.ErrAbsent) && hostfs.Resolve(system).IsProgram() &&
		program.NewFinder(b.config).IsSafe(system) {
		found, err = system, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%w; install the %s package", err, cmp.Or(packageOf[name], name))
	}
	cmd := exec.CommandContext(b.ctx, found, args...) //nolint:forbidigo // the config has vetted it
	// SIGKILL would leave mmdebstrap's mounts behind.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Env = env
	cmd.Dir = "/"
	cmd.Stderr = b.progress
	cmd.WaitDelay = 30 * time.Second
	return cmd, nil
}

// pipe runs a program, and passes its output to use.
func (b *builder) pipe(input io.Reader, use func(io.Reader) error, name string, args ...string) error {
	cmd, err := b.command(name, args...)
	if err != nil {
		return err
	}
	cmd.Stdin = input
	output, err := cmd.StdoutPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
		return err
	}
	err = use(output)
	_, _ = io.Copy(io.Discard, output)
	if failure := cmd.Wait(); failure != nil {
		return fmt.Errorf("%s failed (%w)", name, failure)
	}
	return err
}

// packings lists the formats that expand knows, by their first bytes, with the program that unpacks each.
var packings = []struct {
	magic string
	argv  []string
}{
	{"\x1f\x8b", []string{"gzip", "-dc"}},
	{"\xfd7zXZ\x00", []string{"xz", "-dc"}},
	{"\x28\xb5\x2f\xfd", []string{"zstd", "-dc"}},
	{"\x02\x21\x4c\x18", []string{"lz4", "-dc"}},
	{"!<arch>\n", []string{"dpkg-deb", "--fsys-tarfile", "-"}},
}

// expand passes data to use. If the data is compressed, or is a Debian package, it is unpacked first.
func (b *builder) expand(data io.Reader, use func(io.Reader) error) error {
	in := bufio.NewReaderSize(data, 256<<10)
	head, _ := in.Peek(8)
	for _, packing := range packings {
		if bytes.HasPrefix(head, []byte(packing.magic)) {
			return b.pipe(in, use, packing.argv[0], packing.argv[1:]...)
		}
	}
	return use(in)
}

func (b *builder) fromFile(name string, use func(io.Reader) error) error {
	file, err := hostfs.OpenRegular(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := b.expand(file, use); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
