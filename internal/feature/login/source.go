package login

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// source is where a login's JSON is kept.
type source interface {
	fmt.Stringer
	// read returns no text, and no error, if there is none.
	read() ([]byte, error)
	write(text []byte) error
	// stamp changes whenever read may return something new. It is cheap.
	stamp() any
	// checkWritable is asked before a refresh, which voids the old tokens.
	checkWritable() error
}

// file is a path that no sandbox can write.
type file struct {
	name string
	// isMasked says that a mount hides it from a sandbox that can read its folder. A new inode would have no mask.
	isMasked bool
}

func (f file) String() string { return f.name }

func (f file) real() string { return hostfs.Resolve(f.name).Path }

func (f file) stamp() any { return hostfs.Lstat(f.real()) }

func (f file) read() ([]byte, error) {
	text, err := hostfs.ReadFile(f.name, maxFile)
	if hostfs.IsAbsent(err) {
		return nil, nil
	}
	return text, err
}

func (f file) checkWritable() error {
	return errors.Join(unix.Access(f.real(), unix.W_OK), unix.Access(path.Dir(f.real()), unix.W_OK))
}

// write replaces the file that any symbolic links lead to, atomically and with its mode. Where a new inode would lose
// a hard link, an owner, a mount or a mask, it overwrites the old one.
func (f file) write(text []byte) error {
	name := f.real()
	info := hostfs.Lstat(name)
	owner, _ := hostfs.Owner(name)
	if info.Links == 1 && int(owner) == os.Geteuid() && !f.isMasked {
		err := hostfs.WriteWithMode(name, text, fs.FileMode(info.Mode).Perm())
		if !errors.Is(err, unix.EBUSY) && !hostfs.IsFull(err) {
			return err
		}
	}
	// With spaces to cover the old text, one call does it all, and a kill cannot leave half.
	padding := bytes.Repeat([]byte(" "), max(0, int(info.Size)-len(text)))
	return hostfs.At(name, func(entry hostfs.Entry) error {
		out, err := entry.Open(os.O_WRONLY)
		if err != nil {
			return err
		}
		_, err = out.WriteAt(append(text, padding...), 0)
		return errors.Join(err, out.Sync(), out.Close())
	})
}

// item is in the system's keyring.
type item struct {
	service, account string
	// bare is the path of the token, for an item that holds nothing else.
	bare []string
}

func (i item) String() string { return fmt.Sprintf("the keyring's item %q", i.service) }

// stamp goes by the clock, as a keyring is slow to ask. A refresh or a 401 reads it at once.
func (i item) stamp() any { return time.Now().Truncate(time.Minute) }

func (i item) checkWritable() error { return nil }

func (i item) read() ([]byte, error) {
	text, err := readKeyring(i.service, i.account)
	text = bytes.TrimSpace(text)
	if err != nil || len(text) == 0 || text[0] == '{' {
		return text, err
	}
	content := object{}
	put(content, i.bare, string(text))
	return encode(content), nil
}

func (i item) write(text []byte) error { return writeKeyring(i.service, i.account, text) }

// keyringPatience is long, as the keyring may be asking for a password.
const keyringPatience = time.Minute
