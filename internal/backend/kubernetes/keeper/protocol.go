// Package keeper is Cordon's first process in a pod. The keeper stands in for the host there: it holds copies of the
// host's files, and starts an init that needs no privilege. It talks to the host over the standard input and output of
// a `kubectl exec`.
//
// Start with Starter, which describes the protocol, and then Main.
package keeper

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// Dir is a volume for the keeper's own files.
const Dir = link.OwnDir + "/pod"

const (
	program    = Dir + "/cordon-keeper"
	lease      = Dir + "/lease"
	recordsDir = Dir + "/records"
	// InImage is where an image can have Cordon's binary, so that none need be sent.
	InImage = "/usr/local/bin/cordon"

	renewal = 5 * time.Second
)

// Waiter returns the container's command. The command ends when the keeper does, or when no keeper has renewed the
// lease for as long as patience.
func Waiter(patience time.Duration) []string {
	seconds := strconv.Itoa(int(max(patience, 3*renewal).Seconds()))
	script := `trap 'exit 0' TERM USR1; while sleep ` + seconds + ` & wait $!; rm ` + lease + `; do :; done`
	return []string{"/bin/sh", "-c", script}
}

// Starter returns the command that starts the keeper. The protocol on its streams is:
//
//  1. It writes a line with the SHA-256 of the binary at InImage, or an empty line if there is none.
//  2. It reads a line with the size of a binary that follows, or an empty line to use the image's.
//  3. The keeper writes a line with its version. Everything after that is multiplexed.
//  4. On the first stream the host sends a Build, with its umask in Number and HOME in Text, and then goes on as
//     package copies describes.
func Starter() []string {
	return []string{"/bin/sh", "-c", `set -e; trap 'kill -USR1 1' EXIT; : > ` + lease + `
{ sha256sum < ` + InImage + ` || echo; } 2>/dev/null
read -r size
if [ "$size" ]; then head -c "$size" > ` + program + `; chmod 500 ` + program + `; ` +
		`else ln -s ` + InImage + ` ` + program + `; fi
` + program}
}

// IsSystem reports whether the image needs a top-level folder, so that no volume may cover it.
func IsSystem(top string) bool {
	system := []string{"/bin", "/dev", "/etc", "/gnu", "/nix", "/opt", "/proc", "/run", "/sbin", "/sys", "/usr", "/var"}
	return strings.HasPrefix(top, "/lib") || slices.Contains(system, top)
}
