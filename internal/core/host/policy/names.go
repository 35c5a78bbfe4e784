package policy

// BackendNames returns the values of the backend key.
func BackendNames() []string {
	names := make([]string, len(backends))
	for i, backend := range backends {
		names[i] = backend.name
	}
	return names
}
