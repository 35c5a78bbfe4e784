// Package remask hides a path again after the host has replaced it, which
// takes the mask away with the old file.
package remask

import (
	"context"
	"time"
)

// Watch keeps the masks up in the sandbox whose init is pid, until ctx ends.
// It calls failed for a path that it cannot hide again.
func Watch(ctx context.Context, pid int, masks map[string]string, failed func(name string, err error)) {
	// Most runs are over before this, and pay nothing.
	const head = 20 * time.Millisecond
	if len(masks) > 0 {
		timer := time.AfterFunc(head, func() { watch(ctx, pid, masks, failed) })
		context.AfterFunc(ctx, func() { timer.Stop() })
	}
}
