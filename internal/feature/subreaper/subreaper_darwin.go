package subreaper

import (
	"os"
	"os/signal"
	"syscall"
)

// AdoptOrphans cannot do that on macOS. It only lets init survive a hang-up, so that it can clean up.
func AdoptOrphans() error {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	return nil
}
