package early

import "github.com/cordon/cordon/internal/core/inside/guard"

func guardFeatures() guard.Features { return guard.Features{} }
