package agent

// Session says how the model hears of the sandbox, and how a session is resumed.
type Session struct{}

type openSession struct{}

// brief runs once l.Config is final, and before the profile's names are filled in.
func (l *Launch) brief() error { return nil }
