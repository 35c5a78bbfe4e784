// Package paths has the parts of the policy that init needs too: how a path is matched (path.go), which names are
// protected (protected.go, which match.go applies), which of them restrict a tool (restricts.go), which programs must
// not be shadowed (shadowed.go), and a few shared names and limits (names.go).
//
// It is apart from package policy, which imports net/url: Go would then initialise most libraries before init began.
package paths
