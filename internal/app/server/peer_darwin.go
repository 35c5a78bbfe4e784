package server

// isSandboxed cannot tell on macOS. There, a sandbox's profile opens only the sockets that its policy names.
func isSandboxed(int) bool { return false }
