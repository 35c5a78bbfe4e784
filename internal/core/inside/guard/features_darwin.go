package guard

// Features is empty on macOS, which has no write guard.
type Features struct{}
