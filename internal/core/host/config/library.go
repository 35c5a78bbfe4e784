package config

// Holder is the part of the library's Policy that holds its Config. The packages that are built on the library need to
// convert between the two, but the public API must not show a Config. So Policy embeds a Holder under an unexported
// name, and only the two functions here can look inside it.
type Holder struct{ config *Config }

func (h *Holder) self() *Holder { return h }

// holding is a pointer to a struct that embeds a Holder.
type holding interface{ self() *Holder }

// Wrap returns a new Policy that holds c. Call it as Wrap[cordon.Policy](c).
func Wrap[Policy any, Pointer interface {
	*Policy
	holding
}](c *Config) *Policy {
	policy := new(Policy)
	Pointer(policy).self().config = c
	return policy
}

// Unwrap returns the Config that a *cordon.Policy holds.
func Unwrap(policy holding) *Config { return policy.self().config }
