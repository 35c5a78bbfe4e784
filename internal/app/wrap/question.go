package wrap

// PluginQuestion is what OpenCode's plugin asks. It is a stored format, as an installed plugin outlives an update.
type PluginQuestion struct {
	Project, Fetch, Accept, Switch string
	Read, Write, Hosts             []string
	// Moves says that the plugin can have its tool work on another path.
	Moves bool
}

// PluginAnswer is the reply to a PluginQuestion, and a stored format too.
type PluginAnswer struct {
	On bool `json:"on"`
	// Blocked has the block line for each path, host or URL that is refused.
	Blocked map[string]string `json:"blocked"`
	// Moved has the path to use in place of each that lies in the sandbox's /tmp.
	Moved  map[string]string `json:"moved,omitempty"`
	Advice string            `json:"advice"`
	Status int               `json:"status,omitempty"`
	Type   string            `json:"type,omitempty"`
	Body   []byte            `json:"body,omitempty"`
}
