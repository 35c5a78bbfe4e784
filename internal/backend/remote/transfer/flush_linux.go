package transfer

import "golang.org/x/sys/unix"

func syncFileSystem(fd int) error { return unix.Syncfs(fd) }
