// Package harmless tells whether a change to a protected file is known to run nothing on the host.
package harmless

import (
	"bytes"
	"errors"
)

// ErrUnknown is the verdict on a file that has no allowlist.
var ErrUnknown = errors.New("no change to this kind of file is known to be harmless")

// Check returns nil if the change is known to run nothing on the host and to loosen no restriction. Otherwise its
// error is a short clause for the user. rel is relative to the workspace, and old is nil if the file is absent.
func Check(rel string, old, data []byte) error {
	if old != nil && bytes.Equal(old, data) {
		return nil
	}
	return ErrUnknown
}
