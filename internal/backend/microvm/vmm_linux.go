package microvm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/backend/native"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// vmm is QEMU or Firecracker, run as the command of a native sandbox. The sandbox ends the VMM when the supervisor
// ends. A guest that breaks into the VMM finds no network, and no file of the user's.
type vmm struct {
	walls *initproc.Process
	// stop ends the VMM, and waits for that.
	stop  func()
	ended chan struct{}
	// console gets the start of what the VMM and the guest's console have written.
	console chan string
}

// wallsError is a failure that the native backend would have too.
type wallsError struct{ error }

func (e wallsError) Unwrap() error { return e.error }

func bindFile(source, name string, flags link.Flags) link.Mount {
	return link.Mount{Op: link.Bind, Flags: link.Create | link.IsFile | flags, Path: name, Source: source}
}

// systemMounts show a program, its libraries and its firmware.
func systemMounts(program string) (mounts []link.Mount) {
	prefix := path.Dir(path.Dir(program))
	needed := map[string]link.Mount{}
	for _, name := range []string{
		program, path.Join(prefix, "lib"), path.Join(prefix, "share/qemu"),
		"/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/share",
		"/etc/ld.so.cache", "/nix/store", "/gnu/store",
	} {
		place := hostfs.Resolve(name)
		if !place.Exists {
			continue
		}
		for _, step := range place.Links {
			needed[step.Path] = link.Mount{Op: link.Symlink, Path: step.Path, Source: step.Target}
		}
		m := bindFile(place.Path, place.Path, 0)
		if place.Mode.IsDir() {
			m.Flags &^= link.IsFile
		}
		needed[place.Path] = m
	}
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		if !slices.ContainsFunc(mounts, func(above link.Mount) bool { return paths.Within(name, above.Path) }) {
			mounts = append(mounts, needed[name])
		}
	}
	return mounts
}

// startVMM runs argv in a native sandbox. The descriptors in more become the VMM's, from 3 on.
func startVMM(argv []string, mounts []link.Mount, more ...int) (*vmm, error) {
	plan, err := layout.Minimal(layout.Shape{Image: true})
	if err != nil {
		return nil, err
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	console, output, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	v := &vmm{ended: make(chan struct{}), console: make(chan string, 1)}
	go v.readConsole(console)
	if v.walls, err = (native.Backend{}).Start(nil); err != nil {
		return nil, wallsError{err}
	}
	v.stop = sync.OnceFunc(v.walls.End)
	walls := link.Walls{Mounts: slices.Concat(plan.Walls.Mounts, systemMounts(argv[0]), mounts), NameServer: 1}
	command := link.Command{Argv: argv, Dir: "/", Reply: len(more) > 0}
	streams := append([]int{int(null.Fd()), int(output.Fd()), int(output.Fd())}, more...)
	// If a Send fails, await finds the reason.
	_ = v.walls.Link.Send(&link.Message{Kind: link.Build, Walls: walls})
	_ = v.walls.Link.Send(&link.Message{Kind: link.Exec, Command: command}, streams...)
	if err := v.await(link.Started); err != nil {
		v.stop()
		return nil, err
	}
	go func() {
		defer close(v.ended)
		_ = v.await(link.Exited)
	}()
	return v, nil
}

// await reads the link up to a message of this kind. It closes the gateway's sockets, so that nothing answers on them.
func (v *vmm) await(kind link.Kind) error {
	for {
		message, fds, err := v.walls.Link.Receive()
		link.CloseAll(fds)
		switch {
		case err != nil && kind == link.Started:
			return v.walls.ExplainEarlyEnd(err)
		case err != nil || message.Kind == kind:
			return err
		case message.Kind == link.Failed && message.FailReason() == link.FailHost:
			return wallsError{errors.New(message.Text)}
		case message.Kind == link.Failed:
			return errors.New(message.Text)
		}
	}
}

// readConsole keeps the start of what the VMM and the guest's console write, without QEMU's warnings.
func (v *vmm) readConsole(console *os.File) {
	defer console.Close()
	text, _ := io.ReadAll(io.LimitReader(console, 4096))
	isWarning := func(line string) bool { return strings.Contains(line, ": warning: ") }
	lines := slices.DeleteFunc(strings.Split(string(text), "\n"), isWarning)
	// From this line on, the kernel only traces the exit of PID 1.
	if i := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "Kernel panic") }); i >= 0 {
		lines = lines[:max(i, 1)]
	}
	v.console <- printable.Line(fmt.Sprintf("%.600s", strings.Join(strings.Fields(strings.Join(lines, " ")), " ")))
	_, _ = io.Copy(io.Discard, console)
}

// explain ends the VMM, and returns its console output as an error. If there is none, it returns cause, which shows
// only that the link was lost.
func (v *vmm) explain(cause error) error {
	select {
	case <-v.ended:
	case <-time.After(200 * time.Millisecond):
	}
	v.stop()
	return errors.New(cmp.Or(<-v.console, cause.Error()))
}
