package sandboxinit

import "github.com/cordon/cordon/internal/core/shared/kernel"

// LandlockABI is kernel.LandlockABI.
func LandlockABI() int { return kernel.LandlockABI() }

// ConfinesSockets is kernel.ConfinesSockets.
func ConfinesSockets() bool { return kernel.ConfinesSockets() }

// SecretsInProc is kernel.SecretsInProc.
func SecretsInProc() []string { return kernel.SecretsInProc() }
