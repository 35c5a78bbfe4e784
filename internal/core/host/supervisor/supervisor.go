package supervisor

// Supervisor starts sandboxes. Package assemble makes one.
type Supervisor struct{}
