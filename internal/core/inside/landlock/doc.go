// Package landlock builds Landlock rulesets, by direct system calls. The go-landlock library would confine the whole
// process, and init must stay outside the command's domain.
//
// A ruleset repeats the limits of the mounts, and adds what mounts cannot do: it also holds for descriptors that lead
// out of the file tree, and it refuses FIFOs and sockets on read-only mounts.
package landlock
