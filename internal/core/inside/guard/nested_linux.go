package guard

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// nestedPlaces are the guarded places that are mounted in one of the sandbox's own folders, as a workspace is in the
// private home. The guard judges by paths, so they must stay where they are.
//
// This run's command cannot rename the folders above them. But it can lock them, and another run that shares the home
// can put a forged tree in their place, which the guard would take its facts from.
type nestedPlaces struct {
	mounted map[string]hostfs.Info
	send    func(*link.Message)
}

func findNested(o *Options) nestedPlaces {
	n := nestedPlaces{mounted: map[string]hostfs.Info{}, send: o.Send}
	if o.NoNamespaces != nil {
		return n // nothing is mounted
	}
	var scratch []string
	for _, rule := range o.Rules {
		if rule.Kind == link.Scratch {
			scratch = append(scratch, rule.Path)
		}
	}
	for _, rule := range o.Rules {
		info, isMounted := o.Inodes[rule.Path]
		if isMounted && rule.Kind == link.Guarded && within(rule.Path, scratch) {
			n.mounted[rule.Path] = info
		}
	}
	return n
}

// check ends the sandbox if a place has moved. The host then finishes the guard's work, as after any crash.
func (n *nestedPlaces) check() {
	const statusFailed = 125
	for name, mounted := range n.mounted {
		if !isAt(name, inodeOf(mounted)) {
			text := "a folder above " + name + " was moved, deleted or locked in the sandbox, so the run is ended"
			n.send(&link.Message{Kind: link.Notice, Text: text})
			os.Exit(statusFailed)
		}
	}
}

// isAt reports whether a path leads to an inode, through no link.
func isAt(name string, want inode) bool {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(cwd, name, how)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	info, err := fstat(fd)
	return err == nil && inodeOf(info) == want
}
