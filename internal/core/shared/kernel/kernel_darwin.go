package kernel

// LandlockABI returns 0, as macOS has no Landlock.
func LandlockABI() int { return 0 }
