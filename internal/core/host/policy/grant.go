package policy

// Grant is the setting that would lift one block.
type Grant struct {
	Key Key
	// Value is as it goes in a config file, and "" if no grant would do.
	Value string
	// Path is the real path, for a key that lists paths.
	Path string
	// Warning says why a person must decide on it.
	Warning string
}
