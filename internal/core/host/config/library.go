package config

// Library converts between a Config and the root package's *Policy, for the packages that are
// built on that one. It is set there, so that the public API need not show a Config.
var Library struct {
	Wrap   func(*Config) any
	Unwrap func(policy any) *Config
}
