package config

// Setup is what a whole agent gets of the user's own instructions and settings. The policy grants what it shows.
type Setup struct {
	// Places has the names in the agent's home that no command can change. No name lies beneath one that is shown.
	Places []SetupPlace
	// Masks has the text to show in place of each granted file with a token in it, by real path.
	Masks map[string]string
}

// SetupPlace is one name in the agent's home. With only a Name, nothing may be there.
type SetupPlace struct {
	// Name is relative to the home.
	Name string
	// Source is the real path of the user's file or folder.
	Source string
	// Text, if it is set, is shown in place of the Source.
	Text string
	// Open makes the place a folder of the home's. It holds other places, and this name for the agent's own files.
	Open string
}
