package early

import (
	"github.com/cordon/cordon/internal/backend/adoptinit"
	"github.com/cordon/cordon/internal/backend/landlock/landlockinit"
	"github.com/cordon/cordon/internal/backend/noneinit"
	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/advice/remains"
	"github.com/cordon/cordon/internal/feature/limits/watchdog"
	"github.com/cordon/cordon/internal/feature/warm/warminit"
)

// Features returns the optional code that runs in init.
func Features() sandboxinit.Features {
	return sandboxinit.Features{
		Guard:    guardFeatures(),
		Mode:     backendMode,
		Watchdog: watchdog.Start,
		Remains:  remains.Watch,
		Warm:     warminit.Serve,
	}
}

// backendMode returns init's mode for a backend other than native.
func backendMode(name link.Mode) sandboxinit.Mode {
	switch name {
	case link.Bare:
		return noneinit.Bare{}
	case link.Adopted:
		return new(adoptinit.Adopted)
	case link.Bridged:
		return new(adoptinit.Bridged)
	case link.Staged:
		return new(adoptinit.Staged)
	case link.Unmounted:
		return new(landlockinit.Unmounted)
	default:
		return nil
	}
}
