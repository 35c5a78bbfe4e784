package early

import (
	"github.com/cordon/cordon/internal/backend/landlock/emulate"
	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/feature/commandrules/guardrules"
	"github.com/cordon/cordon/internal/feature/undo/guardundo"
)

// guardFeatures connects the optional code that the write guard calls.
func guardFeatures() guard.Features {
	return guard.Features{CommandRules: guardrules.Compile, Undo: guardundo.New, Emulator: emulate.New}
}
