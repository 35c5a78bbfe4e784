package undo

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Digests are stored, so the way that they are computed must never change.

func isIndexName(name string) bool {
	return strings.HasSuffix(name, "/index") && strings.Contains(name, "/.git/")
}

// digestOf returns the digest of a file's content, or of a link's target. name is the path that the entry belongs at.
// For git's index, the digest leaves out the cached status of files, which `git status` renews.
func digestOf(entry hostfs.Entry, name string) (string, error) {
	if target, err := entry.Readlink(); err == nil {
		return digestOfTarget(target), nil
	}
	file, err := entry.Open(os.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if isIndexName(name) {
		if digest, isIndex := digestOfIndex(file); isIndex {
			return digest, nil
		}
	}
	return digestOfFile(file)
}

// digestOfIndex tries the ID sizes of SHA-1 and SHA-256. It returns false if the file parses with neither.
func digestOfIndex(file *os.File) (digest string, isIndex bool) {
	for _, idSize := range []int{20, 32} {
		sum := sha256.New()
		plausible := true
		err := gitrepo.ScanIndex(io.NewSectionReader(file, 0, 1<<30), idSize, func(tracked gitrepo.IndexEntry) bool {
			fmt.Fprintf(sum, "%o %x %s\x00", tracked.Mode, tracked.ID, tracked.Path)
			plausible = len(tracked.Path) > 0 && tracked.Mode != 0
			return plausible
		})
		if err == nil && plausible {
			return hex.EncodeToString(sum.Sum(nil)), true
		}
	}
	return "", false
}

// digestOfFile leaves out blocks of zeros, so that holes need not be read, and do not change the digest.
func digestOfFile(file *os.File) (string, error) {
	sum := sha256.New()
	buffer := blocks.Get().(*[blockSize]byte)
	defer blocks.Put(buffer)
	block := buffer[:]
	next := int64(0)
	size, err := hostfs.EachExtent(file, func(from, to int64) error {
		for next = max(next, from/blockSize*blockSize); next < to; next += blockSize {
			read, err := file.ReadAt(block, next)
			if read == 0 {
				return err
			}
			addBlock(sum, next, block[:read])
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	fmt.Fprint(sum, size)
	return hex.EncodeToString(sum.Sum(nil)), nil
}

const blockSize = 32 << 10

var blocks = sync.Pool{New: func() any { return new([blockSize]byte) }}

func addBlock(sum io.Writer, at int64, data []byte) {
	if len(bytes.TrimLeft(data, "\x00")) > 0 {
		fmt.Fprintf(sum, "%d %d:", at, len(data))
		_, _ = sum.Write(data)
	}
}

// digestOfTarget is the digest of a file that holds a link's target.
func digestOfTarget(target string) string {
	sum := sha256.New()
	addBlock(sum, 0, []byte(target))
	fmt.Fprint(sum, len(target))
	return hex.EncodeToString(sum.Sum(nil))
}
