// Package landlockinit is init's mode for the landlock backend, which has no namespaces and so no mounts.
//
// There are two Landlock domains. The command's lets it read and run programs and no more, as the guard does
// everything else for it; see unmounted_linux.go. Init's own domain lies around that, and bounds what the guard could
// be tricked into doing; see ruleset_linux.go.
//
// The package runs before most libraries are initialised, so it must not import net.
package landlockinit
