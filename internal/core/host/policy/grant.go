package policy

// Grant is the setting that would lift one block.
type Grant struct {
	Key Key
	// Value is spelled as in a config file. It is "" if no grant would help.
	Value string
	// Path is the real path, for a key that lists paths.
	Path string
	// Warning says why the grant is risky, if a person must decide on it.
	Warning string
}
