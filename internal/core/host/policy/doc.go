// Package policy parses settings, and merges their layers into one immutable Policy. It does no I/O, and imports
// no other part of Cordon but core/shared/paths.
//
// Read it in this order:
//
//   - key.go: the table of every setting, with its type, its default and how it merges.
//   - layer.go: an Entry is one value, and a Layer is the entries from one source.
//   - merge.go: how a trusted layer, an untrusted layer and the administrator's ceiling change a Policy.
//   - policy.go, network.go: the questions that other packages ask of a Policy.
//   - host.go, path.go: the patterns for hosts and for paths.
//   - file.go, file_cordon.go, document.go: from a config file's bytes to a Layer.
//
// Each of the other files checks the values of one group of keys.
package policy
