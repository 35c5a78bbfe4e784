package guard

// Features is the optional code that the guard calls. Package entry/early connects it.
type Features struct{}
