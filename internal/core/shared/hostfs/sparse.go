package hostfs

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// EachExtent calls visit for the parts of a file that are not holes, and returns its size.
// A command can make a terabyte of holes in an instant.
func EachExtent(file *os.File, visit func(from, to int64) error) (size int64, err error) {
	size, err = file.Seek(0, io.SeekEnd)
	for at := int64(0); err == nil && at < size; {
		from, seekErr := file.Seek(at, unix.SEEK_DATA)
		if errors.Is(seekErr, unix.ENXIO) {
			break
		}
		to, holeErr := file.Seek(from, unix.SEEK_HOLE)
		if seekErr != nil || holeErr != nil || to <= at {
			from, to = at, size // this file system cannot tell
		}
		at, err = to, visit(from, min(to, size))
	}
	return size, err
}

func copySparse(to, from *os.File) error {
	size, err := EachExtent(from, func(start, end int64) error {
		_, fromErr := from.Seek(start, io.SeekStart)
		_, toErr := to.Seek(start, io.SeekStart)
		_, err := io.Copy(to, io.LimitReader(from, end-start))
		return errors.Join(fromErr, toErr, err)
	})
	if err != nil {
		return err
	}
	return to.Truncate(size)
}
