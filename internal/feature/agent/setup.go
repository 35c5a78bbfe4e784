package agent

// Setup says which of the user's own files come along.
type Setup struct{}

type carriedSetup struct{}

func (l *Launch) carrySetup() error { return nil }
