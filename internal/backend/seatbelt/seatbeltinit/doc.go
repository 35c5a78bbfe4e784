// Package seatbeltinit is init's mode on macOS, where the walls are a Seatbelt profile that init stays outside of.
//
// Start with walls_darwin.go. Init has sandbox-exec start Cordon's own program within the profile, and that process
// becomes the command; see confined_darwin.go. killer_darwin.go ends what the command leaves behind.
//
// The package runs before most libraries are initialised, so it must not import net.
package seatbeltinit
