package early

import (
	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/feature/commandrules/guardrules"
)

func guardFeatures() guard.Features { return guard.Features{CommandRules: guardrules.Compile} }
