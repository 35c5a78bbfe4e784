package early

import (
	"github.com/cordon/cordon/internal/backend/noneinit"
	"github.com/cordon/cordon/internal/backend/seatbelt/seatbeltinit"
	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Features returns the optional code that runs in init.
func Features() sandboxinit.Features {
	return sandboxinit.Features{Guard: guardFeatures(), Mode: backendMode}
}

// backendMode returns init's mode for a backend.
func backendMode(name link.Mode) sandboxinit.Mode {
	switch name {
	case link.Bare:
		return noneinit.Bare{}
	case link.Unmounted:
		return new(seatbeltinit.Walls)
	default:
		return nil
	}
}
