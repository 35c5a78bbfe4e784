package early

import "github.com/cordon/cordon/internal/core/inside/sandboxinit"

// Features returns the optional code that runs in init.
func Features() sandboxinit.Features { return sandboxinit.Features{Guard: guardFeatures()} }
