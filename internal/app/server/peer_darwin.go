package server

// isSandboxed has nothing to go by. A profile opens only the sockets that its policy names.
func isSandboxed(int) bool { return false }
