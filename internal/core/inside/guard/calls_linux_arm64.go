package guard

// This architecture has only the *at forms of calls.

func (*handlerList) addOldCalls(*files, *attributes, opens) {}

func (*handlerList) addOldLookups(*lookups) {}

func (*handlerList) addOldWriteCheck(*lookups) {}
