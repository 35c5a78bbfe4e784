// Package emulate stands in for namespaces in the landlock backend, which runs where a host bars them. It runs in
// init, as a part of the write guard, and so must not import net.
//
// There is a type for each missing namespace: view for mounts, network, processes and ipc. Start at New.
package emulate
