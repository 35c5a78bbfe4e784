// Package keeper is Cordon's first process in a pod. It stands in for the host there: it holds copies of the
// host's files, and starts an init that needs no privilege. Its link is the standard input and output of a `kubectl exec`.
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

// Waiter returns the container's command. That ends when the keeper does, or if for so long there is none.
func Waiter(patience time.Duration) []string {
	seconds := strconv.Itoa(int(max(patience, 3*renewal).Seconds()))
	return []string{"/bin/sh", "-c", `trap 'exit 0' TERM USR1; while sleep ` + seconds + ` & wait $!; rm ` + lease + `; do :; done`}
}

// Starter returns the command that starts the keeper. It writes a line with the SHA-256 of what is at InImage, if anything is, and reads
// a line with the size of the binary that follows, or an empty one. Then comes a line with the keeper's version, and the rest is multiplexed.
// On the first stream the host sends a Build, with its umask in Number and HOME in Text, and goes on as the package copies says.
func Starter() []string {
	return []string{"/bin/sh", "-c", `set -e; trap 'kill -USR1 1' EXIT; : > ` + lease + `
{ sha256sum < ` + InImage + ` || echo; } 2>/dev/null
read -r size
if [ "$size" ]; then head -c "$size" > ` + program + `; chmod 500 ` + program + `; else ln -s ` + InImage + ` ` + program + `; fi
` + program}
}

// IsSystem is true for a top folder that an image needs, and so no volume may cover.
func IsSystem(top string) bool {
	return strings.HasPrefix(top, "/lib") || slices.Contains([]string{"/bin", "/dev", "/etc", "/gnu", "/nix", "/opt", "/proc", "/run", "/sbin", "/sys", "/usr", "/var"}, top)
}
