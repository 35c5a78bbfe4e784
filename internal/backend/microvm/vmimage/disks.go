package vmimage

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// treeDir holds the system's files until they are on a disk.
const treeDir = "tree"

// blankSize is the most that a guest can write. The file takes room only as that is used.
const blankSize = 32 << 30

func eachEntry(archive io.Reader, visit func(name string, header *tar.Header, content io.Reader) error) error {
	in := tar.NewReader(archive)
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return fmt.Errorf("it is not a whole tar archive (%w)", err)
		}
		name := relativeToRoot(header.Name)
		if name == "" {
			continue
		}
		if err := visit(name, header, in); err != nil {
			return err
		}
	}
}

// relativeToRoot cleans an archive's name so that it cannot lead upward.
func relativeToRoot(name string) string { return path.Clean("/" + name)[1:] }

// unpackTree needs no privilege: it keeps no owner, device or set-ID bit, and all may read the result.
//
//nolint:forbidigo // the image's folder is new, in Cordon's own data directory, and a run vets it before use
func unpackTree(archive io.Reader, dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	err = eachEntry(archive, func(name string, header *tar.Header, content io.Reader) error {
		err := unpackEntry(root, name, header, content)
		if errors.Is(err, fs.ErrExist) {
			err = errors.Join(root.Remove(name), unpackEntry(root, name, header, content))
		} else if errors.Is(err, fs.ErrNotExist) {
			err = errors.Join(root.MkdirAll(path.Dir(name), 0o755), unpackEntry(root, name, header, content))
		}
		return err
	})
	if _, missing := root.Lstat("bin/sh"); err == nil && errors.Is(missing, fs.ErrNotExist) {
		return errors.New("it holds no bin/sh; give a whole root, such as mmdebstrap or `podman export` writes")
	}
	return err
}

func unpackEntry(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return errors.Join(root.MkdirAll(name, 0o755), root.Chmod(name, 0o755))
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		return root.Link(relativeToRoot(header.Linkname), name)
	case tar.TypeReg:
		mode := fs.FileMode(0o644)
		if header.Mode&0o111 != 0 {
			mode = 0o755
		}
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		// Python's caches hold the times of their sources.
		return errors.Join(err, file.Chmod(mode), file.Close(), root.Chtimes(name, header.ModTime, header.ModTime))
	}
	return nil
}

func (b *builder) makeDisks() error {
	const block, slack = 4096, 32 << 20
	tree := b.image.Path(treeDir)
	var size int64
	names, _ := hostfs.Walk(tree, func(string, fs.DirEntry) (match, descend bool) { return true, true })
	for _, name := range names {
		size += hostfs.Lstat(name).Size + 2*block
	}
	if err := b.format(Root, size+size/10+slack, "-d", tree, "-N", strconv.Itoa(len(names)+1024)); err != nil {
		return err
	}
	return errors.Join(b.format(Blank, blankSize), hostfs.RemoveAll(tree))
}

// format makes an ext4 image. It leaves out the features that only help a disk to survive a crash, or to grow.
func (b *builder) format(name string, size int64, options ...string) error {
	options = append(options, "-q", "-F", "-t", "ext4", "-b", "4096", "-m", "0",
		"-O", "^has_journal,^resize_inode,sparse_super2",
		"-E", "lazy_itable_init=1,nodiscard,num_backup_sb=0",
		"--", b.image.Path(name), strconv.FormatInt(size>>10, 10)+"k")
	return b.pipe(nil, func(io.Reader) error { return nil }, "mke2fs", options...)
}
