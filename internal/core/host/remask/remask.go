// Package remask keeps hidden paths hidden. A path is hidden by a mount over its file, called a mask. If the host
// replaces the file, as editors do, the mask goes with the old file, and this package mounts it again.
// Start with Watch.
package remask

import (
	"context"
	"errors"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Watch keeps the masks up in the sandbox whose init is pid, until ctx ends.
// It calls failed for a path that it cannot hide again.
func Watch(ctx context.Context, pid int, masks map[string]string, failed func(name string, err error)) {
	// Most runs are over before this, and pay nothing.
	const delay = 20 * time.Millisecond
	if len(masks) > 0 {
		timer := time.AfterFunc(delay, func() { watch(ctx, pid, masks, failed) })
		context.AfterFunc(ctx, func() { timer.Stop() })
	}
}

// WatchOnly is Watch for mounts that are out of reach. It calls failed for each path that the host replaces.
func WatchOnly(ctx context.Context, masks map[string]string, failed func(name string, err error)) {
	inodes := map[string]uint64{}
	for name := range masks {
		inodes[name] = hostfs.Lstat(name).Inode
	}
	go func() {
		for len(inodes) > 0 && ctx.Err() == nil {
			for name, inode := range inodes {
				if now := hostfs.Lstat(name).Inode; now != inode && now != 0 {
					delete(inodes, name)
					failed(name, errors.New("this backend's mounts are out of reach"))
				}
			}
			time.Sleep(20*time.Millisecond + time.Duration(len(inodes))*50*time.Microsecond)
		}
	}()
}
