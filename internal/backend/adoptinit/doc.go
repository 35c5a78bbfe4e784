// Package adoptinit has init's modes for the backends in which another program makes the namespaces and the mounts:
// bubblewrap, podman and gVisor. Init checks each mount against the plan, and adds Landlock and seccomp.
//
// Start with adopted_linux.go. bridged_linux.go adds what differs when the link goes over a bridge, and
// staged_linux.go is the mode of the outer sandbox in which gVisor itself runs.
//
// The package runs before most libraries are initialised, so it must not import net.
package adoptinit
