package guard

func archCalls(bool) []call { return nil }

func archLookups() []uint32 { return nil }

func isOldAccess(uint32) bool { return false }
