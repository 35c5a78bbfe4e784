// Package warm runs many commands in one sandbox, so that they share its /tmp and can reach each other's servers.
//
// Start with Sandbox, in sandbox.go. It holds the current walls (walls.go), and replaces them when they no longer fit
// the policy. Each command is a Call (call.go), which its caller follows by Follow (follow.go).
//
// `cordon up` keeps a Sandbox in a process of its own, under a name. server.go is that process, client.go reaches it
// over a Unix socket, and store.go lists the names.
package warm
