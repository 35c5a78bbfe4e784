package config

// Login says which keys may go to the hosts of an agent's login.
type Login struct {
	Hosts []string
	// Has reports whether a key is the user's. Add takes one that the hosts have issued.
	Has func(key string) bool
	Add func(key string)
	// Command is how the user logs in anew.
	Command string
}
