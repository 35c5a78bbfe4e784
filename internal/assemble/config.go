package assemble

import (
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/feature/formats"
	"github.com/cordon/cordon/internal/feature/presets"
	"github.com/cordon/cordon/internal/feature/trust"
	"github.com/cordon/cordon/internal/feature/wrapswitch"
)

// ConfigFeatures returns every optional part that loading a config may need.
func ConfigFeatures() config.Features {
	return config.Features{
		ParseForeign:  formats.Parse,
		ParseOpenCode: formats.ParseOpenCode,
		Switch:        wrapswitch.Get,
		Survey:        trust.Survey,
		GoSettings:    presets.GoSettings,
	}
}
