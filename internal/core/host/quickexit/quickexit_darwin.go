package quickexit

// OrphansAreReaped is always true, by launchd.
func OrphansAreReaped() bool { return true }

func startCleanupChild([]int) {}
