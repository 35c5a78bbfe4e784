//go:build !linux

package transfer

import "golang.org/x/sys/unix"

func syncFileSystem(int) error { return unix.Sync() }
