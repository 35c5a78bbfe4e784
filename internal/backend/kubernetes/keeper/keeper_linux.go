package keeper

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/backend/adoptinit"
	"github.com/cordon/cordon/internal/backend/remote/bridge"
	"github.com/cordon/cordon/internal/backend/remote/copies"
	"github.com/cordon/cordon/internal/backend/remote/transfer"
	"github.com/cordon/cordon/internal/core/shared/kernel"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// IsAsked reports whether this process was started as a pod's keeper.
func IsAsked() bool { return len(os.Args) > 0 && os.Args[0] == program }

// Main is the keeper, and returns its exit status.
func Main() int {
	err := run()
	if errors.Is(err, io.EOF) {
		return 0
	}
	fmt.Fprintln(os.Stderr, err)
	time.Sleep(time.Second) // the container runtime drops what a process writes just before it ends
	return 1
}

func run() error {
	isIsolated := slices.Contains(os.Args, isolatedArgument)
	if !isIsolated && kernel.LandlockABI() == 0 && adoptinit.IsOnGVisor() {
		return runIsolated()
	}
	go func() {
		for ; ; time.Sleep(renewal) {
			// If this fails, as on a full disk, the pod ends.
			_ = os.WriteFile(lease, nil, 0o600) //nolint:forbidigo // in the keeper's own volume
		}
	}()
	if _, err := fmt.Println(link.Version()); err != nil {
		return err
	}
	session := bridge.Lifeline(bridge.Join(os.Stdin, os.Stdout), false, func() { syscall.Exit(1) })
	files, err := session.Accept()
	if err != nil {
		return err
	}
	outline, err := link.ReadMessage(files, link.MaxToInit)
	if err != nil {
		return err
	}
	far := copies.Far{
		Session:       session,
		Walls:         &walls{umask: int(outline.Number), home: outline.Text, isIsolated: isIsolated},
		RecordsDir:    recordsDir,
		RaisesSignals: isIsolated,
		Places:        transfer.PlacesOf(outline.Walls.Mounts),
		Locate:        locator(outline.Walls.Mounts),
	}
	return far.Serve(files)
}

// locator returns a function that maps a host's path to its copy. Nothing can be mounted, so each copy lies where the
// command is to see it.
func locator(mounts []link.Mount) func(string) string {
	var moved []link.Mount
	for _, m := range mounts {
		if transfer.Travels(m) && m.Source != m.Path {
			moved = append(moved, m)
		}
	}
	return func(name string) string {
		for _, m := range moved {
			if paths.Within(name, m.Source) {
				return m.Path + strings.TrimPrefix(name, m.Source)
			}
		}
		return name
	}
}
