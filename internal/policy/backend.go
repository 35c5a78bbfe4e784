package policy

// Backend names that code outside the rank table needs.
const (
	Auto       = "auto"
	None       = "none"
	Native     = "native"
	kubernetes = "kubernetes"
)

// autoRank is the least that Auto picks on Linux.
const autoRank = 2

// backends ranks the backends by strength.
var backends = []struct {
	name string
	rank float64
}{
	{Auto, autoRank}, {None, 0},
	{"landlock", 1}, {"seatbelt", 1},
	{Native, 2}, {"bwrap", 2}, {"podman", 2}, {kubernetes, 2},
	{"gvisor", 3},
	{"microvm", 4},
}

func parseBackend(_ Base, _, text string) (any, error) {
	var names []string
	for _, backend := range backends {
		if backend.name == text {
			return backend.rank, nil
		}
		names = append(names, backend.name)
	}
	return nil, notOneOf(text, names)
}
